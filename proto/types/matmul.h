/* This is the syntax of the matmul type. It keeps no state.
 *
 * The words describe BLAS's column-major C = op(A) op(B). The graph describes the same memory as
 * the row-major product that frameworks see:
 *
 *     C'[batch, n, m] = op(B)'[batch, n, k] op(A)'[batch, k, m] */
#pragma once

#include "proto/types/problem_type.h"

/* Any larger alignment of a matrix counts as this one. */
#define CUBLASLT_ALIGNMENT_CAP 256

enum {
    MATMUL_A,
    MATMUL_B,
    MATMUL_C,
    MATMUL_BIAS
};

/* A, B or C as BLAS sees it in memory, before any transposition. */
struct blas_matrix {
    int64_t rows;
    int64_t columns;
    int64_t leading;
    int64_t batch;
    int64_t batch_stride;
};

extern const struct type_syntax matmul_syntax;

/* `operand` is MATMUL_A, MATMUL_B or MATMUL_C. */
struct blas_matrix matmul_matrix(const struct graph *graph, int operand);

/* Says whether a program may give the product a scale for A and one for B, as it may with fp8. */
bool matmul_takes_scales(const struct graph *graph);

/* Writes the words for the transpositions, the types and the epilogue. */
void matmul_write_form(const struct graph *graph, struct text *text);
