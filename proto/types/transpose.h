/* The builder of the transpose type: dimension i of the packed output is dimension perm[i] of the
 * packed input. */
#pragma once

#include "proto/types/problem_type.h"

enum {
    TRANSPOSE_X,
    TRANSPOSE_Y
};

extern const struct type_syntax transpose_syntax;

/* The input with its dimensions in the output's order, so that a transpose is a strided copy. */
struct tensor transpose_source(const struct graph *graph);
