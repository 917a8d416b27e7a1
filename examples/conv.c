/* Asks pretune for the best way to run one convolution, and runs it.
 *
 * Start pretuned, then run build/examples/conv. It prints 12 12 18 18 12 12 18 18. */
#include <cuda_runtime_api.h>
#include <pretune-gpu.h>
#include <stdio.h>
#include <stdlib.h>

#define PROBLEM "conv_forward x=1x3x4x4 k=2 filter=3x3 pad=1 stride=2x1 dilation=1x2 dtype=f32"

static void check(int failed, const char *(*why)(void))
{
    if (failed) {
        fprintf(stderr, "conv: %s\n", why());
        exit(1);
    }
}

static const char *cuda_error(void)
{
    return cudaGetErrorString(cudaGetLastError());
}

/* Asks about the GPU and the libraries that this process really has. */
static pretune_op *best_op(pretune_gpu *gpu)
{
    const pretune_gpu_info *info = pretune_gpu_get_info(gpu);
    pretune_client_options options = PRETUNE_CLIENT_OPTIONS_INIT;
    pretune_request request = PRETUNE_REQUEST_INIT;
    pretune_client *client;
    pretune_answer *answer;
    pretune_op *op;

    options.cudnn_path = info->cudnn_path;
    options.cublaslt_path = info->cublaslt_path;
    request.device = info->uuid;
    request.want_plan = true;
    check(pretune_client_open(&options, &client), pretune_error);
    check(pretune_ask(client, PROBLEM, &request, &answer), pretune_error);
    printf("%s, %.1f us\n", answer->candidates[0]->algo, answer->candidates[0]->time_us);
    check(pretune_op_create(gpu, answer, 0, &op), pretune_gpu_error);
    pretune_answer_free(answer);
    pretune_client_close(client);
    return op;
}

int main(void)
{
    float values[2 * 3 * 3 * 3];
    void *buffers[3]; /* x, w, y */
    void *workspace;
    pretune_gpu *gpu;

    check(pretune_gpu_open(NULL, &gpu), pretune_gpu_error);
    pretune_op *op = best_op(gpu);

    for (size_t i = 0; i < sizeof values / sizeof values[0]; i++)
        values[i] = 1;
    for (size_t i = 0; i < 3; i++) {
        size_t bytes = pretune_op_buffer_bytes(op, i);
        check(cudaMalloc(&buffers[i], bytes), cuda_error);
        check(cudaMemcpy(buffers[i], values, bytes, cudaMemcpyHostToDevice), cuda_error);
    }
    check(cudaMalloc(&workspace, pretune_op_workspace_bytes(op)), cuda_error);

    check(pretune_op_run(op, buffers, workspace, NULL), pretune_gpu_error);
    check(cudaMemcpy(values, buffers[2], 8 * sizeof(float), cudaMemcpyDeviceToHost), cuda_error);
    for (int i = 0; i < 8; i++)
        printf("%g%c", values[i], i < 7 ? ' ' : '\n');

    pretune_op_destroy(op);
    pretune_gpu_close(gpu);
    return 0;
}
