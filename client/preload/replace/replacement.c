#include "client/preload/replace/replacement.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "client/preload/core/host_gpu.h"
#include "client/preload/core/trace.h"
#include "client/preload/replace/scratch.h"
#include "proto/base/clock.h"
#include "proto/rewrites/rewrite.h"

/* What the replacements of one CUDA context and one pair of libraries share. */
struct context {
    uint64_t id;
    struct scratch scratch;
    struct context *next;
};

struct replacement {
    struct lookup lookup;
    struct context *context;
    pretune_op *op;
    double gain_us;                     /* of each run, as it was measured */
    _Atomic(struct call_count *) count; /* may be NULL */
    atomic_bool is_off;
};

static _Atomic(struct context *) contexts;

/* A global capture on any thread forbids loading kernels and allocating, unless the calling thread
 * is in this mode. The second call restores the program's. */
static void swap_capture_mode(const struct context *context, CUstreamCaptureMode *mode)
{
    context->scratch.gpu->vendor.cuThreadExchangeStreamCaptureMode(mode);
}

/* ---- Preparing ---- */

static struct context *find_context(struct context *context, uint64_t id,
                                    const struct library_set *set)
{
    for (; context; context = context->next) {
        const struct library_set *own = &context->scratch.gpu->libraries;
        if (context->id == id && strcmp(own->cudnn_id, set->cudnn_id) == 0 &&
            strcmp(own->cublaslt_id, set->cublaslt_id) == 0)
            break;
    }
    return context;
}

/* This holds no mutex, since it takes the loader's lock. If threads race, the first one's stays. */
static struct context *open_context(const struct library_set *set, struct error *error)
{
    uint64_t id = host_gpu_context_id();
    struct context *first = contexts;
    struct context *found = find_context(first, id, set);
    struct context *made = found || id == 0 ? NULL : calloc(1, sizeof *made);

    error_set(error, STATUS_FAILED, "the thread has no CUDA context");
    if (!made || !(made->scratch.gpu = gpu_open_borrowed(set, error))) {
        free(made);
        return found;
    }
    made->id = id;
    do
        made->next = first;
    while (!atomic_compare_exchange_strong(&contexts, &first, made) &&
           !(found = find_context(first, id, set)));
    if (!found)
        return made;
    pretune_gpu_close(made->scratch.gpu);
    free(made);
    return found;
}

/* The other families have no problem that a hook replaces, and stay out of the preload. */
#define EXTRA_BACKEND(id, name, version, library, kernels, is_extra, supports) \
    (is_extra) ? &id##_backend : NULL,

static const struct backend *backend_of(const struct listed_replacement *listed,
                                        struct error *error)
{
    static const struct backend *const backends[] = {&cublaslt_backend, &cudnn_backend,
                                                     FAMILY_TABLE(EXTRA_BACKEND)};

    for (size_t i = 0; i < COUNT_OF(backends); i++) {
        const struct family *family = backends[i] ? backends[i]->family : NULL;
        if (family && strcmp(family->name, listed->family) == 0 &&
            (family->kernels == LIBRARY_KERNELS || family->version == listed->family_version))
            return backends[i];
    }
    error_set(error, STATUS_UNSUPPORTED, "this preload cannot run version %u of the family %s",
              listed->family_version, listed->family);
    return NULL;
}

/* Making a cuDNN handle is not safe inside a capture. */
static bool add_cudnn(pretune_gpu *gpu, CUstream stream, struct error *error)
{
    if (!host_gpu_is_capturing(stream))
        return gpu_add_cudnn(gpu, error);
    return gpu_has_cudnn(gpu) ||
           fail(error, STATUS_UNSUPPORTED, "cuDNN cannot be set up while a graph is captured");
}

static bool add_library(pretune_gpu *gpu, const struct backend *backend,
                        const struct choice *choice, CUstream stream, struct error *error)
{
    int64_t inner = backend == &rewrite_backend ? choice_knob(choice, INNER_FAMILY_KNOB, -1) : -1;

    if (backend == &cudnn_backend || inner == INNER_CUDNN)
        return add_cudnn(gpu, stream, error);
    return (backend != &cublaslt_backend && inner != INNER_CUBLASLT) ||
           gpu_add_cublaslt(gpu, error);
}

static pretune_op *prepare(const struct context *context, const struct lookup *lookup,
                           const struct listed_replacement *listed, CUstream stream,
                           struct error *error)
{
    const struct backend *backend = backend_of(listed, error);
    pretune_gpu *gpu = context->scratch.gpu;
    struct problem *problem = malloc(sizeof *problem);
    pretune_op *op = NULL;

    if (backend)
        error_set(error, STATUS_UNSUPPORTED, "%s cannot run this call", listed->family);
    if (backend && problem && problem_parse(lookup->key.canonical, problem, error) &&
        backend->family->supports(problem) &&
        (lookup->replacing.libraries & backend->family->library) &&
        add_library(gpu, backend, &listed->choice, stream, error))
        op = op_prepare(gpu, backend, &problem->graph, &listed->choice,
                        listed->plan.len > 0 && backend->load ? &listed->plan : NULL, error);
    free(problem);
    return op;
}

static bool fill_in(struct replacement *replacement, const struct listed_replacement *listed,
                    CUstream stream, struct error *error)
{
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;

    replacement->context = open_context(&replacement->lookup.library->set, error);
    if (!replacement->context)
        return false;
    /* Another thread's launch would change the stream of the cuDNN handle that builds the plan. */
    pthread_mutex_t *launching = &replacement->context->scratch.gpu->launching;
    swap_capture_mode(replacement->context, &mode);
    pthread_mutex_lock(launching);
    replacement->op = prepare(replacement->context, &replacement->lookup, listed, stream, error);
    pthread_mutex_unlock(launching);
    swap_capture_mode(replacement->context, &mode);
    return replacement->op;
}

struct replacement *replacement_new(const struct lookup *lookup,
                                    const struct listed_candidate *candidate, CUstream stream)
{
    const struct listed_replacement *listed = candidate->replacement;
    struct replacement *replacement = calloc(1, sizeof *replacement);
    struct error error = {STATUS_SHORTAGE, "out of memory"};
    int programs_errno = errno;
    double started_us = clock_us();

    if (replacement) {
        replacement->lookup = *lookup;
        replacement->gain_us = candidate->time_us - listed->time_us;
    }
    if (replacement && key_copy(&lookup->key, &replacement->lookup.key) &&
        fill_in(replacement, listed, stream, &error)) {
        trace_replaced(key_line(&lookup->key), listed->family, listed->algo);
    } else {
        trace_step_aside(key_line(&lookup->key), REASON_NOT_REPLACED, error.message);
        replacement_free(replacement);
        replacement = NULL;
    }
    trace_gain(lookup, started_us - clock_us());
    errno = programs_errno;
    return replacement;
}

void replacement_free(struct replacement *replacement)
{
    if (!replacement)
        return;
    pretune_op_destroy(replacement->op);
    key_free(&replacement->lookup.key);
    free(replacement);
}

void replacement_count_in(struct replacement *replacement, struct call_count *count)
{
    if (replacement && count)
        replacement->count = count;
}

const pretune_op *replacement_op(const struct replacement *replacement)
{
    return replacement->op;
}

/* ---- Running ---- */

static void turn_off(struct replacement *replacement, const struct error *error)
{
    if (!atomic_exchange(&replacement->is_off, true))
        trace_step_aside(key_line(&replacement->lookup.key), REASON_NOT_REPLACED, error->message);
}

static enum replacement_outcome launch(struct replacement *replacement,
                                       const struct operands *operands)
{
    struct error error;

    if (op_launch(replacement->op, operands, &error)) {
        trace_gain(&replacement->lookup, replacement->gain_us);
        if (replacement->count)
            replacement->count->replaced++;
        return REPLACEMENT_RAN;
    }
    turn_off(replacement, &error);
    return replacement->op->runs_in_pieces ? REPLACEMENT_FAILED : REPLACEMENT_DECLINED;
}

static enum replacement_outcome launch_with_scratch(struct replacement *replacement,
                                                    struct operands *operands)
{
    struct scratch *scratch = &replacement->context->scratch;
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    enum replacement_outcome outcome = REPLACEMENT_DECLINED;
    struct scratch_loan loan;
    struct error error;

    swap_capture_mode(replacement->context, &mode);
    if (scratch_take(scratch, operands->stream, replacement->op->workspace_bytes, &loan, &error)) {
        operands->workspace = loan.memory;
        outcome = launch(replacement, operands);
        scratch_return(scratch, operands->stream, loan);
    } else if (loan.is_captured) {
        trace_step_aside(key_line(&replacement->lookup.key), REASON_NOT_REPLACED, error.message);
    } else {
        turn_off(replacement, &error);
    }
    swap_capture_mode(replacement->context, &mode);
    return outcome;
}

enum replacement_outcome replacement_run(struct replacement *replacement, struct operands operands,
                                         uint64_t offered_bytes)
{
    if (replacement->is_off || host_gpu_context_id() != replacement->context->id)
        return REPLACEMENT_DECLINED;
    int programs_errno = errno;
    bool fits = replacement->op->workspace_bytes == 0 ||
                (replacement->op->workspace_bytes <= offered_bytes && operands.workspace &&
                 (uintptr_t)operands.workspace % WORKSPACE_ALIGNMENT_BYTES == 0 &&
                 !(replacement->lookup.is_launch && host_gpu_is_capturing(operands.stream)));
    enum replacement_outcome outcome =
        fits ? launch(replacement, &operands) : launch_with_scratch(replacement, &operands);
    errno = programs_errno;
    return outcome;
}
