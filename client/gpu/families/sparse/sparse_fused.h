/* This is the backend of the family "pretune_sparse", which gathers, multiplies and scatters in
 * one kernel. It has one algo, whose tile and pipeline are knobs, and needs no workspace. */
#pragma once

#include "client/gpu/families/sparse/sparse_arguments.h"
#include "client/gpu/runtime/op.h"
#include "proto/types/sparse.h"

#define FUSED_TILE_KNOB "tile"
#define FUSED_STAGES_KNOB "stages"
#define FUSED_WAVES_KNOB "blocks_per_sm" /* the TN form's */
#define FUSED_TF32_KNOB "tf32"           /* f32's */
#define FUSED_MAX_WAVES 8

struct fused_tile {
    int m, n, warps_depth, depth_bytes;
};

/* Returns the tile of that number, or NULL past the form's last. */
const struct fused_tile *fused_tile(enum sparse_form form, int64_t number);
