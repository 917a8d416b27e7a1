/* This module cuts a transpose into tiles whose rows are long in both tensors. A row takes in as
 * many dimensions as it needs, so narrow ones cost nothing. It only computes, and needs no GPU. */
#pragma once

#include "client/gpu/families/transpose/copy_shape.h"
#include "client/gpu/runtime/choice.h"

#define TILE_KIB_KNOB "tile_kib"
#define TILE_ASPECT_KNOB "aspect"
#define TILE_ORDER_KNOB "order"
#define TILE_STORE_KNOB "store_bytes"

#define TILE_MAX_KIB 32
#define TILE_MAX_ASPECT 3

struct tiling {
    int element_bytes;
    bool is_far; /* the offsets within one tile need 64 bits */
    int64_t tiles;
    struct tiled_arguments arguments; /* without the pointers */
};

/* Fills in the tiling for the choice's knobs, or says why there is none. Equal tilings are equal
 * byte for byte. */
bool copy_tile(const struct graph *graph, const struct choice *choice, struct tiling *tiling,
               struct error *error);
