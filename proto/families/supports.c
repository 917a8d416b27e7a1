/* These are the `supports` functions of the families that take whole types of problems. */
#include "proto/families/family_table.h"
#include "proto/types/fused.h"

bool supports_matmul(const struct problem *problem)
{
    return problem->type->class == CLASS_MATMUL;
}

/* cuBLAS's plain calls have no epilogue. */
bool supports_gemm(const struct problem *problem)
{
    return supports_matmul(problem) && problem->graph.operation_count == 1 &&
           (DTYPE_BIT(problem->graph.tensors[0].dtype) & DTYPES_FLOAT);
}

bool supports_cudnn_graph(const struct problem *problem)
{
    return problem->type->class & (CLASS_GRAPH | CLASS_CAPTURED | CLASS_MATMUL);
}

bool supports_legacy_conv(const struct problem *problem)
{
    return problem->type->class == CLASS_LEGACY_CONV;
}

bool supports_transpose(const struct problem *problem)
{
    return problem->type->class == CLASS_TRANSPOSE;
}

bool supports_batchnorm(const struct problem *problem)
{
    return problem->type->syntax == &batchnorm_inference_syntax;
}

bool supports_sparse(const struct problem *problem)
{
    return problem->type->class == CLASS_SPARSE;
}
