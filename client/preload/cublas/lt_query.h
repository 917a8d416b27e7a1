/* A cuBLASLt heuristics query as plain numbers, and as a problem. */
#pragma once

#include "client/gpu/runtime/vendor.h"
#include "client/preload/core/hooks.h"
#include "proto/problem/problem.h"

struct lt_arguments {
    cublasLtHandle_t handle;
    cublasLtMatmulDesc_t operation;
    cublasLtMatrixLayout_t layouts[4]; /* A, B, C, D */
    cublasLtMatmulPreference_t preference;
};

/* It has no padding, so equal queries have equal bytes. */
struct lt_query {
    int64_t library; /* which hook */
    int64_t ordinal;
    int64_t deterministic;
    int64_t capacity;           /* for results */
    int64_t has_other_settings; /* than those below, away from their defaults */
    int64_t compute, scale_type, transpose_a, transpose_b, epilogue, bias_type, bias_alignment;
    int64_t workspace_bytes, reductions, alignments[4];
    struct lt_layout {
        int64_t type, rows, columns, leading, batch, batch_stride;
    } layouts[4];
};

/* Frameworks ask before every product, so this is kept to a few hundred nanoseconds. It leaves
 * `ordinal`, `deterministic` and `capacity` to the caller. */
void lt_query_read(enum hook hook, const struct vendor *vendor,
                   const struct lt_arguments *arguments, struct lt_query *query);

/* False if the query holds more than a matmul problem can say. */
bool lt_query_line(const struct lt_query *query, struct problem_text *line, struct error *error);
