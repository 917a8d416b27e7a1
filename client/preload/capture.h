/* From what a program has told cuDNN to the line of a problem. The caller frees each line. */
#ifndef PRELOAD_CAPTURE_H
#define PRELOAD_CAPTURE_H

#include "client/gpu/vendor.h"
#include "client/preload/node.h"
#include "proto/problem.h"

/* `node` is the shadow of an operation graph. A plain convolution gets its named type, and any
 * other graph the type `graph`. */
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

/* ---- convolution.c ---- */

/* NULL unless the graph is one convolution that a named type says all of. */
char *capture_convolution(const struct node *node);

/* The line of that class for a convolution's graph. NULL unless it says all that the graph does. */
char *capture_named(enum problem_class class, const struct graph *graph);

/* False unless convolutions take the type. */
bool capture_dtype(int64_t cudnn_type, enum dtype *dtype);

#endif
