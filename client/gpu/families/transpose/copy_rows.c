#include "client/gpu/families/transpose/copy_rows.h"

#include <sys/param.h>

#include "client/gpu/families/transpose/copy_shape.h"
#include "proto/types/transpose.h"

static void set_terms(const struct copy_shape *shape, struct rows_arguments *a)
{
    uint64_t rows = 1;
    int64_t expected = 0;

    for (int d = shape->rank - 2; d >= 0; d--) {
        int64_t stride = shape->from_strides[d] * shape->element_bytes;
        a->terms[a->term_count++] = (struct rows_term){stride - expected, UINT64_MAX / rows + 1};
        expected = stride * shape->dims[d];
        rows *= (uint64_t)shape->dims[d];
    }
}

bool copy_rows(const struct graph *graph, struct rows_arguments *arguments, struct error *error)
{
    struct copy_shape shape = copy_shape_of_transpose(graph, COPY_WIDEST_BYTES);
    uint64_t row_bytes = (uint64_t)shape.dims[shape.rank - 1] * (uint64_t)shape.element_bytes;
    uint64_t bytes = (uint64_t)tensor_span_bytes(&graph->tensors[TRANSPOSE_Y]);

    if (shape.from_strides[shape.rank - 1] != 1 || row_bytes < CHUNK_BYTES)
        return fail(error, STATUS_UNSUPPORTED,
                    "both tensors must have the same innermost dimension, of %d bytes or more",
                    CHUNK_BYTES);
    if (bytes < ROWS_LEAST_BYTES)
        return fail(error, STATUS_UNSUPPORTED, "the tensor must have %d bytes or more",
                    ROWS_LEAST_BYTES);
    /* Past these limits, multiplying by a reciprocal no longer divides exactly. */
    if (bytes / row_bytes >= UINT32_MAX || bytes > UINT64_MAX / row_bytes)
        return fail(error, STATUS_UNSUPPORTED, "the rows are too many or too long");
    *arguments = (struct rows_arguments){
        .tensor_bytes = bytes,
        .row_bytes = row_bytes,
        .row_reciprocal = UINT64_MAX / row_bytes + 1,
    };
    set_terms(&shape, arguments);
    return true;
}

/* The first block starts at the line that holds the target's first byte. */
int64_t copy_rows_blocks(const struct rows_arguments *arguments)
{
    return howmany((int64_t)arguments->tensor_bytes + SHARED_LINE_BYTES - 1,
                   (int64_t)KERNEL_THREADS * ROWS_UNROLL * CHUNK_BYTES);
}
