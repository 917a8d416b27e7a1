/* This module reads the descriptors of a cuBLASLt call into plain numbers, which key the
 * hooks' tables, and turns those into a problem's line.
 *
 * The descriptors have many attributes that a problem has no word for. A query is a plain product
 * only if each of those has the value that it has in a new descriptor. They are found by asking the
 * program's own library, so those of a newer cuBLASLt are among them. The module keeps these
 * defaults for the life of the process. Any thread may call it. */
#pragma once

#include "client/gpu/runtime/vendor.h"
#include "client/preload/core/hooks.h"
#include "proto/problem/problem.h"

enum lt_object {
    LT_OPERATION,
    LT_LAYOUT,
    LT_PREFERENCE,
    LT_OBJECT_COUNT
};

struct lt_arguments {
    cublasLtHandle_t handle;
    cublasLtMatmulDesc_t operation;
    cublasLtMatrixLayout_t layouts[4];     /* A, B, C, D */
    cublasLtMatmulPreference_t preference; /* NULL for a launch */
};

/* This has no padding, so equal queries have equal bytes. */
struct lt_query {
    int64_t library; /* the `enum hook` that was called */
    int64_t ordinal;
    int64_t deterministic;
    int64_t capacity;           /* how many results the caller has room for */
    int64_t has_other_settings; /* an attribute that is not listed here is not at its default */
    int64_t compute, scale_type, transpose_a, transpose_b, epilogue, bias_type, bias_alignment;
    int32_t has_scales; /* A or B has a scale on the GPU */
    int32_t row_major;  /* a bit for each layout */
    int64_t workspace_bytes, reductions, alignments[4];
    struct lt_layout {
        int64_t type, rows, columns, leading, batch, batch_stride;
    } layouts[4];
};

/* Fills in the query, but leaves `ordinal`, `deterministic` and `capacity` to the caller.
 * Returns the bias, or NULL. Frameworks ask before every product, so recent queries are remembered
 * by their descriptors' fingerprints. */
const void *lt_query_read(enum hook hook, const struct vendor *vendor,
                          const struct lt_arguments *arguments, struct lt_query *query);

/* Returns a hash for a table of queries. It covers only the seed, the GPU and the layouts of A
 * and B, since hashing all of a query takes several times as long. The seed must tell apart any
 * keys that often share the rest, because uthash stops growing a table in which many hashes are
 * equal. */
unsigned lt_query_hash(const struct lt_query *query, uint64_t seed);

/* Reads the addresses of A's and B's scales, for a query that has any. */
void lt_query_read_scales(const struct vendor *vendor, cublasLtMatmulDesc_t operation,
                          const void *scales[2]);

/* Writes the problem's line. Fails if the query holds more than a matmul problem can say. */
bool lt_query_line(const struct lt_query *query, struct problem_text *line, struct error *error);
