/* This module makes the graph of a matrix product's scaled form, D = alpha op(A) op(B) + beta C. A
 * program gives cuBLASLt its alpha, beta and C only when it launches. So they are not in the key,
 * and every candidate has to be right in this form too. The same holds for the scales of fp8
 * inputs. */
#pragma once

#include "proto/graph/graph.h"

struct scaled_product {
    /* The product's buffers keep their indices, and C and any scales follow them. The product's
     * output is D. */
    struct graph graph;
    int c_index;
    int scale_count;     /* 2 for fp8, and otherwise 0 */
    uint64_t alpha_bits; /* in the type that cuBLASLt reads them in */
    uint64_t beta_bits;
};

/* `product` is the graph of a problem of the type matmul. */
void scaled_product_of(const struct graph *product, struct scaled_product *scaled);
