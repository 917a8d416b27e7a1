#include "client/gpu/families/cublaslt/cublaslt.h"

#include "client/gpu/families/cublaslt/cublaslt_settings.h"

cudaDataType_t lt_dtype(enum dtype dtype)
{
    static const cudaDataType_t types[DTYPE_COUNT] = {
        [DTYPE_F16] = CUDA_R_16F, [DTYPE_BF16] = CUDA_R_16BF,    [DTYPE_F32] = CUDA_R_32F,
        [DTYPE_F64] = CUDA_R_64F, [DTYPE_E4M3] = CUDA_R_8F_E4M3, [DTYPE_E5M2] = CUDA_R_8F_E5M2,
        [DTYPE_I8] = CUDA_R_8I,   [DTYPE_U8] = CUDA_R_8U,        [DTYPE_I16] = CUDA_R_16I,
        [DTYPE_I32] = CUDA_R_32I, [DTYPE_I64] = CUDA_R_64I,
    };

    return types[dtype];
}

bool lt_describe_matrix(const pretune_gpu *gpu, enum dtype dtype, struct blas_matrix matrix,
                        cublasLtMatrixLayout_t *layout, struct error *error)
{
    const struct vendor *vendor = &gpu->vendor;
    int32_t batch = (int32_t)matrix.batch;

    if (matrix.rows > INT32_MAX || matrix.columns > INT32_MAX || matrix.batch > INT32_MAX)
        return fail(error, STATUS_UNSUPPORTED, "cuBLASLt takes sizes below 2^31");
    if (!CUBLASLT_CALL(vendor, error, cublasLtMatrixLayoutCreate, layout, lt_dtype(dtype),
                       (uint64_t)matrix.rows, (uint64_t)matrix.columns, matrix.leading))
        return false;
    return batch == 1 || (CUBLASLT_CALL(vendor, error, cublasLtMatrixLayoutSetAttribute, *layout,
                                        CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, &batch, sizeof batch) &&
                          CUBLASLT_CALL(vendor, error, cublasLtMatrixLayoutSetAttribute, *layout,
                                        CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET,
                                        &matrix.batch_stride, sizeof matrix.batch_stride));
}

enum dtype lt_scale_dtype(const struct graph *graph)
{
    return graph_output(graph)->dtype == DTYPE_I8 ? DTYPE_F32 : graph->operations[0].compute;
}

cublasComputeType_t lt_compute_type(const struct graph *graph, bool use_tf32)
{
    switch (graph->operations[0].compute) {
    case DTYPE_F16:
        return CUBLAS_COMPUTE_16F;
    case DTYPE_F64:
        return CUBLAS_COMPUTE_64F;
    case DTYPE_I32:
        return CUBLAS_COMPUTE_32I;
    default:
        return use_tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
    }
}

static int32_t epilogue_of(const struct graph *graph)
{
    int32_t epilogue = (graph_has_operation(graph, OP_ADD) ? CUBLASLT_EPILOGUE_BIAS : 0) |
                       (graph_has_operation(graph, OP_RELU) ? CUBLASLT_EPILOGUE_RELU : 0) |
                       (graph_has_operation(graph, OP_GELU) ? CUBLASLT_EPILOGUE_GELU : 0);

    return epilogue ? epilogue : CUBLASLT_EPILOGUE_DEFAULT;
}

static bool set_option(const pretune_gpu *gpu, const struct lt_matmul *matmul,
                       cublasLtMatmulDescAttributes_t name, int32_t value, struct error *error)
{
    return CUBLASLT_CALL(&gpu->vendor, error, cublasLtMatmulDescSetAttribute, matmul->operation,
                         name, &value, sizeof value);
}

static bool set_address(const pretune_gpu *gpu, const struct lt_matmul *matmul,
                        cublasLtMatmulDescAttributes_t name, uintptr_t address, struct error *error)
{
    return CUBLASLT_CALL(&gpu->vendor, error, cublasLtMatmulDescSetAttribute, matmul->operation,
                         name, &address, sizeof address);
}

static bool set_bias(const pretune_gpu *gpu, const struct lt_matmul *matmul, uintptr_t address,
                     struct error *error)
{
    return set_address(gpu, matmul, CUBLASLT_MATMUL_DESC_BIAS_POINTER, address, error);
}

static bool set_scales(const pretune_gpu *gpu, const struct lt_matmul *matmul,
                       const struct scaling *scaling, struct error *error)
{
    return set_address(gpu, matmul, CUBLASLT_MATMUL_DESC_A_SCALE_POINTER,
                       (uintptr_t)scaling->a_scale, error) &&
           set_address(gpu, matmul, CUBLASLT_MATMUL_DESC_B_SCALE_POINTER,
                       (uintptr_t)scaling->b_scale, error);
}

bool lt_describe(const pretune_gpu *gpu, const struct graph *graph, bool use_tf32,
                 struct lt_matmul *matmul, struct error *error)
{
    const struct matmul_attributes *attributes = &graph->operations[0].matmul;
    cublasLtMatrixLayout_t *layouts[] = {&matmul->a, &matmul->b, &matmul->c};

    for (int i = MATMUL_A; i <= MATMUL_C; i++)
        if (!lt_describe_matrix(gpu, graph->tensors[i].dtype, matmul_matrix(graph, i), layouts[i],
                                error))
            return false;
    if (!CUBLASLT_CALL(&gpu->vendor, error, cublasLtMatmulDescCreate, &matmul->operation,
                       lt_compute_type(graph, use_tf32), lt_dtype(lt_scale_dtype(graph))) ||
        !set_option(gpu, matmul, CUBLASLT_MATMUL_DESC_TRANSA,
                    attributes->transpose_a ? CUBLAS_OP_T : CUBLAS_OP_N, error) ||
        !set_option(gpu, matmul, CUBLASLT_MATMUL_DESC_TRANSB,
                    attributes->transpose_b ? CUBLAS_OP_T : CUBLAS_OP_N, error) ||
        !set_option(gpu, matmul, CUBLASLT_MATMUL_DESC_EPILOGUE, epilogue_of(graph), error))
        return false;
    /* A stand-in until a launch: the heuristic reads the bias's alignment from its address. */
    return !graph_has_operation(graph, OP_ADD) ||
           set_bias(gpu, matmul, (uintptr_t)graph->tensors[MATMUL_BIAS].alignment_bytes, error);
}

void lt_free(const pretune_gpu *gpu, struct lt_matmul *matmul)
{
    cublasLtMatrixLayout_t layouts[] = {matmul->a, matmul->b, matmul->c};

    for (size_t i = 0; i < COUNT_OF(layouts); i++)
        if (layouts[i])
            gpu->vendor.cublasLtMatrixLayoutDestroy(layouts[i]);
    if (matmul->operation)
        gpu->vendor.cublasLtMatmulDescDestroy(matmul->operation);
}

bool lt_check(const pretune_gpu *gpu, const struct lt_matmul *matmul,
              const cublasLtMatmulAlgo_t *algo, uint64_t *workspace_bytes, struct error *error)
{
    cublasLtMatmulHeuristicResult_t result;

    if (!CUBLASLT_CALL(&gpu->vendor, error, cublasLtMatmulAlgoCheck, gpu->cublaslt,
                       matmul->operation, matmul->a, matmul->b, matmul->c, matmul->c, algo,
                       &result))
        return false;
    *workspace_bytes = result.workspaceSize;
    return true;
}

static bool prepare(pretune_op *op, struct error *error)
{
    bool use_tf32 = choice_knob(&op->choice, LT_TF32_KNOB, 0);

    if (op->choice.state_bytes != sizeof(cublasLtMatmulAlgo_t))
        return fail(error, STATUS_INVALID, "the candidate holds no cuBLASLt algo");
    return lt_describe(op->gpu, &op->graph, use_tf32, op->state, error) &&
           lt_check(op->gpu, op->state, (const cublasLtMatmulAlgo_t *)op->choice.state,
                    &op->workspace_bytes, error);
}

static bool launch(pretune_op *op, const struct operands *operands, struct error *error)
{
    const struct lt_matmul *matmul = op->state;
    void *const *buffers = operands->buffers;
    struct scaling plain = {op_scale_one(lt_scale_dtype(&op->graph)), op_scale_zero(),
                            .c = buffers[MATMUL_C]};
    struct scaling scaling = operands->scaling.c ? operands->scaling : plain;

    if (graph_has_operation(&op->graph, OP_ADD) &&
        !set_bias(op->gpu, matmul, (uintptr_t)buffers[MATMUL_BIAS], error))
        return false;
    if (matmul_takes_scales(&op->graph) && !set_scales(op->gpu, matmul, &scaling, error))
        return false;
    return CUBLASLT_CALL(
        &op->gpu->vendor, error, cublasLtMatmul, op->gpu->cublaslt, matmul->operation,
        scaling.alpha, buffers[MATMUL_A], matmul->a, buffers[MATMUL_B], matmul->b, scaling.beta,
        scaling.c, matmul->c, buffers[MATMUL_C], matmul->c,
        (const cublasLtMatmulAlgo_t *)op->choice.state,
        op->workspace_bytes ? operands->workspace : NULL, op->workspace_bytes, operands->stream);
}

static void release(pretune_op *op)
{
    lt_free(op->gpu, op->state);
}

const struct backend cublaslt_backend = {
    .family = &cublaslt_family,
    .takes_scaling = true,
    .state_bytes = sizeof(struct lt_matmul),
    .prepare = prepare,
    .launch = launch,
    .release = release,
};
