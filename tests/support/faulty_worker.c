/* The real worker with one more family, whose candidates run the libraries' first suggestion and
 * then do harm. PRETUNE_TEST_FAULTS lists the ones to offer, by name. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "daemon/worker/trial.h"
#include "daemon/worker/worker.h"
#include "proto/matmul.h"
#include "proto/paths.h"

EMBED_KERNELS(faulty_kernels, "tests/support/faulty_kernels.fatbin");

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
    FAULT_COUNT
};

static const char *const fault_names[FAULT_COUNT] = {
    "wrong_values", "wrong_later",   "wrong_once",     "skips_last", "loses_terms",
    "past_output",  "before_output", "past_workspace", "into_input", "into_gap",
    "bad_address",  "endless",       "host_crash",
};

struct faulty {
    pretune_op *honest;
    int runs;
};

static struct trial first_suggestion;
static CUmodule kernels;

static bool prepare(pretune_op *op, struct error *error)
{
    struct faulty *faulty = op->state;
    struct graph graph = op->graph;

    if (op->choice.algo_id == HOST_CRASH)
        abort();
    if (op->choice.algo_id == LOSES_TERMS)
        graph.tensors[MATMUL_A].dims[1] = graph.tensors[MATMUL_B].dims[2] -= 8;
    faulty->honest = op_prepare(op->gpu, first_suggestion.family->backend, &graph,
                                &first_suggestion.choice, NULL, error);
    if (faulty->honest)
        op->workspace_bytes = faulty->honest->workspace_bytes;
    return faulty->honest;
}

static bool run_kernel(pretune_op *op, const char *name, void *pointer, CUstream stream,
                       struct error *error)
{
    return gpu_launch(op->gpu, (struct kernel_launch){kernels, name, 1, 0, stream}, &pointer,
                      error);
}

static bool set_bytes(pretune_op *op, char *at, uint8_t byte, size_t bytes, CUstream stream,
                      struct error *error)
{
    return CUDA_CALL(&op->gpu->vendor, error, cuMemsetD8Async, (CUdeviceptr)at, byte, bytes,
                     stream);
}

static bool is_first_time(void)
{
    char path[PATH_MAX];

    path_format(path, "%s/was-wrong", getenv("PRETUNE_TEST_FOLDER"));
    return symlink("-", path) == 0;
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
        return !is_first_time() || run_kernel(op, "flip_bits", output, stream, error);
    case SKIPS_LAST: /* puts the poison back */
        return set_bytes(op, end - sizeof(float), 0xff, sizeof(float), stream, error);
    case LOSES_TERMS:
        return true;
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
    default:
        return run_kernel(op, "spin", output, stream, error);
    }
}

static bool launch(pretune_op *op, const struct operands *operands, struct error *error)
{
    pretune_op *honest = ((struct faulty *)op->state)->honest;

    return honest->backend->launch(honest, operands, error) && do_harm(op, operands, error);
}

static void release(pretune_op *op)
{
    pretune_op_destroy(((struct faulty *)op->state)->honest);
}

static bool list(struct listing *listing, struct error *error)
{
    const char *wanted = getenv("PRETUNE_TEST_FAULTS");

    first_suggestion = *listing->trials->items[0];
    for (int fault = 0; wanted && fault < FAULT_COUNT; fault++)
        if (strstr(wanted, fault_names[fault]))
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

int main(int argc, char **argv)
{
    static const struct backend backend = {
        .family = "faulty",
        .library = PRETUNE__LIBRARY__CUDNN,
        .state_bytes = sizeof(struct faulty),
        .prepare = prepare,
        .launch = launch,
        .release = release,
    };
    static const struct family faulty = {
        .backend = &backend, .classes = ~0U, .quick_count = INT_MAX, .list = list, .name = name};
    static const struct family *const families[] = {BUILT_IN_FAMILIES, &faulty, NULL};

    return worker_main(argc, argv, families);
}
