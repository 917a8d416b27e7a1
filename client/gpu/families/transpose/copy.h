/* This is the backend of the family "pretune", our own transposes. Each is a strided copy by one
 * kernel, with no workspace. Everything about a launch but its pointers is worked out when the
 * op is prepared. Other backends use the direct kernel to repack tensors. */
#pragma once

#include "client/gpu/families/transpose/copy_shape.h"
#include "client/gpu/runtime/op.h"

enum copy_algo {
    COPY_DIRECT,  /* each thread moves whole elements */
    COPY_TILED,   /* through a tile in shared memory, with the knobs of copy_tile.h */
    COPY_PLANES,  /* between planes and pixels of a few channels */
    COPY_SHIFTED, /* through a tile, for unaligned rows, with the knobs of copy_shifted.h */
    COPY_ROWS,    /* for unaligned rows that are whole in both tensors */
};

/* Returns the choice of this family that is most likely the fastest for a transpose, for callers
 * that do not tune it. It only computes, and needs no GPU. */
struct choice copy_default_choice(const struct graph *transpose);

/* Returns how many bytes a thread moves at once in the narrower of its loads and stores, with the
 * tiled kernel's usual tile or, for a plain copy, with the direct kernel. */
int copy_access_bytes(const struct graph *transpose);

/* Returns the module that copy_tensor() needs. Call it while an op is prepared. */
CUmodule copy_module(pretune_gpu *gpu, struct error *error);

/* Queues a copy between two tensors of the same sizes and type, with the direct kernel. */
bool copy_tensor(const pretune_gpu *gpu, CUmodule module, const struct tensor *from,
                 const void *from_data, const struct tensor *to, void *to_data, CUstream stream,
                 struct error *error);
