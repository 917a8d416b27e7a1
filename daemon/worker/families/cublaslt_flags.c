#include "daemon/worker/families/cublaslt_flags.h"

#include <cublasLt.h>
#include <sys/param.h>

#include "proto/types/matmul.h"

#define TF32_MANTISSA_BITS 10

struct flagged_type {
    uint64_t flag;
    int mantissa_bits;
    const char *name;
};

/* Each list has the most precise type first, and ends with a flag of 0. */
static const struct flagged_type inputs[] = {
    {CUBLASLT_NUMERICAL_IMPL_FLAGS_INPUT_64F, 52, "f64"},
    {CUBLASLT_NUMERICAL_IMPL_FLAGS_INPUT_32F, 23, "f32"},
    {CUBLASLT_NUMERICAL_IMPL_FLAGS_INPUT_TF32, TF32_MANTISSA_BITS, "TF32"},
    {CUBLASLT_NUMERICAL_IMPL_FLAGS_INPUT_16F, 10, "f16"},
    {CUBLASLT_NUMERICAL_IMPL_FLAGS_INPUT_16BF, 7, "bf16"},
    {CUBLASLT_NUMERICAL_IMPL_FLAGS_INPUT_8F_E4M3, 3, "e4m3"},
    {CUBLASLT_NUMERICAL_IMPL_FLAGS_INPUT_8F_E5M2, 2, "e5m2"},
    {0},
};
static const struct flagged_type accumulators[] = {
    {CUBLASLT_NUMERICAL_IMPL_FLAGS_ACCUMULATOR_64F, 52, "f64"},
    {CUBLASLT_NUMERICAL_IMPL_FLAGS_ACCUMULATOR_32F, 23, "f32"},
    {CUBLASLT_NUMERICAL_IMPL_FLAGS_ACCUMULATOR_16F, 10, "f16"},
    {0},
};

static bool check_type(const struct flagged_type *type, uint64_t flags, int needed_bits,
                       const char *what, struct error *error)
{
    while (type->flag && !(flags & type->flag))
        type++;
    return !type->flag || type->mantissa_bits >= needed_bits ||
           fail(error, STATUS_UNSUPPORTED,
                "it %s in %s, which is less precise than the problem asks", what, type->name);
}

bool lt_flags_check(const struct graph *product, bool tf32, uint64_t flags, struct error *error)
{
    int input_bits = MIN(dtypes[product->tensors[MATMUL_A].dtype].mantissa_bits,
                         dtypes[product->tensors[MATMUL_B].dtype].mantissa_bits);
    int accumulator_bits = dtypes[product->operations[0].compute].mantissa_bits;

    return check_type(inputs, flags, tf32 ? TF32_MANTISSA_BITS : input_bits, "multiplies", error) &&
           check_type(accumulators, flags, accumulator_bits, "adds up", error);
}
