/* This is the syntax of the transpose type, in which dimension i of the packed output is dimension
 * perm[i] of the packed input. It keeps no state. */
#pragma once

#include "proto/types/problem_type.h"

enum {
    TRANSPOSE_X,
    TRANSPOSE_Y
};

extern const struct type_syntax transpose_syntax;

/* Returns the input with its dimensions in the output's order, which makes the transpose a strided
 * copy. */
struct tensor transpose_source(const struct graph *graph);
