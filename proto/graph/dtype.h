/* This is the constant table of the element types that tensors can have, with their names and
 * sizes. A set of types is a mask of DTYPE_BIT()s. */
#pragma once

#include <assert.h>

enum dtype {
    DTYPE_F16,
    DTYPE_BF16,
    DTYPE_F32,
    DTYPE_F64,
    DTYPE_E4M3,
    DTYPE_E5M2,
    DTYPE_I8,
    DTYPE_U8,
    DTYPE_I16,
    DTYPE_I32,
    DTYPE_I64,
    DTYPE_C64, /* the complex types are only ever moved, as bits */
    DTYPE_C128,
    DTYPE_COUNT
};

static_assert(DTYPE_COUNT < 32, "DTYPES_ALL needs one more bit than there are types");
#define DTYPE_BIT(dtype) (1U << (dtype))
#define DTYPES_ALL (DTYPE_BIT(DTYPE_COUNT) - 1)
#define DTYPES_HALF (DTYPE_BIT(DTYPE_F16) | DTYPE_BIT(DTYPE_BF16))
#define DTYPES_UP_TO_F32 (DTYPES_HALF | DTYPE_BIT(DTYPE_F32))
#define DTYPES_FLOAT (DTYPES_UP_TO_F32 | DTYPE_BIT(DTYPE_F64))
#define DTYPES_FP8 (DTYPE_BIT(DTYPE_E4M3) | DTYPE_BIT(DTYPE_E5M2))

struct dtype_info {
    const char *name;
    const char *aliases[3];
    int bytes;
    int mantissa_bits; /* without the implicit bit; 0 for integers and complex types */
};

extern const struct dtype_info dtypes[DTYPE_COUNT];
