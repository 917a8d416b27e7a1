#include "client/formats/frontend_names.h"

#include <cudnn_graph.h>

/* clang-format off */
#define DATA(name) {#name, CUDNN_DATA_##name}
const struct spelling frontend_data_types[] = {
    DATA(FLOAT), DATA(DOUBLE), DATA(HALF), DATA(BFLOAT16), DATA(INT8), DATA(UINT8), DATA(INT32),
    DATA(INT64), DATA(BOOLEAN), DATA(FP8_E4M3), DATA(FP8_E5M2), DATA(FAST_FLOAT_FOR_FP8), {0},
};

#define PLAIN(name) {#name, CUDNN_##name}
const struct spelling frontend_conv_modes[] = {PLAIN(CROSS_CORRELATION), PLAIN(CONVOLUTION), {0}};
const struct spelling frontend_padding_modes[] = {
    PLAIN(ZERO_PAD), PLAIN(NEG_INF_PAD), PLAIN(EDGE_VAL_PAD), {0},
};

#define MODE(name) {#name, CUDNN_POINTWISE_##name}
#define ACTIVATION(name) MODE(name##_FWD), MODE(name##_BWD)
const struct spelling frontend_pointwise_modes[] = {
    MODE(ADD), MODE(ADD_SQUARE), MODE(SUB), MODE(MUL), MODE(DIV), MODE(MOD), MODE(POW), MODE(MIN),
    MODE(MAX), MODE(ABS), MODE(NEG), MODE(CEIL), MODE(FLOOR), MODE(SQRT), MODE(RSQRT),
    MODE(RECIPROCAL), MODE(EXP), MODE(LOG), MODE(ERF), MODE(SIN), MODE(COS), MODE(TAN),
    MODE(IDENTITY), MODE(GEN_INDEX), MODE(BINARY_SELECT), MODE(CMP_EQ), MODE(CMP_NEQ), MODE(CMP_GT),
    MODE(CMP_GE), MODE(CMP_LT), MODE(CMP_LE), MODE(LOGICAL_AND), MODE(LOGICAL_OR),
    MODE(LOGICAL_NOT), ACTIVATION(RELU), ACTIVATION(TANH), ACTIVATION(SIGMOID), ACTIVATION(ELU),
    ACTIVATION(GELU), ACTIVATION(GELU_APPROX_TANH), ACTIVATION(SOFTPLUS), ACTIVATION(SWISH), {0},
};

#define RESAMPLE(name) {#name, CUDNN_RESAMPLE_##name}
const struct spelling frontend_resample_modes[] = {
    RESAMPLE(MAXPOOL), RESAMPLE(AVGPOOL_INCLUDE_PADDING), RESAMPLE(AVGPOOL_EXCLUDE_PADDING),
    RESAMPLE(BILINEAR), RESAMPLE(NEAREST), {0},
};

/* clang-format on */
