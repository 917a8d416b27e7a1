#include "client/gpu/families/transpose/copy_cut.h"

#include <math.h>
#include <sys/param.h>

#include "proto/types/transpose.h"

static struct side side_of(const struct copy_shape *shape, const int64_t *strides,
                           const struct tensor *tensor)
{
    struct side side = {.alignment_bytes = tensor->alignment_bytes};

    for (int d = 0; d < shape->rank; d++) {
        int inside = 0;
        for (int other = 0; other < shape->rank; other++)
            inside += strides[other] < strides[d];
        side.order[inside] = d;
        side.strides[d] = strides[d] * shape->element_bytes;
    }
    return side;
}

struct cut cut_of_transpose(const struct graph *graph)
{
    struct cut cut = {.shape = copy_shape_of_transpose(graph, COPY_WIDEST_BYTES)};

    cut.source = side_of(&cut.shape, cut.shape.from_strides, &graph->tensors[TRANSPOSE_X]);
    cut.target = side_of(&cut.shape, cut.shape.to_strides, &graph->tensors[TRANSPOSE_Y]);
    return cut;
}

int cut_row_end(const struct cut *cut, const struct side *side)
{
    int i = 0;

    while (i < cut->shape.rank - 1 &&
           cut->extents[side->order[i]] == cut->shape.dims[side->order[i]])
        i++;
    return side->order[i];
}

int64_t cut_row_bytes(const struct cut *cut, const struct side *side)
{
    int d = cut_row_end(cut, side);

    return cut->extents[d] * side->strides[d];
}

int64_t cut_tile_bytes(const struct cut *cut)
{
    int64_t bytes = cut->shape.element_bytes;

    for (int d = 0; d < cut->shape.rank; d++)
        bytes *= cut->extents[d];
    return bytes;
}

static bool lengthen_row(struct cut *cut, const struct side *side, int64_t most_bytes)
{
    int d = cut_row_end(cut, side);
    int64_t longer = MIN(2 * cut->extents[d], cut->shape.dims[d]);

    if (longer == cut->extents[d] || cut_tile_bytes(cut) / cut->extents[d] * longer > most_bytes)
        return false;
    cut->extents[d] = longer;
    return true;
}

void cut_grow(struct cut *cut, int64_t most_bytes, int aspect)
{
    for (int d = 0; d < cut->shape.rank; d++)
        cut->extents[d] = 1;
    for (;;) {
        bool source_is_short = (double)cut_row_bytes(cut, &cut->source) <
                               ldexp((double)cut_row_bytes(cut, &cut->target), aspect);
        if (!lengthen_row(cut, source_is_short ? &cut->source : &cut->target, most_bytes) &&
            !lengthen_row(cut, source_is_short ? &cut->target : &cut->source, most_bytes))
            return;
    }
}
