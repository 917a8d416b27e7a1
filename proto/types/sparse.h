/* These are the syntaxes of the four gather-GEMM-scatter types, whose formulas are in
 * proto/graph/operation.h. They keep no state.
 *
 * The row count differs from call to call, so a problem stands for a bucket of row counts, up to a
 * power of two. Its index arrays have that many rows, and the matrices that they point into have
 * twice as many, as in a sparse convolution where a third to a half of the points have a given
 * neighbour. */
#pragma once

#include "proto/types/problem_type.h"

struct sparse_shape {
    enum sparse_form form;
    enum dtype dtype;
    int64_t most_rows;
    int64_t typical_rows;
    int64_t k; /* the channels of A */
    int64_t n; /* the channels of the matrix that `scatter` points into */
};

extern const struct type_syntax sparse_f16_nn_syntax;
extern const struct type_syntax sparse_f32_nn_syntax;
extern const struct type_syntax sparse_f32_tn_syntax;
extern const struct type_syntax sparse_f32_nt_syntax;

struct sparse_shape sparse_shape_of(const struct graph *graph);
