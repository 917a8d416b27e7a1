/* This is the table of candidate families. A family is one source of candidates, such as cuDNN's
 * engines or our transpose kernels. The daemon, the worker and libpretune-gpu are all built from
 * this table, which is constant, so any thread may read it.
 *
 * A family with the id ID consists of its row here and of these definitions in files of its own:
 *
 *     ID_backend   in client/gpu/families/      prepares and launches a candidate
 *     ID_lister    in daemon/worker/families/   lists the candidates for a problem
 *     its `supports` function, in proto/, unless one in supports.c will do
 *
 * Raise a family's version whenever it gains a candidate or supports more problems, one of our
 * kernels in it changes, or its candidates have to pass a new check. Stored entries are then
 * searched again, as daemon/policy/family_versions.h describes. A name, and what its algo ids and
 * knobs mean, never change. */
#pragma once

#include "proto/result/candidate.h"
#include "proto/types/problem_type.h"

/* Whose code a family's candidates run. */
enum kernel_source {
    LIBRARY_KERNELS, /* only the library's, whose build is part of an entry's key */
    OWN_KERNELS,     /* at least one of ours, which only the version identifies */
};

/* Where nothing is measured, an earlier row is preferred to a later one. `legacy` repacks some
 * tensors with the direct kernel of `copy`, so a change to that kernel raises both. Likewise
 * `rewrite` runs the kernels of `copy` and `depthwise`. */
/* clang-format off */
#define FAMILY_TABLE(ROW)                                                                                                \
    /*  id                  name                       version library   kernels          is_extra supports */           \
    ROW(cublaslt,           "cublaslt",                2,      CUBLASLT, LIBRARY_KERNELS, false,   supports_matmul)      \
    ROW(cudnn,              "cudnn",                   2,      CUDNN,    LIBRARY_KERNELS, false,   supports_cudnn_graph) \
    ROW(depthwise,          "pretune_depthwise",       1,      BUILTIN,  OWN_KERNELS,     true,    supports_depthwise)   \
    ROW(rewrite,            "pretune_rewrite",         1,      BUILTIN,  OWN_KERNELS,     true,    supports_rewrites)    \
    ROW(cublas,             "cublas",                  1,      CUBLAS,   LIBRARY_KERNELS, false,   supports_gemm)        \
    ROW(legacy,             "cudnn_legacy",            2,      CUDNN,    LIBRARY_KERNELS, false,   supports_legacy_conv) \
    ROW(copy,               "pretune",                 2,      BUILTIN,  OWN_KERNELS,     false,   supports_transpose)   \
    ROW(cudnn_transform,    "cudnn_transform",         1,      CUDNN,    LIBRARY_KERNELS, false,   supports_transpose)   \
    ROW(cublaslt_transform, "cublaslt_transform",      1,      CUBLASLT, LIBRARY_KERNELS, false,   supports_transpose)   \
    ROW(norm,               "pretune_norm",            1,      BUILTIN,  OWN_KERNELS,     false,   supports_batchnorm)   \
    ROW(sparse_fused,       "pretune_sparse",          1,      BUILTIN,  OWN_KERNELS,     false,   supports_sparse)      \
    ROW(sparse_separate,    "gather_cublaslt_scatter", 2,      CUBLASLT, OWN_KERNELS,     false,   supports_sparse)
/* clang-format on */

struct family {
    const char *name; /* as entries, lock files and users spell it */
    uint32_t version; /* from 1 */
    Pretune__Library library;
    enum kernel_source kernels;
    /* Its candidates only ever replace a library's, which a program builds first and may fall back
     * on. So the other families are searched and timed as if this one were not there, and the
     * preload can run its candidates. */
    bool is_extra;
    /* Says whether the family may have a candidate. It depends on the problem alone, and loads no
     * library, so that the daemon can ask it. */
    bool (*supports)(const struct problem *problem);
};

#define DECLARE_FAMILY(id, name, version, library, kernels, is_extra, supports) \
    extern const struct family id##_family;                                     \
    bool supports(const struct problem *problem);
FAMILY_TABLE(DECLARE_FAMILY)

/* All rows in their order. The last item is NULL. */
extern const struct family *const family_table[];

/* Returns NULL if this version has no family of that name. */
const struct family *family_find(const char *name);

/* Returns the version of its family that made the candidate. */
uint32_t family_version_of(const Pretune__Candidate *candidate);
