/* This is the backend of the family "cublaslt", which runs a matrix product with
 * cublasLtMatmul(). A choice's state is the cublasLtMatmulAlgo_t, which its algo id and knobs
 * describe. The functions here describe a product to cuBLASLt, for the backend and for others
 * that need the same descriptors. A `struct lt_matmul` owns its descriptors, and the module
 * keeps no other state. */
#pragma once

#include "client/gpu/runtime/op.h"
#include "proto/types/matmul.h"

/* This knob is 1 if the algo is for CUBLAS_COMPUTE_32F_FAST_TF32. */
#define LT_TF32_KNOB "tf32"

struct lt_matmul {
    cublasLtMatmulDesc_t operation;
    cublasLtMatrixLayout_t a;
    cublasLtMatrixLayout_t b;
    cublasLtMatrixLayout_t c;
};

/* Makes the product's descriptors. `matmul` starts zeroed, and needs lt_free() whatever the
 * result. */
bool lt_describe(const pretune_gpu *gpu, const struct graph *graph, bool use_tf32,
                 struct lt_matmul *matmul, struct error *error);
void lt_free(const pretune_gpu *gpu, struct lt_matmul *matmul);

/* Says whether cuBLASLt can run the algo on this problem, and sets the workspace that it needs. */
bool lt_check(const pretune_gpu *gpu, const struct lt_matmul *matmul,
              const cublasLtMatmulAlgo_t *algo, uint64_t *workspace_bytes, struct error *error);

cublasComputeType_t lt_compute_type(const struct graph *graph, bool use_tf32);
enum dtype lt_scale_dtype(const struct graph *graph);
cudaDataType_t lt_dtype(enum dtype dtype);
bool lt_describe_matrix(const pretune_gpu *gpu, enum dtype dtype, struct blas_matrix matrix,
                        cublasLtMatrixLayout_t *layout, struct error *error);
