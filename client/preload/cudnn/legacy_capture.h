/* From the descriptors of a convolution of the legacy API to the line of a problem. */
#pragma once

#include "client/gpu/runtime/vendor.h"
#include "proto/problem/problem.h"

/* The descriptors of the legacy API, named for the forward convolution. */
struct legacy_problem {
    enum operation_kind kind;
    cudnnTensorDescriptor_t x;
    cudnnFilterDescriptor_t w;
    cudnnTensorDescriptor_t y;
    cudnnConvolutionDescriptor_t conv;
};

/* The caller frees the line. */
char *capture_legacy(const struct vendor *vendor, const struct legacy_problem *problem,
                     struct error *error);
