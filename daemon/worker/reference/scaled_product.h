/* The scaled form of a matrix product, D = alpha op(A) op(B) + beta C. A program tells cuBLASLt its
 * alpha, beta and C only when it launches, so they are not in the key, and a candidate has to be
 * right in this form too. */
#pragma once

#include "proto/graph/graph.h"

struct scaled_product {
    /* It has the product's buffers in their places, and then C. The product's output is D. */
    struct graph graph;
    int c_index;
    uint64_t alpha_bits; /* in the type that cuBLASLt reads them in */
    uint64_t beta_bits;
};

/* `product` is the graph of a problem of the type matmul. */
void scaled_product_of(const struct graph *product, struct scaled_product *scaled);
