/* The two ways to run gather-GEMM-scatter. */
#pragma once

#include "client/gpu/families/sparse/sparse_arguments.h"
#include "client/gpu/runtime/op.h"
#include "proto/types/sparse.h"

/* ---- sparse_fused.c: the family "pretune_sparse", with one algo ---- */

#define FUSED_TILE_KNOB "tile"
#define FUSED_STAGES_KNOB "stages"
#define FUSED_WAVES_KNOB "blocks_per_sm" /* the TN form's */
#define FUSED_TF32_KNOB "tf32"           /* f32's */
#define FUSED_MAX_WAVES 8

struct fused_tile {
    int m, n, warps_depth, depth_bytes;
};

/* NULL past the form's last. */
const struct fused_tile *fused_tile(enum sparse_form form, int64_t number);

/* ---- sparse_separate.c: the family "gather_cublaslt_scatter", whose choices are cuBLASLt's ----
 */

/* The matmul between the gather and the scatter. */
void separate_product(const struct graph *graph, int64_t rows, struct problem *product);

/* A, B or D with its index, if it has one. */
struct sparse_matrix sparse_matrix_of(const struct graph *graph, const struct operands *operands,
                                      enum sparse_input which);
