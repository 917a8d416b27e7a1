/* A product as a program describes it to cuBLASLt, and as a problem. */
#pragma once

#include "proto/problem/problem.h"
#include "proto/types/matmul.h"

enum {
    LT_D = MATMUL_C + 1,
    LT_MATRICES
};

/* The names are a matmul problem's. One that no problem has gets the product refused. */
struct lt_product {
    struct blas_matrix matrices[LT_MATRICES];
    const char *dtypes[LT_MATRICES];
    int64_t alignments[LT_MATRICES];
    char trans[2];
    const char *compute;
    const char *epilogue;
    const char *bias_dtype; /* NULL unless the program has chosen it */
    int64_t bias_alignment; /* 0 with no bias */
};

/* Writes the line, and reads it into `problem`. False if it cannot say all that is given. */
bool lt_product_line(const struct lt_product *product, struct problem_text *line,
                     struct problem *problem, struct error *error);
