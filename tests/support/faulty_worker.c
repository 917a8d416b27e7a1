/* The real worker with one more family, whose candidates run the libraries' first suggestion and
 * then do harm. PRETUNE_TEST_FAULTS lists the ones to offer, by name.
 *
 * With "shared_wrong" or "shared_crash" in that list, each of cuDNN's kernels does that harm when
 * it has come from a kernel cache. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "daemon/worker/trials/trial.h"
#include "daemon/worker/worker.h"
#include "proto/base/paths.h"
#include "proto/types/attention.h"
#include "proto/types/matmul.h"

EMBED_KERNELS(faulty_kernels, "tests/support/faulty_kernels.fatbin");

#define NARROW_PARTS 4

enum fault {
    WRONG_VALUES,
    WRONG_LATER, /* right on its first run only */
    WRONG_ONCE,  /* right in every worker but the first */
    SKIPS_LAST,
    LOSES_TERMS, /* the last eight of a product's */
    PAST_OUTPUT,
    BEFORE_OUTPUT,
    PAST_WORKSPACE,
    INTO_INPUT,
    INTO_GAP,
    BAD_ADDRESS,
    ENDLESS,
    HOST_CRASH,
    SLOW_AND_UNSTEADY, /* its last bit changes from run to run */
    NARROW_SUMS,       /* it adds the parts of a product into the output */

    /* These are for attention. */
    LOSES_KEY,   /* the last one */
    OTHER_SCALE, /* by 3% */

    /* These are right in a plain product. */
    DROPS_ALPHA,
    DROPS_BETA,
    READS_D_FOR_C,
    CLEARS_D_FIRST,
    WRITES_C,

    /* These are right, once they are built. */
    FAILS_ONCE,
    FAILS_ALWAYS,
    FAILS_WHILE_GPU_FULL, /* for as long as the file "fill-gpu" is in the test's folder */
    LACKS_MEMORY_ONCE,
    FAULT_COUNT
};

static const char *const fault_names[FAULT_COUNT] = {
    "wrong_values",         "wrong_later",       "wrong_once",    "skips_last",
    "loses_terms",          "past_output",       "before_output", "past_workspace",
    "into_input",           "into_gap",          "bad_address",   "endless",
    "host_crash",           "slow_and_unsteady", "narrow_sums",   "loses_key",
    "other_scale",          "drops_alpha",       "drops_beta",    "reads_d_for_c",
    "clears_d_first",       "writes_c",          "fails_once",    "fails_always",
    "fails_while_gpu_full", "lacks_memory_once",
};

struct faulty {
    pretune_op *honest;
    int runs;
};

static struct trial first_suggestion;
static CUmodule kernels;

static bool is_wanted(const char *name)
{
    const char *wanted = getenv("PRETUNE_TEST_FAULTS");

    return wanted && strstr(wanted, name);
}

static const char *in_folder(const char *name)
{
    static char path[PATH_MAX];

    path_format(path, "%s/%s", getenv("PRETUNE_TEST_FOLDER"), name);
    return path;
}

static bool is_first_time(const pretune_op *op)
{
    return symlink("-", in_folder(fault_names[op->choice.algo_id])) == 0;
}

/* The GPU is shared with other tests, so the worker is only told that it is full. */
static CUresult find_no_memory(size_t *available, size_t *total)
{
    *available = *total = 0;
    return CUDA_SUCCESS;
}

static bool fails_to_build(pretune_op *op, struct error *error)
{
    int64_t fault = op->choice.algo_id;
    bool is_full = fault == FAILS_WHILE_GPU_FULL && access(in_folder("fill-gpu"), F_OK) == 0;

    if (is_full)
        op->gpu->vendor.cuMemGetInfo = find_no_memory;
    error_set(error, fault == LACKS_MEMORY_ONCE ? STATUS_SHORTAGE : STATUS_FAILED,
              "an internal error");
    return is_full || fault == FAILS_ALWAYS ||
           ((fault == FAILS_ONCE || fault == LACKS_MEMORY_ONCE) && is_first_time(op));
}

static bool prepare(pretune_op *op, struct error *error)
{
    struct faulty *faulty = op->state;
    struct graph graph = op->graph;

    if (op->choice.algo_id == HOST_CRASH)
        abort();
    if (fails_to_build(op, error))
        return false;
    if (op->choice.algo_id == NARROW_SUMS)
        graph.tensors[MATMUL_A].dims[1] = graph.tensors[MATMUL_B].dims[2] /= NARROW_PARTS;
    if (op->choice.algo_id == LOSES_TERMS)
        graph.tensors[MATMUL_A].dims[1] = graph.tensors[MATMUL_B].dims[2] -= 8;
    if (op->choice.algo_id == LOSES_KEY)
        graph.tensors[ATTENTION_K].dims[2] = --graph.tensors[ATTENTION_V].dims[2];
    faulty->honest = op_prepare(op->gpu, first_suggestion.lister->backend, &graph,
                                &first_suggestion.choice, NULL, error);
    if (faulty->honest)
        op->workspace_bytes = faulty->honest->workspace_bytes;
    return faulty->honest;
}

static bool run_kernel(pretune_op *op, const char *name, void *pointer, CUstream stream,
                       struct error *error)
{
    return gpu_launch(op->gpu, (struct kernel_launch){kernels, name, 1, .stream = stream}, &pointer,
                      error);
}

static bool set_bytes(pretune_op *op, char *at, uint8_t byte, size_t bytes, CUstream stream,
                      struct error *error)
{
    return CUDA_CALL(&op->gpu->vendor, error, cuMemsetD8Async, (CUdeviceptr)at, byte, bytes,
                     stream);
}

static bool do_harm(pretune_op *op, const struct operands *operands, struct error *error)
{
    struct faulty *faulty = op->state;
    const struct tensor *tensor = graph_output(&op->graph);
    char *output = operands->buffers[graph_output_index(&op->graph)];
    char *end = output + tensor_span_bytes(tensor);
    CUstream stream = operands->stream;

    switch (op->choice.algo_id) {
    case WRONG_VALUES:
        return run_kernel(op, "flip_bits", output, stream, error);
    case WRONG_LATER:
        return faulty->runs++ == 0 || run_kernel(op, "flip_bits", output, stream, error);
    case WRONG_ONCE:
        return !is_first_time(op) || run_kernel(op, "flip_bits", output, stream, error);
    case SKIPS_LAST: /* puts the poison back */
        return set_bytes(op, end - sizeof(float), 0xff, sizeof(float), stream, error);
    case PAST_OUTPUT:
        return set_bytes(op, end, 0, 1, stream, error);
    case BEFORE_OUTPUT:
        return set_bytes(op, output - 1, 0, 1, stream, error);
    case PAST_WORKSPACE:
        return set_bytes(op, (char *)operands->workspace + op->workspace_bytes, 0, 1, stream,
                         error);
    case INTO_INPUT:
        return set_bytes(op, operands->buffers[op->graph.operations[0].inputs[0]], 1, 8, stream,
                         error);
    case INTO_GAP: /* after a matrix's first column */
        return set_bytes(op, output + tensor->dims[2] * sizeof(float), 0, 1, stream, error);
    case BAD_ADDRESS:
        return run_kernel(op, "store_through", NULL, stream, error);
    case ENDLESS:
        return run_kernel(op, "spin", output, stream, error);
    case SLOW_AND_UNSTEADY:
        return run_kernel(op, faulty->runs++ % 2 ? "linger" : "linger_and_flip", output, stream,
                          error);
    default:
        return true;
    }
}

/* For a bf16 product with trans=nn. */
static bool launch_in_parts(pretune_op *honest, const struct operands *operands,
                            struct error *error)
{
    const struct tensor *a = &honest->graph.tensors[MATMUL_A];
    void *buffers[] = {operands->buffers[MATMUL_A], operands->buffers[MATMUL_B],
                       operands->buffers[MATMUL_C]};
    struct operands part = *operands;
    bool ok = true;

    part.buffers = buffers;
    for (int i = 0; ok && i < NARROW_PARTS; i++) {
        ok = honest->backend->launch(honest, &part, error);
        buffers[MATMUL_A] = (uint16_t *)buffers[MATMUL_A] + a->dims[1] * a->strides[1];
        buffers[MATMUL_B] = (uint16_t *)buffers[MATMUL_B] + a->dims[1];
        part.scaling = (struct scaling){op_scale_one(DTYPE_F32), op_scale_one(DTYPE_F32),
                                        .c = buffers[MATMUL_C]};
    }
    return ok;
}

static bool launch_with_other_scale(pretune_op *honest, const struct operands *operands,
                                    struct error *error)
{
    float scale = 1.03F * *(const float *)operands->buffers[ATTENTION_SCALE];
    struct operands changed = *operands;
    void *buffers[MAX_TENSORS];

    memcpy(buffers, operands->buffers,
           (size_t)graph_buffer_count(&honest->graph) * sizeof *buffers);
    buffers[ATTENTION_SCALE] = &scale;
    changed.buffers = buffers;
    return honest->backend->launch(honest, &changed, error);
}

static bool spoil_scaling(pretune_op *op, struct operands *operands, struct error *error)
{
    struct scaling *scaling = &operands->scaling;
    char *d = operands->buffers[MATMUL_C];
    int64_t fault = op->choice.algo_id;

    if (fault == DROPS_ALPHA)
        scaling->alpha = op_scale_one(DTYPE_F32);
    if (fault == DROPS_BETA)
        scaling->beta = op_scale_zero();
    if (fault == READS_D_FOR_C)
        scaling->c = d;
    return (fault != CLEARS_D_FIRST && fault != WRITES_C) ||
           set_bytes(op, fault == WRITES_C ? (char *)scaling->c : d, 0, 64, operands->stream,
                     error);
}

static bool launch(pretune_op *op, const struct operands *given, struct error *error)
{
    pretune_op *honest = ((struct faulty *)op->state)->honest;
    struct operands operands = *given;

    if (op->choice.algo_id == NARROW_SUMS)
        return launch_in_parts(honest, given, error);
    if (op->choice.algo_id == OTHER_SCALE)
        return launch_with_other_scale(honest, given, error);
    return (!operands.scaling.c || spoil_scaling(op, &operands, error)) &&
           honest->backend->launch(honest, &operands, error) && do_harm(op, given, error);
}

static bool launch_shared(pretune_op *op, const struct operands *operands, struct error *error)
{
    bool crashes = is_wanted("shared_crash");
    void *output = operands->buffers[graph_output_index(&op->graph)];

    if (!cudnn_backend.launch(op, operands, error))
        return false;
    if (!op->from_kernels)
        return true;
    return crashes ? run_kernel(op, "store_through", NULL, operands->stream, error)
                   : set_bytes(op, output, 0x44, 64, operands->stream, error);
}

static void release(pretune_op *op)
{
    pretune_op_destroy(((struct faulty *)op->state)->honest);
}

static bool list(struct listing *listing, struct error *error)
{
    first_suggestion = *listing->trials->items[0];
    for (int fault = 0; fault < FAULT_COUNT; fault++)
        if (is_wanted(fault_names[fault]))
            listing_add(listing,
                        &(struct choice){.algo_id = fault, .notes = first_suggestion.choice.notes});
    return kernels ||
           CUDA_CALL(&listing->gpu->vendor, error, cuModuleLoadData, &kernels, faulty_kernels);
}

static void name(const struct graph *graph, const struct choice *choice, struct text *text)
{
    (void)graph;
    text_add(text, "%s", fault_names[choice->algo_id]);
}

static bool supports(const struct problem *problem)
{
    (void)problem;
    return true;
}

int main(int argc, char **argv)
{
    static const struct family family = {"faulty",        1,     PRETUNE__LIBRARY__CUDNN,
                                         LIBRARY_KERNELS, false, supports};
    static const struct backend backend = {
        .family = &family,
        .takes_scaling = true,
        .state_bytes = sizeof(struct faulty),
        .prepare = prepare,
        .launch = launch,
        .release = release,
    };
    static const struct lister faulty = {
        .backend = &backend, .quick_count = INT_MAX, .list = list, .name = name};
    const struct lister *listers[] = {ALL_LISTERS & faulty, NULL};
    struct backend shared_backend = cudnn_backend;
    struct lister shared = cudnn_lister;

    shared_backend.launch = launch_shared;
    shared.backend = &shared_backend;
    shared.adapt = NULL;
    for (size_t i = 0; is_wanted("shared_") && listers[i]; i++)
        if (listers[i] == &cudnn_lister)
            listers[i] = &shared;
    return worker_main(argc, argv, listers);
}
