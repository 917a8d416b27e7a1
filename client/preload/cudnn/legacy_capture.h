/* This module turns the descriptors of a convolution in cuDNN's legacy API into a problem's line.
 * It keeps no state, and any thread may call it. */
#pragma once

#include "client/gpu/runtime/vendor.h"
#include "proto/graph/operation.h"

/* The descriptors are named as in the forward convolution, whatever the kind. */
struct legacy_problem {
    enum operation_kind kind;
    cudnnTensorDescriptor_t x;
    cudnnFilterDescriptor_t w;
    cudnnTensorDescriptor_t y;
    cudnnConvolutionDescriptor_t conv;
};

/* Returns the line, which the caller frees, or NULL if no problem has those types or shapes. */
char *legacy_capture_line(const struct vendor *vendor, const struct legacy_problem *problem,
                          struct error *error);
