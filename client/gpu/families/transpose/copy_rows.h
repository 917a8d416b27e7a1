/* This module plans the rows kernel of copy_chunks.cu, which is for transposes that keep the
 * innermost dimension. It only computes, and needs no GPU. */
#pragma once

#include "client/gpu/families/transpose/copy_chunks.h"
#include "proto/base/error.h"
#include "proto/graph/graph.h"

/* Fills in the arguments but for the pointers, or says why the kernel does not fit. */
bool copy_rows(const struct graph *graph, struct rows_arguments *arguments, struct error *error);

/* Returns a number of blocks that covers the target at any address. */
int64_t copy_rows_blocks(const struct rows_arguments *arguments);
