/* This module runs the steps of a rewrite: it copies one buffer into the workspace in its staged
 * form, or the staged output back. A step that only moves the channels of a packed tensor is a
 * transpose of the family "pretune", and any other takes a kernel of staging.cu.
 *
 * A step owns its transpose's op, and borrows the rewrite. Its functions are called as those of a
 * backend are. */
#pragma once

#include "client/gpu/runtime/op.h"
#include "proto/rewrites/rewrite.h"

struct staging {
    const struct rewrite *rewrite;
    const struct rewritten_buffer *buffer;
    const struct tensor *tensor;
    pretune_gpu *gpu;
    CUmodule module;
    pretune_op *transpose;
    bool is_product;
};

enum staging_direction {
    INTO_WORKSPACE,
    OUT_OF_WORKSPACE
};

/* Prepares the step for a buffer of the op's graph, which need not be a staged one. The step starts
 * zeroed, and needs staging_release() whatever the result. */
bool staging_prepare(struct staging *step, const pretune_op *op, const struct rewrite *rewrite,
                     int index, struct error *error);
void staging_release(struct staging *step);

/* Says whether each piece has another part of the buffer. */
bool staging_has_pieces(const struct staging *step);

/* Returns what the inner problem gets for the buffer at `data`. */
void *staging_inner_address(const struct staging *step, void *data, void *workspace, int64_t piece);

/* Queues the copy, unless the buffer is used where it is. Only a product's output is copied both
 * ways. */
bool staging_copy(const struct staging *step, enum staging_direction direction, void *data,
                  const struct operands *operands, int64_t piece, struct error *error);
