/* This is the backend of the family "cudnn_legacy", which runs cuDNN's legacy convolution API. A
 * choice's algo id is a cudnnConvolution*Algo_t. A `struct legacy_conv` owns its descriptors,
 * and any copies of tensors lie in the caller's workspace. The module keeps no other state. */
#pragma once

#include "client/gpu/runtime/op.h"

#define LEGACY_MATH_KNOB "math_type" /* a cudnnMathType_t */
#define LEGACY_REPACK_KNOB "repack"  /* 1 to hand cuDNN packed nchw copies of the tensors */

/* A copy of a tensor, in the workspace, that cuDNN is given in its place. The API takes few
 * layouts, and pads both ends alike; uneven padding becomes real zeros around x. */
struct stage {
    uint64_t offset_bytes;
    uint64_t bytes;       /* 0 if the tensor is used where it is */
    struct tensor inside; /* where the tensor's own elements lie in the copy */
    int64_t inside_offset_bytes;
};

struct legacy_conv {
    cudnnTensorDescriptor_t x;
    cudnnFilterDescriptor_t w;
    cudnnTensorDescriptor_t y;
    cudnnConvolutionDescriptor_t conv;
    struct stage stages[3];
    uint64_t staged_bytes;
    CUmodule copy_module; /* set only in an op that has stages */
};

/* Makes the descriptors for the choice's knobs. `legacy` starts zeroed, and needs legacy_free()
 * whatever the result. */
bool legacy_describe(const pretune_gpu *gpu, const struct graph *graph, const struct choice *choice,
                     struct legacy_conv *legacy, struct error *error);
void legacy_free(const pretune_gpu *gpu, struct legacy_conv *legacy);

/* Makes a tensor descriptor of the legacy API, whose sizes and strides have 32 bits. */
bool legacy_describe_tensor(const pretune_gpu *gpu, const struct tensor *tensor,
                            cudnnTensorDescriptor_t *described, struct error *error);
