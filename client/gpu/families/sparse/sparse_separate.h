/* This is the backend of the family "gather_cublaslt_scatter". It gathers rows into the
 * workspace, multiplies them with cuBLASLt, and scatters the result, so its choices are those of
 * cuBLASLt. An op owns its cuBLASLt descriptors and changes them when the row count does, which
 * the GPU's launch lock protects. */
#pragma once

#include "client/gpu/families/sparse/sparse_arguments.h"
#include "client/gpu/runtime/op.h"
#include "proto/types/sparse.h"

/* Sets `product` to the matmul between the gather and the scatter. */
void separate_product(const struct graph *graph, int64_t rows, struct problem *product);

/* Returns the matrix A, B or D with its index, if it has one. */
struct sparse_matrix sparse_matrix_of(const struct graph *graph, const struct operands *operands,
                                      enum sparse_input which);
