/* This module plans the shifted kernel of copy_chunks.cu. Its tiles are cut like those of the tiled
 * kernel, and it has the same knobs for that, but their rows may start at any address. It only
 * computes, and needs no GPU. */
#pragma once

#include "client/gpu/families/transpose/copy_chunks.h"
#include "client/gpu/families/transpose/copy_tile.h"

#define SHIFTED_SEAM_KNOB "seam_bytes" /* 16 or 32 */

#define SHIFTED_MAX_SHARED_BYTES 49152 /* what every GPU gives a block without being asked */

struct shifted_tiling {
    int element_bytes;
    uint32_t shared_bytes;
    int64_t tiles;
    struct shifted_arguments arguments; /* without the pointers */
};

/* Fills in the tiling for the choice's knobs, or says why there is none. Equal tilings are equal
 * byte for byte. */
bool copy_shifted(const struct graph *graph, const struct choice *choice,
                  struct shifted_tiling *tiling, struct error *error);

/* Sets the knobs that are most likely the fastest. Returns false if the kernel does not fit. */
bool copy_shifted_suggest(const struct graph *graph, struct choice *choice);
