/* This header says what a problem and its type are. A type has a name and a syntax, which turns the
 * words of a line into a graph and back. The table of all types is in proto/problem/problem.c. */
#pragma once

#include "proto/types/words.h"

/* A class says which API a type's answers are for. Most families support whole classes. */
enum problem_class {
    CLASS_GRAPH = 1,
    CLASS_LEGACY_CONV = 2,
    CLASS_MATMUL = 4,
    CLASS_TRANSPOSE = 8,
    CLASS_CAPTURED = 16, /* a cuDNN graph with no named type */
    CLASS_SPARSE = 32,
};

struct problem_type;

/* A syntax turns words into a graph, and a graph back into words. */
struct type_syntax {
    /* These are the names of the type's words, separated by spaces. */
    const char *required;
    const char *optional;
    /* Fills in a zeroed graph. After a failure, the words' error says why. */
    bool (*build)(struct words *words, const struct problem_type *type, struct graph *graph);
    /* If it is not NULL, this removes the details that do not bear on which candidate is
     * fastest. */
    void (*canonicalize)(struct graph *graph);
    /* Writes the graph's words, each after a space. A fused or pooling type must accept any graph
     * that has an operation of its kind, since proto/problem/type_match.h tries programs' graphs on
     * it. */
    void (*describe)(const struct graph *graph, struct text *text);
    /* If an input is empty, the one output is a sum of no terms, and so all zeros. */
    bool fills_empty_sums;
};

struct problem_type {
    const char *name;
    const struct type_syntax *syntax; /* NULL for `graph` */
    enum problem_class class;
    enum operation_kind kind; /* of its main operation */
};

struct problem {
    const struct problem_type *type;
    struct graph graph; /* canonical */
    struct graph exact; /* as written if the line gives `uids`, and otherwise canonical too */
};
