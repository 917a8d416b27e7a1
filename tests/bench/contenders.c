/* What kernel_times.py times, as a library for ctypes: a daemon's answers, and the libraries' own
 * suggestions. Each function that returns an op returns NULL if there is none. */
#include "client/gpu/families/cublaslt/cublaslt.h"
#include "daemon/worker/trials/trial.h"
#include "proto/base/memory.h"

#define MAX_RESULTS 8

pretune_op *contender_tuned(const char *socket, const char *problem, int64_t workspace_bytes,
                            uint32_t libraries);
pretune_op *contender_cudnn(const char *problem, size_t index);
pretune_op *contender_cublaslt(const char *problem, uint64_t workspace_bytes);
bool contender_run(pretune_op *op, void *const *buffers, void *workspace, void *stream, int count);

static _Noreturn void give_up(const char *why)
{
    fprintf(stderr, "bench-kernels: %s\n", why);
    exit(1);
}

static pretune_gpu *the_gpu(void)
{
    static pretune_gpu *gpu;

    if (!gpu && pretune_gpu_open(NULL, &gpu) != PRETUNE_OK)
        give_up(pretune_gpu_error());
    return gpu;
}

static struct problem parsed(const char *line)
{
    struct problem problem;
    struct error error;

    if (!problem_parse(line, &problem, &error))
        give_up(error.message);
    return problem;
}

/* A negative workspace is the daemon's default. It only looks up. */
pretune_op *contender_tuned(const char *socket, const char *problem, int64_t workspace_bytes,
                            uint32_t libraries)
{
    pretune_client_options options = PRETUNE_CLIENT_OPTIONS_INIT;
    pretune_request request = PRETUNE_REQUEST_INIT;
    pretune_answer *answer = NULL;
    pretune_client *client;
    pretune_op *op = NULL;

    options.socket_path = socket;
    options.cudnn_path = pretune_gpu_get_info(the_gpu())->cudnn_path;
    options.cublaslt_path = pretune_gpu_get_info(the_gpu())->cublaslt_path;
    request.mode = PRETUNE_MODE_LOOKUP;
    request.want_plan = true;
    request.libraries = libraries;
    request.has_workspace_limit = workspace_bytes >= 0;
    request.workspace_limit_bytes = (uint64_t)workspace_bytes;
    if (pretune_client_open(&options, &client) != PRETUNE_OK ||
        pretune_ask(client, problem, &request, &answer) != PRETUNE_OK)
        give_up(pretune_error());
    if (pretune_op_create(the_gpu(), answer, 0, &op) != PRETUNE_OK)
        give_up(pretune_gpu_error());
    pretune_answer_free(answer);
    pretune_client_close(client);
    return op;
}

/* Counts from 0 among the suggestions that keep the inputs' type, as PyTorch does. */
pretune_op *contender_cudnn(const char *problem, size_t index)
{
    struct problem read = parsed(problem);
    struct trials trials = {0};
    struct listing listing = {the_gpu(), &read.graph, .lister = &cudnn_lister,
                              .state = NEW_ARRAY(char, cudnn_lister.state_bytes),
                              .trials = &trials};
    pretune_op *op = NULL;
    struct error error;

    if (!cudnn_lister.open(&listing, &error) || !cudnn_lister.list(&listing, &error))
        give_up(error.message);
    for (size_t i = 0; i < trials.count; i++)
        if (!(trials.items[i]->choice.notes & NOTE_DOWN_CONVERT) && index-- == 0)
            op = op_prepare(the_gpu(), &cudnn_backend, &read.graph, &trials.items[i]->choice, NULL,
                            &error);
    cudnn_lister.close(&listing);
    free(listing.state);
    trials_free_all(&trials);
    return op;
}

/* The heuristic's first choice, for fully aligned operands. */
pretune_op *contender_cublaslt(const char *problem, uint64_t workspace_bytes)
{
    const struct vendor *vendor = &the_gpu()->vendor;
    struct problem read = parsed(problem);
    bool tf32 = read.graph.operations[0].matmul.allow_tf32;
    cublasLtMatmulHeuristicResult_t results[MAX_RESULTS];
    cublasLtMatmulPreference_t preference;
    struct lt_matmul m = {0};
    struct choice choice = {0};
    struct error error;
    int count = 0;

    if (!lt_describe(the_gpu(), &read.graph, tf32, &m, &error) ||
        !CUBLASLT_CALL(vendor, &error, cublasLtMatmulPreferenceCreate, &preference) ||
        !CUBLASLT_CALL(vendor, &error, cublasLtMatmulPreferenceSetAttribute, preference,
                       CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, &workspace_bytes,
                       sizeof workspace_bytes) ||
        !CUBLASLT_CALL(vendor, &error, cublasLtMatmulAlgoGetHeuristic, the_gpu()->cublaslt,
                       m.operation, m.a, m.b, m.c, m.c, preference, MAX_RESULTS, results, &count))
        give_up(error.message);
    vendor->cublasLtMatmulPreferenceDestroy(preference);
    lt_free(the_gpu(), &m);
    choice_set_knob(&choice, LT_TF32_KNOB, tf32);
    choice_set_state(&choice, &results[0].algo, sizeof results[0].algo);
    return count ? op_prepare(the_gpu(), &cublaslt_backend, &read.graph, &choice, NULL, &error)
                 : NULL;
}

bool contender_run(pretune_op *op, void *const *buffers, void *workspace, void *stream, int count)
{
    while (count-- > 0)
        if (pretune_op_run(op, buffers, workspace, stream) != PRETUNE_OK)
            return false;
    return true;
}
