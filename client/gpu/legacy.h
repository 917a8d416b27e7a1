/* cuDNN's legacy convolution API: a choice's algo_id is a cudnnConvolution*Algo_t, and its one knob
 * is a cudnnMathType_t. */
#ifndef CLIENT_GPU_LEGACY_H
#define CLIENT_GPU_LEGACY_H

#include "client/gpu/op.h"

#define LEGACY_MATH_KNOB "math_type"

/* The API pads both ends alike. Where that would change the output's size, x is staged: copied into
 * the start of the workspace with the difference as real zeros. */
struct legacy_conv {
    cudnnTensorDescriptor_t x;
    cudnnFilterDescriptor_t w;
    cudnnTensorDescriptor_t y;
    cudnnConvolutionDescriptor_t conv;
    uint64_t staged_bytes; /* 0 if x is used where it is */
    struct tensor inside;  /* x's elements in the staged tensor */
    int64_t inside_offset_bytes;
};

/* `legacy` starts zeroed, and needs legacy_free() whatever the result. */
bool legacy_describe(const pretune_gpu *gpu, const struct graph *graph, cudnnMathType_t math,
                     struct legacy_conv *legacy, struct error *error);
void legacy_free(const pretune_gpu *gpu, struct legacy_conv *legacy);

/* A tensor descriptor of the legacy API, whose sizes and strides are 32-bit. */
bool legacy_describe_tensor(const pretune_gpu *gpu, const struct tensor *tensor,
                            cudnnTensorDescriptor_t *described, struct error *error);

#endif
