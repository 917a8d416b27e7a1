#include "proto/cudnn/cudnn_ports.h"

#define PORT(name) CUDNN_ATTR_OPERATION_##name
#define TYPE(name) CUDNN_BACKEND_OPERATION_##name##_DESCRIPTOR

/* clang-format off */
#define CONV(operation, prefix, first, second, output) { \
    TYPE(CONVOLUTION_##operation), \
    {PORT(CONVOLUTION_##prefix##_##first), PORT(CONVOLUTION_##prefix##_##second)}, \
    {PORT(CONVOLUTION_##prefix##_##output)}, \
    .settings = PORT(CONVOLUTION_##prefix##_CONV_DESC), \
    .factors = {PORT(CONVOLUTION_##prefix##_ALPHA), PORT(CONVOLUTION_##prefix##_BETA)}}

#define POINTWISE(name, second, output) { \
    TYPE(POINTWISE), {PORT(POINTWISE_XDESC), second}, {PORT(POINTWISE_##output)}, \
    .settings = PORT(POINTWISE_PW_DESCRIPTOR), \
    .factors = {PORT(POINTWISE_ALPHA1), PORT(POINTWISE_ALPHA2)}, .mode = CUDNN_POINTWISE_##name}
#define UNARY(name) POINTWISE(name, 0, YDESC)
#define BINARY(name) POINTWISE(name, PORT(POINTWISE_BDESC), YDESC)

#define FINALIZE(name) PORT(BN_FINALIZE_##name##_DESC)
#define WEIGHTS(name) PORT(BN_BWD_WEIGHTS_##name)

/* The factors of pooling are deprecated, and frameworks still set them. */
#define POOL_FORWARD_ALPHA 1713
#define POOL_BACKWARD_ALPHA 1723

const struct cudnn_ports cudnn_ports[OP_COUNT] = {
    [OP_CONV_FORWARD] = CONV(FORWARD, FORWARD, X, W, Y),
    [OP_CONV_BACKWARD_DATA] = CONV(BACKWARD_DATA, BWD_DATA, DY, W, DX),
    [OP_CONV_BACKWARD_FILTER] = CONV(BACKWARD_FILTER, BWD_FILTER, X, DY, DW),
    [OP_MATMUL] = {
        TYPE(MATMUL), {PORT(MATMUL_ADESC), PORT(MATMUL_BDESC)}, {PORT(MATMUL_CDESC)},
        .settings = PORT(MATMUL_DESC)},
    [OP_ADD] = BINARY(ADD),
    [OP_SUB] = BINARY(SUB),
    [OP_MUL] = BINARY(MUL),
    [OP_MIN] = BINARY(MIN),
    [OP_MAX] = BINARY(MAX),
    [OP_RELU_BACKWARD] = POINTWISE(RELU_BWD, PORT(POINTWISE_DYDESC), DXDESC),
    [OP_IDENTITY] = UNARY(IDENTITY),
    [OP_RELU] = UNARY(RELU_FWD),
    [OP_GELU] = UNARY(GELU_APPROX_TANH_FWD),
    [OP_GELU_ERF] = UNARY(GELU_FWD),
    [OP_SIGMOID] = UNARY(SIGMOID_FWD),
    [OP_TANH] = UNARY(TANH_FWD),
    [OP_SWISH] = UNARY(SWISH_FWD),
    [OP_BN_FINALIZE] = {
        TYPE(BN_FINALIZE_STATISTICS),
        {FINALIZE(Y_SUM), FINALIZE(Y_SQ_SUM), FINALIZE(SCALE), FINALIZE(BIAS),
         FINALIZE(PREV_RUNNING_MEAN), FINALIZE(PREV_RUNNING_VAR), FINALIZE(EPSILON),
         FINALIZE(EXP_AVERATE_FACTOR), FINALIZE(ACCUM_COUNT)},
        {FINALIZE(UPDATED_RUNNING_MEAN), FINALIZE(UPDATED_RUNNING_VAR), FINALIZE(SAVED_MEAN),
         FINALIZE(SAVED_INV_STD), FINALIZE(EQ_SCALE), FINALIZE(EQ_BIAS)},
        .compute = PORT(BN_FINALIZE_MATH_PREC),
        .constant = {PORT(BN_FINALIZE_STATS_MODE), CUDNN_TYPE_BN_FINALIZE_STATS_MODE,
                     CUDNN_BN_FINALIZE_STATISTICS_TRAINING}},
    [OP_BN_STATS] = {
        TYPE(GEN_STATS), {PORT(GENSTATS_XDESC)}, {PORT(GENSTATS_SUMDESC), PORT(GENSTATS_SQSUMDESC)},
        .compute = PORT(GENSTATS_MATH_PREC),
        .constant = {PORT(GENSTATS_MODE), CUDNN_TYPE_GENSTATS_MODE, CUDNN_GENSTATS_SUM_SQSUM}},
    [OP_BN_BACKWARD] = {
        TYPE(BN_BWD_WEIGHTS),
        {WEIGHTS(X_DESC), WEIGHTS(DY_DESC), WEIGHTS(MEAN_DESC), WEIGHTS(INVSTD_DESC),
         WEIGHTS(BN_SCALE_DESC)},
        {WEIGHTS(DBN_SCALE_DESC), WEIGHTS(DBN_BIAS_DESC), WEIGHTS(EQ_DY_SCALE_DESC),
         WEIGHTS(EQ_X_SCALE_DESC), WEIGHTS(EQ_BIAS)},
        .compute = WEIGHTS(MATH_PREC)},
    [OP_POOL_FORWARD] = {
        TYPE(RESAMPLE_FWD), {PORT(RESAMPLE_FWD_XDESC)},
        {PORT(RESAMPLE_FWD_YDESC), PORT(RESAMPLE_FWD_IDXDESC)},
        .optional = PORT(RESAMPLE_FWD_IDXDESC), .settings = PORT(RESAMPLE_FWD_DESC),
        .factors = {POOL_FORWARD_ALPHA, POOL_FORWARD_ALPHA + 1}},
    [OP_POOL_BACKWARD] = {
        TYPE(RESAMPLE_BWD), {PORT(RESAMPLE_BWD_DYDESC), PORT(RESAMPLE_BWD_IDXDESC)},
        {PORT(RESAMPLE_BWD_DXDESC)},
        .optional = PORT(RESAMPLE_BWD_IDXDESC), .settings = PORT(RESAMPLE_BWD_DESC),
        .factors = {POOL_BACKWARD_ALPHA, POOL_BACKWARD_ALPHA + 1}},
};
/* clang-format on */

const cudnnResampleMode_t cudnn_pool_modes[] = {
    [POOL_MAX] = CUDNN_RESAMPLE_MAXPOOL,
    [POOL_AVERAGE] = CUDNN_RESAMPLE_AVGPOOL_INCLUDE_PADDING,
    [POOL_AVERAGE_UNPADDED] = CUDNN_RESAMPLE_AVGPOOL_EXCLUDE_PADDING,
};

cudnnDataType_t cudnn_dtype(enum dtype dtype)
{
    static const cudnnDataType_t types[DTYPE_COUNT] = {
        [DTYPE_F16] = CUDNN_DATA_HALF,      [DTYPE_BF16] = CUDNN_DATA_BFLOAT16,
        [DTYPE_F32] = CUDNN_DATA_FLOAT,     [DTYPE_F64] = CUDNN_DATA_DOUBLE,
        [DTYPE_E4M3] = CUDNN_DATA_FP8_E4M3, [DTYPE_E5M2] = CUDNN_DATA_FP8_E5M2,
        [DTYPE_I8] = CUDNN_DATA_INT8,       [DTYPE_U8] = CUDNN_DATA_UINT8,
        [DTYPE_I32] = CUDNN_DATA_INT32,     [DTYPE_I64] = CUDNN_DATA_INT64,
    };

    return types[dtype];
}

bool cudnn_read_dtype(int64_t cudnn_type, unsigned allowed, enum dtype *dtype)
{
    for (int each = 0; each < DTYPE_COUNT; each++) {
        if ((allowed & DTYPE_BIT(each)) && cudnn_dtype((enum dtype)each) == cudnn_type) {
            *dtype = (enum dtype)each;
            return true;
        }
    }
    return false;
}
