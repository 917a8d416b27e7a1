#include "proto/graph/dtype.h"

const struct dtype_info dtypes[DTYPE_COUNT] = {
    [DTYPE_F16] = {"f16", {"fp16", "float16", "half"}, 2, 10},
    [DTYPE_BF16] = {"bf16", {"bfloat16"}, 2, 7},
    [DTYPE_F32] = {"f32", {"fp32", "float32", "float"}, 4, 23},
    [DTYPE_F64] = {"f64", {"fp64", "float64", "double"}, 8, 52},
    [DTYPE_E4M3] = {"e4m3", {"fp8", "f8", "f8e4m3"}, 1, 3},
    [DTYPE_E5M2] = {"e5m2", {"f8e5m2"}, 1, 2},
    [DTYPE_I8] = {"i8", {"int8"}, 1, 0},
    [DTYPE_U8] = {"u8", {"uint8"}, 1, 0},
    [DTYPE_I16] = {"i16", {"int16"}, 2, 0},
    [DTYPE_I32] = {"i32", {"int32"}, 4, 0},
    [DTYPE_I64] = {"i64", {"int64"}, 8, 0},
    [DTYPE_C64] = {"c64", {"complex64"}, 8, 0},
    [DTYPE_C128] = {"c128", {"complex128"}, 16, 0},
};
