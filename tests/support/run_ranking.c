/* Runs each of our own ranked kernels once, on buffers of exactly the right size, for a sanitizer
 * to watch. It prints what it runs.
 *
 * Usage: run-ranking LIBS LIST */
#include "client/gpu/runtime/gpu.h"
#include "proto/base/limits.h"
#include "proto/base/memory.h"
#include "proto/problem/problem.h"
#include "proto/types/sparse.h"
#include "tests/support/host_data.h"

static void check(bool ok, const char *why)
{
    if (!ok) {
        fprintf(stderr, "run-ranking: %s\n", why);
        exit(1);
    }
}

/* A sparse problem runs with its typical rows, and its index arrays end there. */
static void run(pretune_gpu *gpu, const pretune_answer *answer, size_t index,
                const struct host_data *data)
{
    union {
        CUdeviceptr addresses[MAX_TENSORS];
        void *pointers[MAX_TENSORS];
    } buffers, workspace = {0};
    bool is_sparse = graph_has_operation(data->graph, OP_SPARSE_GEMM);
    int64_t rows = is_sparse ? sparse_shape_of(data->graph).typical_rows : 0;
    struct error error;
    pretune_op *op;

    check(pretune_op_create(gpu, answer, index, &op) == PRETUNE_OK, pretune_gpu_error());
    for (size_t i = 0; i < pretune_op_buffer_count(op); i++) {
        size_t bytes = is_sparse && i >= SPARSE_GATHER ? (size_t)rows * sizeof(int32_t)
                                                       : pretune_op_buffer_bytes(op, i);
        check(CUDA_CALL(&gpu->vendor, &error, cuMemAlloc, &buffers.addresses[i], bytes) &&
                  CUDA_CALL(&gpu->vendor, &error, cuMemcpyHtoDAsync, buffers.addresses[i],
                            data->buffers[i], bytes, NULL),
              error.message);
    }
    size_t workspace_bytes = pretune_op_workspace_bytes(op);
    check(workspace_bytes == 0 ||
              CUDA_CALL(&gpu->vendor, &error, cuMemAlloc, workspace.addresses, workspace_bytes),
          error.message);
    check((is_sparse
               ? pretune_op_run_rows(op, rows, buffers.pointers, NULL, NULL)
               : pretune_op_run(op, buffers.pointers, workspace.pointers[0], NULL)) == PRETUNE_OK,
          pretune_gpu_error());
    check(CUDA_CALL(&gpu->vendor, &error, cuStreamSynchronize, NULL), error.message);
    printf("%s: %s\n", answer->problem, answer->candidates[index]->algo);
    pretune_op_destroy(op);
}

int main(int argc, char **argv)
{
    pretune_client_options client_options = PRETUNE_CLIENT_OPTIONS_INIT;
    pretune_gpu_options options = PRETUNE_GPU_OPTIONS_INIT;
    pretune_request request = PRETUNE_REQUEST_INIT;
    char line[MAX_PROBLEM_BYTES];
    struct problem problem;
    pretune_answer *answer;
    pretune_client *client;
    struct error error;
    pretune_gpu *gpu;

    check(argc == 3, "give a folder of libraries and a list");
    options.libs = client_options.libs = argv[1];
    check(pretune_gpu_open(&options, &gpu) == PRETUNE_OK, pretune_gpu_error());
    check(gpu_enter(gpu, &error), error.message);
    check(pretune_client_open(&client_options, &client) == PRETUNE_OK, pretune_error());
    request.libraries = PRETUNE_LIBRARY_BUILTIN;
    request.max_candidates = UINT32_MAX;

    FILE *list = must(fopen(argv[2], "re"));
    while (fgets(line, sizeof line, list)) {
        check(pretune_ask(client, line, &request, &answer) == PRETUNE_OK, pretune_error());
        check(problem_parse(line, &problem, &error), error.message);
        struct host_data data = host_data_new(&problem.graph, DATA_RANDOM, 0);
        for (size_t i = 0; i < answer->candidate_count; i++)
            run(gpu, answer, i, &data);
        host_data_free(&data);
        pretune_answer_free(answer);
    }
    fclose(list);
    pretune_client_close(client);
    return 0;
}
