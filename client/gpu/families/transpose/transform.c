/* These are the backends of the families "cudnn_transform" and "cublaslt_transform", which
 * transpose with cudnnTransformTensor() and cublasLtMatrixTransform(). Neither has algos or
 * knobs. */
#include "client/gpu/families/cublaslt/cublaslt.h"
#include "client/gpu/families/cudnn/legacy_conv.h"
#include "client/gpu/families/transpose/copy_shape.h"
#include "proto/types/transpose.h"

#define CUDNN_MIN_RANK 4

struct transform {
    enum dtype scale;
    cudnnTensorDescriptor_t from;
    cudnnTensorDescriptor_t to;
    cublasLtMatrixTransformDesc_t operation;
    cublasLtMatrixLayout_t from_matrix;
    cublasLtMatrixLayout_t to_matrix;
};

/* The type that the libraries are told. Every one-byte type can travel as int8. */
static bool carrier_dtype(const pretune_op *op, enum dtype *dtype, struct error *error)
{
    *dtype = op->graph.tensors[TRANSPOSE_X].dtype;
    if (dtypes[*dtype].bytes == 1)
        *dtype = DTYPE_I8;
    if (*dtype == DTYPE_I16 || (dtypes[*dtype].bytes >= 8 && *dtype != DTYPE_F64))
        return fail(error, STATUS_UNSUPPORTED, "the libraries do not transform %s",
                    dtypes[*dtype].name);
    return true;
}

static struct tensor shape_as_tensor(const struct copy_shape *shape, const int64_t *strides,
                                     const struct tensor *whole, enum dtype dtype)
{
    int added = shape->rank < CUDNN_MIN_RANK ? CUDNN_MIN_RANK - shape->rank : 0;
    struct tensor tensor = {.dtype = dtype, .rank = shape->rank + added};

    for (int d = 0; d < tensor.rank; d++) {
        tensor.dims[d] = d < added ? 1 : shape->dims[d - added];
        tensor.strides[d] = d < added ? tensor_elements(whole) : strides[d - added];
    }
    return tensor;
}

static bool prepare_cudnn(pretune_op *op, struct error *error)
{
    struct transform *transform = op->state;
    struct copy_shape shape = copy_shape_of_transpose(&op->graph, 1);
    const struct tensor *x = &op->graph.tensors[TRANSPOSE_X];
    enum dtype dtype;

    if (!carrier_dtype(op, &dtype, error))
        return false;
    struct tensor from = shape_as_tensor(&shape, shape.from_strides, x, dtype);
    struct tensor to = shape_as_tensor(&shape, shape.to_strides, x, dtype);
    transform->scale = dtype == DTYPE_F64 ? DTYPE_F64 : DTYPE_F32;
    return legacy_describe_tensor(op->gpu, &from, &transform->from, error) &&
           legacy_describe_tensor(op->gpu, &to, &transform->to, error);
}

static bool launch_cudnn(pretune_op *op, const struct operands *operands, struct error *error)
{
    const struct transform *transform = op->state;

    return CUDNN_CALL(&op->gpu->vendor, error, cudnnTransformTensor, op->gpu->cudnn,
                      op_scale_one(transform->scale), transform->from,
                      operands->buffers[TRANSPOSE_X], op_scale_zero(), transform->to,
                      operands->buffers[TRANSPOSE_Y]);
}

static bool prepare_cublaslt(pretune_op *op, struct error *error)
{
    const struct vendor *vendor = &op->gpu->vendor;
    struct transform *transform = op->state;
    struct copy_shape shape = copy_shape_of_transpose(&op->graph, 1);
    int32_t transposed = CUBLAS_OP_T;
    enum dtype dtype;

    if (shape.rank < 2 || shape.rank > 3 || copy_shape_source_row(&shape) != shape.rank - 2)
        return fail(error, STATUS_UNSUPPORTED, "cuBLASLt transposes only batches of matrices");
    if (!carrier_dtype(op, &dtype, error))
        return false;
    int64_t in = shape.dims[shape.rank - 2];
    int64_t out = shape.dims[shape.rank - 1];
    int64_t batch = shape.rank == 3 ? shape.dims[0] : 1;
    transform->scale = dtype == DTYPE_F64 || dtype == DTYPE_I32 ? dtype : DTYPE_F32;
    return lt_describe_matrix(op->gpu, dtype, (struct blas_matrix){in, out, in, batch, in * out},
                              &transform->from_matrix, error) &&
           lt_describe_matrix(op->gpu, dtype, (struct blas_matrix){out, in, out, batch, in * out},
                              &transform->to_matrix, error) &&
           CUBLASLT_CALL(vendor, error, cublasLtMatrixTransformDescCreate, &transform->operation,
                         lt_dtype(transform->scale)) &&
           CUBLASLT_CALL(vendor, error, cublasLtMatrixTransformDescSetAttribute,
                         transform->operation, CUBLASLT_MATRIX_TRANSFORM_DESC_TRANSA, &transposed,
                         sizeof transposed);
}

static bool launch_cublaslt(pretune_op *op, const struct operands *operands, struct error *error)
{
    const struct transform *transform = op->state;

    return CUBLASLT_CALL(&op->gpu->vendor, error, cublasLtMatrixTransform, op->gpu->cublaslt,
                         transform->operation, op_scale_one(transform->scale),
                         operands->buffers[TRANSPOSE_X], transform->from_matrix, op_scale_zero(),
                         NULL, NULL, operands->buffers[TRANSPOSE_Y], transform->to_matrix,
                         operands->stream);
}

static void release(pretune_op *op)
{
    const struct vendor *vendor = &op->gpu->vendor;
    const struct transform *transform = op->state;

    if (transform->from)
        vendor->cudnnDestroyTensorDescriptor(transform->from);
    if (transform->to)
        vendor->cudnnDestroyTensorDescriptor(transform->to);
    if (transform->operation)
        vendor->cublasLtMatrixTransformDescDestroy(transform->operation);
    if (transform->from_matrix)
        vendor->cublasLtMatrixLayoutDestroy(transform->from_matrix);
    if (transform->to_matrix)
        vendor->cublasLtMatrixLayoutDestroy(transform->to_matrix);
}

const struct backend cudnn_transform_backend = {
    .family = &cudnn_transform_family,
    .state_bytes = sizeof(struct transform),
    .prepare = prepare_cudnn,
    .launch = launch_cudnn,
    .release = release,
};

const struct backend cublaslt_transform_backend = {
    .family = &cublaslt_transform_family,
    .state_bytes = sizeof(struct transform),
    .prepare = prepare_cublaslt,
    .launch = launch_cublaslt,
    .release = release,
};
