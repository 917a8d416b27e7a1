/* This backend runs problems with an empty tensor, which the libraries refuse. It does nothing
 * if the output is empty, and otherwise fills it with zeros. */
#include "client/gpu/runtime/op.h"

static bool supports_any(const struct problem *problem)
{
    (void)problem;
    return true;
}

static const struct family empty_family = {EMPTY_FAMILY,    1,     PRETUNE__LIBRARY__BUILTIN,
                                           LIBRARY_KERNELS, false, supports_any};

static bool prepare(pretune_op *op, struct error *error)
{
    return graph_has_empty_tensor(&op->graph) ||
           fail(error, STATUS_INVALID, "the problem has no empty tensor");
}

static bool launch(pretune_op *op, const struct operands *operands, struct error *error)
{
    void *output = operands->buffers[graph_output_index(&op->graph)];
    size_t bytes = (size_t)tensor_span_bytes(graph_output(&op->graph));

    return bytes == 0 || CUDA_CALL(&op->gpu->vendor, error, cuMemsetD8Async, (CUdeviceptr)output, 0,
                                   bytes, operands->stream);
}

const struct backend empty_backend = {
    .family = &empty_family,
    .prepare = prepare,
    .launch = launch,
};
