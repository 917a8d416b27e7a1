/* This module parses and formats problems, and has the table of their types. A problem is one
 * computation to tune, written as one line such as "matmul m=64 n=64 k=32". Every type but `graph`,
 * which holds cuDNN's own descriptors, is called a named type.
 *
 * A struct problem owns no memory. The table is constant, and any thread may call these
 * functions. */
#pragma once

#include <assert.h>

#include "proto/types/problem_type.h"

enum {
    TYPE_COUNT = 25
};
static_assert(TYPE_COUNT <= 32, "the types that a run disables are the bits of a uint32_t");

extern const struct problem_type problem_types[TYPE_COUNT];

/* Finds a type by name, in any letter case. If there is none, the error lists them all. */
const struct problem_type *problem_type_find(const char *name, struct error *error);

/* Parses a line. A captured graph borrows `line`, and is not made canonical; key_read() does
 * that. */
bool problem_parse(const char *line, struct problem *problem, struct error *error);

/* This has room for the line of any named type. */
struct problem_text {
    char text[1536];
};

/* Writes the canonical text of a problem of a named type. Two problems are the same exactly when
 * this text is. The database holds it as a key, so the spelling of a released type never
 * changes. */
void problem_format(const struct problem *problem, struct problem_text *canonical);

/* Writes the line that parses back to `exact`, with its uids. Stored plans are keyed by it. */
void problem_format_exact(const struct problem_type *type, const struct graph *exact,
                          struct problem_text *line);

/* A problem with an empty tensor is answered with one of these algos, in the family "empty". */
enum empty_algo {
    EMPTY_NOTHING,   /* the output is empty */
    EMPTY_ZERO_FILL, /* each output is a sum of no terms */
};
#define EMPTY_FAMILY "empty"
