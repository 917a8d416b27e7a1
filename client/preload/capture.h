/* From what a program has told cuDNN to the line of a problem. The caller frees each line. */
#ifndef PRELOAD_CAPTURE_H
#define PRELOAD_CAPTURE_H

#include "client/gpu/vendor.h"
#include "proto/node.h"
#include "proto/problem.h"

/* `node` is the shadow of an operation graph. It gets its named type if it has one, and
 * otherwise the type `graph`. */
char *capture_graph(const struct node *node, struct error *error);

/* ---- legacy_capture.c ---- */

/* The descriptors of the legacy API, named for the forward convolution. */
struct legacy_problem {
    enum operation_kind kind;
    cudnnTensorDescriptor_t x;
    cudnnFilterDescriptor_t w;
    cudnnTensorDescriptor_t y;
    cudnnConvolutionDescriptor_t conv;
};

char *capture_legacy(const struct vendor *vendor, const struct legacy_problem *problem,
                     struct error *error);

#endif
