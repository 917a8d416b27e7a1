/* Problems: a named type and its graph, read from and written as one line of text. */
#pragma once

#include <assert.h>

#include "proto/types/problem_type.h"

enum {
    TYPE_COUNT = 23
};
static_assert(TYPE_COUNT <= 32, "the types that a run disables are the bits of a uint32_t");

extern const struct problem_type problem_types[TYPE_COUNT];

/* Finds a type by name, in any letter case. */
const struct problem_type *problem_type_find(const char *name, struct error *error);

/* A captured graph borrows `line`, and stays as it is written; see proto/problem/key.h. */
bool problem_parse(const char *line, struct problem *problem, struct error *error);

/* The canonical text of a named type. Two problems are the same exactly when this is, and it is the
 * key that the database holds, so the spelling of a released type never changes. */
struct problem_text {
    char text[1024];
};
void problem_format(const struct problem *problem, struct problem_text *canonical);

/* The line that reads back to `exact`, uids and all. Stored plans are keyed by it. */
void problem_format_exact(const struct problem_type *type, const struct graph *exact,
                          struct problem_text *line);

/* The algos that answer a problem with an empty tensor, in the family "empty". */
enum empty_algo {
    EMPTY_NOTHING,   /* the output is empty */
    EMPTY_ZERO_FILL, /* each output is a sum of no terms */
};
#define EMPTY_FAMILY "empty"
