/* This is the backend of the family "cublas", which makes the plain cuBLAS call for a product, with
 * cuBLAS's own choice of kernel and its own workspace. It is timed so that the preload knows what a
 * replacement has to beat. cuBLAS is the one beside the GPU's cuBLASLt, and is loaded at the first
 * use. */
#include "client/gpu/families/cublaslt/cublaslt.h"

static bool prepare(pretune_op *op, struct error *error)
{
    for (int i = MATMUL_A; i <= MATMUL_C; i++) {
        struct blas_matrix matrix = matmul_matrix(&op->graph, i);
        if (matrix.leading > INT32_MAX || matrix.columns > INT32_MAX || matrix.batch > INT32_MAX)
            return fail(error, STATUS_UNSUPPORTED, "cuBLAS takes sizes below 2^31");
    }
    return gpu_add_cublas(op->gpu, error);
}

static cublasStatus_t multiply(const pretune_op *op, void *const *buffers)
{
    const struct graph *graph = &op->graph;
    const struct matmul_attributes *matmul = &graph->operations[0].matmul;
    const struct vendor *vendor = &op->gpu->vendor;
    struct blas_matrix a = matmul_matrix(graph, MATMUL_A);
    struct blas_matrix b = matmul_matrix(graph, MATMUL_B);
    struct blas_matrix c = matmul_matrix(graph, MATMUL_C);
    cublasOperation_t trans_a = matmul->transpose_a ? CUBLAS_OP_T : CUBLAS_OP_N;
    cublasOperation_t trans_b = matmul->transpose_b ? CUBLAS_OP_T : CUBLAS_OP_N;
    cudaDataType_t input = lt_dtype(graph->tensors[MATMUL_A].dtype);
    cudaDataType_t output = lt_dtype(graph->tensors[MATMUL_C].dtype);
    cublasComputeType_t compute = lt_compute_type(graph, matmul->allow_tf32);
    const void *one = op_scale_one(lt_scale_dtype(graph));
    int k = (int)graph->tensors[MATMUL_A].dims[1];

    if (c.batch == 1)
        return vendor->cublasGemmEx(op->gpu->cublas, trans_a, trans_b, (int)c.rows, (int)c.columns,
                                    k, one, buffers[MATMUL_A], input, (int)a.leading,
                                    buffers[MATMUL_B], input, (int)b.leading, op_scale_zero(),
                                    buffers[MATMUL_C], output, (int)c.leading, compute,
                                    CUBLAS_GEMM_DEFAULT);
    return vendor->cublasGemmStridedBatchedEx(
        op->gpu->cublas, trans_a, trans_b, (int)c.rows, (int)c.columns, k, one, buffers[MATMUL_A],
        input, (int)a.leading, a.batch_stride, buffers[MATMUL_B], input, (int)b.leading,
        b.batch_stride, op_scale_zero(), buffers[MATMUL_C], output, (int)c.leading, c.batch_stride,
        (int)c.batch, compute, CUBLAS_GEMM_DEFAULT);
}

static bool launch(pretune_op *op, const struct operands *operands, struct error *error)
{
    const struct vendor *vendor = &op->gpu->vendor;

    return CUBLASLT_CALL(vendor, error, cublasSetStream_v2, op->gpu->cublas, operands->stream) &&
           cublaslt_ok(vendor, multiply(op, operands->buffers), "cublasGemmEx", error);
}

const struct backend cublas_backend = {
    .family = &cublas_family,
    .prepare = prepare,
    .launch = launch,
};
