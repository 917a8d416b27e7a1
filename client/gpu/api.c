/* These are the public functions of libpretune-gpu. They check what callers pass, find the
 * backend of a candidate's family, and turn errors into statuses. Any thread may call them, and
 * each thread has its own last error. */
#include <inttypes.h>

#include "client/gpu/runtime/op.h"
#include "proto/base/sized_struct.h"
#include "proto/types/sparse.h"

#define LIST_BACKEND(id, ...) &id##_backend,
static const struct backend *const backends[] = {&empty_backend, FAMILY_TABLE(LIST_BACKEND)};

static _Thread_local struct error last_error;

const char *pretune_gpu_error(void)
{
    return last_error.message;
}

static pretune_status status_of(bool ok)
{
    return ok ? PRETUNE_OK : (pretune_status)last_error.status;
}

static pretune_status null_argument(void)
{
    return status_of(fail(&last_error, STATUS_INVALID, "an argument is NULL"));
}

static pretune_gpu *open_with(const pretune_gpu_options *given, struct error *error)
{
    pretune_gpu_options options;
    struct library_set libraries;

    if (!sized_read(&options, sizeof options, given, error))
        return NULL;
    if (options.device < 0 || options.device >= MAX_DEVICES) {
        error_set(error, STATUS_INVALID, "%" PRId64 " is not a CUDA ordinal", options.device);
        return NULL;
    }
    bool loaded = !options.libs && !options.python && vendor_find_loaded(&libraries);
    if (!loaded && !libraries_choose(options.libs, options.python, &libraries, error))
        return NULL;
    return gpu_open(&libraries, (int)options.device, error);
}

pretune_status pretune_gpu_open(const pretune_gpu_options *options, pretune_gpu **gpu)
{
    if (!gpu)
        return null_argument();
    *gpu = open_with(options, &last_error);
    return status_of(*gpu);
}

const pretune_gpu_info *pretune_gpu_get_info(const pretune_gpu *gpu)
{
    return &gpu->info;
}

/* Engine numbers and plans mean something else elsewhere, and cuDNN does not notice. */
static bool check_environment(const pretune_environment *own, const pretune_environment *given,
                              struct error *error)
{
    if (strcmp(own->gpu, given->gpu) != 0 || own->sm_count != given->sm_count ||
        own->compute_capability != given->compute_capability)
        return fail(error, STATUS_INVALID, "the answer is for %s with %u SMs, not %s with %u",
                    given->gpu, given->sm_count, own->gpu, own->sm_count);
    if (strcmp(own->cudnn_id, given->cudnn_id) != 0 ||
        strcmp(own->cublaslt_id, given->cublaslt_id) != 0)
        return fail(error, STATUS_INVALID,
                    "the answer is for another build (cuDNN %s, cuBLASLt %s) than the one loaded "
                    "(%s, %s); open the client with the paths from pretune_gpu_get_info()",
                    given->cudnn_version, given->cublaslt_version, own->cudnn_version,
                    own->cublaslt_version);
    return true;
}

/* The daemon may be of another version, whose time and verification say nothing of our kernel. */
static bool check_version(const struct family *family, const pretune_candidate *candidate,
                          struct error *error)
{
    return family->kernels == LIBRARY_KERNELS || candidate->time_us == 0 ||
           family->version == candidate->family_version ||
           fail(error, STATUS_UNSUPPORTED,
                "%s was verified with version %u of the family %s, and this libpretune-gpu has "
                "version %u; use a daemon of the same release",
                candidate->algo, candidate->family_version, family->name, family->version);
}

static bool read_candidate(const pretune_candidate *candidate, const struct problem *problem,
                           const struct backend **backend, struct choice *choice,
                           struct error *error)
{
    *choice = (struct choice){.algo_id = candidate->algo_id, .notes = candidate->notes};
    bool fits = choice_set_state(choice, candidate->state, candidate->state_bytes);

    for (size_t i = 0; i < candidate->knob_count; i++)
        fits = fits && choice_set_knob(choice, candidate->knobs[i].name, candidate->knobs[i].value);
    for (size_t i = 0; fits && i < COUNT_OF(backends); i++) {
        *backend = backends[i];
        if (strcmp(backends[i]->family->name, candidate->family) == 0 &&
            backends[i]->family->supports(problem))
            return check_version(backends[i]->family, candidate, error);
    }
    return fail(error, STATUS_UNSUPPORTED, "this version of libpretune-gpu cannot run %s",
                candidate->algo);
}

static bool check_runnable(const struct graph *graph, struct error *error)
{
    return graph->operation_count > 0 ||
           fail(error, STATUS_UNSUPPORTED,
                "the graph has operations that libpretune-gpu does not know; "
                "run it under the preload");
}

static void describe_buffers(pretune_op *op)
{
    for (int i = 0; i < graph_buffer_count(&op->graph); i++) {
        const struct tensor *tensor = &op->graph.tensors[i];
        op->buffers[i] = (pretune_buffer){
            .name = tensor->name ? tensor->name : "",
            .uid = tensor->uid,
            .dtype = dtypes[tensor->dtype].name,
            .rank = (size_t)tensor->rank,
            .dims = tensor->dims,
            .strides = tensor->strides,
            .is_input = graph_is_input(&op->graph, i),
            .is_output = graph_is_output(&op->graph, i),
            .on_host = tensor->by_value,
        };
    }
}

static pretune_op *create(pretune_gpu *gpu, const pretune_answer *answer, size_t index,
                          struct error *error)
{
    ProtobufCBinaryData plan = {answer->plan_bytes, (uint8_t *)answer->plan};
    const struct backend *backend;
    struct problem problem;
    struct choice choice;
    pretune_op *op = NULL;

    if (index >= answer->candidate_count) {
        error_set(error, STATUS_INVALID, "the answer has no candidate %zu", index);
        return NULL;
    }
    if (!problem_parse(answer->problem, &problem, error) ||
        !check_runnable(&problem.graph, error) ||
        !read_candidate(answer->candidates[index], &problem, &backend, &choice, error) ||
        (backend != &empty_backend &&
         !check_environment(&gpu->environment, answer->environment, error)))
        return NULL;
    if (index == 0 && plan.data && backend->load)
        op = op_prepare(gpu, backend, &problem.graph, &choice, &plan, error);
    ProtobufCBinaryData kernels = {answer->candidates[index]->kernel_cache_bytes,
                                   (uint8_t *)answer->candidates[index]->kernel_cache};
    if (!op)
        op = op_prepare_cached(gpu, backend, &problem.graph, &choice, kernels, error);
    if (op)
        describe_buffers(op);
    return op;
}

pretune_status pretune_op_create(pretune_gpu *gpu, const pretune_answer *answer, size_t index,
                                 pretune_op **op)
{
    if (op)
        *op = NULL;
    if (!gpu || !answer || !op)
        return null_argument();
    *op = create(gpu, answer, index, &last_error);
    return status_of(*op);
}

size_t pretune_op_buffer_count(const pretune_op *op)
{
    return (size_t)graph_buffer_count(&op->graph);
}

size_t pretune_op_buffer_bytes(const pretune_op *op, size_t index)
{
    return index < pretune_op_buffer_count(op)
               ? (size_t)tensor_span_bytes(&op->graph.tensors[index])
               : 0;
}

const pretune_buffer *pretune_op_buffer(const pretune_op *op, size_t index)
{
    return index < pretune_op_buffer_count(op) ? &op->buffers[index] : NULL;
}

size_t pretune_op_workspace_bytes(const pretune_op *op)
{
    return op->workspace_bytes;
}

bool pretune_op_used_stored_plan(const pretune_op *op)
{
    return op->from_plan;
}

bool pretune_op_used_kernel_cache(const pretune_op *op)
{
    return op->from_kernels;
}

static bool check_operands(const pretune_op *op, const struct operands *operands,
                           struct error *error)
{
    for (size_t i = 0; i < pretune_op_buffer_count(op); i++) {
        const struct tensor *tensor = &op->graph.tensors[i];
        uintptr_t address = (uintptr_t)operands->buffers[i];
        if (tensor_elements(tensor) > 0 &&
            (!address || (!tensor->by_value && address % (uintptr_t)tensor->alignment_bytes)))
            return fail(error, STATUS_INVALID,
                        "buffer %zu is NULL or not aligned to the problem's %" PRId64
                        " bytes; state a smaller alignment with align=",
                        i, tensor->alignment_bytes);
    }
    if (op->workspace_bytes > 0 &&
        (!operands->workspace || (uintptr_t)operands->workspace % WORKSPACE_ALIGNMENT_BYTES))
        return fail(error, STATUS_INVALID,
                    "the op needs a workspace of %" PRIu64 " bytes, aligned to %d",
                    op->workspace_bytes, WORKSPACE_ALIGNMENT_BYTES);
    return true;
}

static bool is_sparse(const pretune_op *op)
{
    return graph_has_operation(&op->graph, OP_SPARSE_GEMM);
}

static pretune_status run(pretune_op *op, struct operands operands)
{
    return status_of(check_operands(op, &operands, &last_error) &&
                     op_launch(op, &operands, &last_error));
}

pretune_status pretune_op_run(pretune_op *op, void *const *buffers, void *workspace, void *stream)
{
    if (!op || !buffers)
        return null_argument();
    if (is_sparse(op))
        return status_of(
            fail(&last_error, STATUS_INVALID,
                 "a gather_gemm_scatter op needs its row count; call pretune_op_run_rows()"));
    return run(op, (struct operands){buffers, workspace, .stream = stream});
}

pretune_status pretune_op_run_rows(pretune_op *op, int64_t rows, void *const *buffers,
                                   void *workspace, void *stream)
{
    if (!op || !buffers)
        return null_argument();
    if (!is_sparse(op))
        return status_of(
            fail(&last_error, STATUS_INVALID,
                 "only a gather_gemm_scatter op has a row count; call pretune_op_run()"));
    int64_t most = sparse_shape_of(&op->graph).most_rows;
    if (rows < 0 || rows > most)
        return status_of(fail(&last_error, STATUS_INVALID,
                              "the op takes 0 to %" PRId64 " rows, not %" PRId64
                              "; ask for a problem with that many",
                              most, rows));
    return rows == 0 ? PRETUNE_OK
                     : run(op, (struct operands){buffers, workspace, stream, .rows = rows});
}
