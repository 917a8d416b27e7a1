/* This module turns a matrix product, as a program describes it to cuBLASLt, into a matmul problem.
 * The preload and the reader of cuBLASLt's log both use it, so that they arrive at the same key. It
 * allocates nothing and keeps no state. */
#pragma once

#include "proto/problem/problem.h"
#include "proto/types/matmul.h"

enum {
    LT_D = MATMUL_C + 1,
    LT_MATRICES
};

/* The strings are borrowed, and are values of a matmul problem's words. The product is refused if
 * one is not. */
struct lt_product {
    struct blas_matrix matrices[LT_MATRICES];
    const char *dtypes[LT_MATRICES];
    int64_t alignments[LT_MATRICES];
    bool is_row_major[LT_MATRICES];
    bool has_scales; /* one on the GPU for all of A, or for all of B */
    char trans[2];
    const char *compute;
    const char *epilogue;
    const char *bias_dtype; /* NULL unless the program has chosen it */
    int64_t bias_alignment; /* 0 with no bias */
};

/* Writes the problem's line, and parses it into `problem`. Fails if a matmul problem cannot express
 * everything about the product.
 *
 * A row-major matrix is the transpose of the column-major one in the same memory. So if C is
 * row-major, the problem is C' = op(B)' op(A)', and its A is the product's B. */
bool lt_product_line(const struct lt_product *product, struct problem_text *line,
                     struct problem *problem, struct error *error);
