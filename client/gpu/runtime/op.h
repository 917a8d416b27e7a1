/* An op is one choice that has been prepared for one graph and can be launched. A backend is the
 * part of a family that prepares and launches its ops. The worker and libpretune-gpu's callers
 * both run candidates through here, so what is timed is what clients run.
 *
 * An op owns a copy of its graph and whatever its backend has made, and the caller owns all
 * buffers and the workspace. Any thread may prepare or launch one. A launch only queues work on
 * its stream. */
#pragma once

#include "client/gpu/runtime/choice.h"
#include "client/gpu/runtime/gpu.h"
#include "proto/families/family_table.h"
#include "proto/problem/problem.h"

#define WORKSPACE_ALIGNMENT_BYTES 256

/* Makes a matrix product D = alpha op(A) op(B) + beta C, before its epilogue. The factors are on
 * the host, in the type of lt_scale_dtype(). C is laid out like the output, and may be the output.
 */
struct scaling {
    const void *alpha;
    const void *beta;
    const void *c;
    /* For fp8 only: an f32 on the GPU by which all of A or B is multiplied. Each may be NULL. */
    const void *a_scale, *b_scale;
};

struct operands {
    void *const *buffers; /* in the order of the graph's tensors */
    void *workspace;
    CUstream stream;
    int64_t rows;           /* of a sparse problem's index arrays; at least 1 */
    struct scaling scaling; /* all NULL for the plain product */
};

struct backend {
    const struct family *family;
    bool takes_scaling; /* programs run its candidates with an alpha, a beta and a C of their own */
    size_t state_bytes;
    /* Fills in op->state, which starts zeroed, and op->workspace_bytes. May run on any thread. */
    bool (*prepare)(pretune_op *op, struct error *error);
    bool (*launch)(pretune_op *op, const struct operands *operands, struct error *error);
    /* Optional. Also gets what a failed prepare has left. */
    void (*release)(pretune_op *op);
    /* Optional, as a pair. `save` returns a built plan that the caller frees, and `load` prepares
     * from one. */
    bool (*save)(pretune_op *op, ProtobufCBinaryData *plan, struct error *error);
    bool (*load)(pretune_op *op, ProtobufCBinaryData plan, struct error *error);
    /* Optional, as a pair. `save_kernels` returns the kernel cache of a dynamic graph's op that was
     * not loaded, joined with any `earlier` one. `holds_kernel` says whether such a cache spares a
     * choice its compiling. */
    bool (*save_kernels)(pretune_op *op, ProtobufCBinaryData earlier, ProtobufCBinaryData *kernels,
                         struct error *error);
    bool (*holds_kernel)(pretune_gpu *gpu, const struct graph *graph, const struct choice *choice,
                         ProtobufCBinaryData kernels);
};

#define DECLARE_BACKEND(id, ...) extern const struct backend id##_backend;
FAMILY_TABLE(DECLARE_BACKEND)

/* It answers problems with an empty tensor. They have no entries, so it has no row in the table. */
extern const struct backend empty_backend;

struct pretune_op {
    pretune_gpu *gpu;
    const struct backend *backend;
    struct graph graph;
    struct choice choice;
    uint64_t workspace_bytes;
    bool from_plan;
    ProtobufCBinaryData kernels; /* a stored kernel cache, for `prepare` */
    const pretune_op *sibling; /* for `prepare`: the op whose kernel cache is to be used instead */
    bool from_kernels;         /* that held its kernel */
    bool runs_in_pieces;       /* so a launch that fails may have written a part of the output */
    void *state;
    pretune_buffer buffers[MAX_TENSORS]; /* for pretune_op_create()'s callers */
};

/* Returns an op that pretune_op_destroy() frees, or NULL. With a `plan` it loads that, and
 * compiles nothing. */
pretune_op *op_prepare(pretune_gpu *gpu, const struct backend *backend, const struct graph *graph,
                       const struct choice *choice, const ProtobufCBinaryData *plan,
                       struct error *error);
/* Builds with a stored kernel cache, which may be empty and is only borrowed. One that
 * kernel_cache_usable() refuses is ignored, and the kernel is compiled. */
pretune_op *op_prepare_cached(pretune_gpu *gpu, const struct backend *backend,
                              const struct graph *graph, const struct choice *choice,
                              ProtobufCBinaryData kernels, struct error *error);
/* Builds a sibling's choice for another size, from the kernel cache that the sibling has filled. It
 * fails if that lacks the kernel. The sibling must outlive the op. */
pretune_op *op_prepare_beside(const pretune_op *sibling, const struct graph *graph,
                              struct error *error);
bool op_launch(pretune_op *op, const struct operands *operands, struct error *error);

/* Launches an op from within another's launch, which has the context and the launch lock. */
bool op_queue(pretune_op *op, const struct operands *operands, struct error *error);

/* The libraries read a scaling factor in the type that they compute in. */
const void *op_scale_one(enum dtype dtype);
const void *op_scale_zero(void);
bool op_scale_is_one(enum dtype dtype, const void *factor);
bool op_scale_is_zero(enum dtype dtype, const void *factor);
