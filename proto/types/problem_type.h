/* This header says what a problem and its type are. A type has a name and a syntax, which turns the
 * words of a line into a graph and back. The table of all types is in proto/problem/problem.c. */
#pragma once

#include "proto/types/words.h"

/* Which API a type's answers are for. Most families support whole classes. */
enum problem_class {
    CLASS_GRAPH = 1,
    CLASS_LEGACY_CONV = 2,
    CLASS_MATMUL = 4,
    CLASS_TRANSPOSE = 8,
    CLASS_CAPTURED = 16, /* a cuDNN graph with no named type */
    CLASS_SPARSE = 32,
};

struct problem_type;

/* Turns words into a graph, and a graph back into words. */
struct type_syntax {
    const char *required;
    const char *optional;
    bool (*build)(struct words *words, const struct problem_type *type, struct graph *graph);
    /* Optional: drops what was written and does not bear on which candidate is fastest. */
    void (*canonicalize)(struct graph *graph);
    /* For proto/problem/type_match.h, a fused type's takes any graph that has an operation of its
     * kind. */
    void (*describe)(const struct graph *graph, struct text *text);
    bool fills_empty_sums; /* with no terms, its one output is all zeros */
};

struct problem_type {
    const char *name;
    const struct type_syntax *syntax; /* NULL for `graph` */
    enum problem_class class;
    enum operation_kind kind; /* of the operation at its heart */
};

struct problem {
    const struct problem_type *type;
    struct graph graph; /* canonical */
    struct graph exact; /* as written if the line gives `uids`, and otherwise canonical too */
};
