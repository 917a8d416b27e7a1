#include "client/gpu/families/transpose/copy_shape.h"

#include <sys/param.h>

#include "proto/types/transpose.h"

static void append(struct copy_shape *shape, int64_t size, int64_t from_stride, int64_t to_stride)
{
    int last = shape->rank - 1;

    if (last >= 0 && shape->from_strides[last] == size * from_stride &&
        shape->to_strides[last] == size * to_stride)
        size *= shape->dims[last];
    else
        last = shape->rank++;
    shape->dims[last] = size;
    shape->from_strides[last] = from_stride;
    shape->to_strides[last] = to_stride;
}

/* Doubles the element, if pairs of them move together and stay aligned. */
static bool widen(struct copy_shape *shape)
{
    int last = shape->rank - 1;

    if (shape->from_strides[last] != 1 || shape->to_strides[last] != 1 || shape->dims[last] % 2)
        return false;
    for (int d = 0; d < last; d++)
        if (shape->from_strides[d] % 2 || shape->to_strides[d] % 2)
            return false;
    for (int d = 0; d < last; d++) {
        shape->from_strides[d] /= 2;
        shape->to_strides[d] /= 2;
    }
    shape->element_bytes *= 2;
    shape->dims[last] /= 2;
    if (shape->dims[last] == 1 && last > 0)
        shape->rank--;
    return true;
}

struct copy_shape copy_shape_between(const struct tensor *from, const struct tensor *to,
                                     int widest_bytes)
{
    struct copy_shape shape = {.element_bytes = dtypes[to->dtype].bytes};
    int64_t widest = MIN(widest_bytes, MIN(from->alignment_bytes, to->alignment_bytes));
    bool taken[MAX_RANK] = {false};

    for (;;) {
        int outermost = -1;
        for (int d = 0; d < to->rank; d++)
            if (!taken[d] && to->dims[d] > 1 &&
                (outermost < 0 || to->strides[d] > to->strides[outermost]))
                outermost = d;
        if (outermost < 0)
            break;
        taken[outermost] = true;
        append(&shape, to->dims[outermost], from->strides[outermost], to->strides[outermost]);
    }
    if (shape.rank == 0)
        append(&shape, 1, 1, 1);
    while (shape.element_bytes < widest && widen(&shape))
        continue;
    return shape;
}

struct copy_shape copy_shape_of_transpose(const struct graph *graph, int widest_bytes)
{
    struct tensor source = transpose_source(graph);

    return copy_shape_between(&source, &graph->tensors[TRANSPOSE_Y], widest_bytes);
}

int copy_shape_source_row(const struct copy_shape *shape)
{
    for (int d = 0; d < shape->rank - 1; d++)
        if (shape->from_strides[d] == 1)
            return d;
    return -1;
}
