#include "client/gpu/families/transpose/copy_planes.h"

#include <sys/param.h>

#include "proto/types/transpose.h"

#define MAX_CHANNELS 4

bool copy_planes(const struct graph *graph, struct planes *planes, struct error *error)
{
    struct copy_shape shape = copy_shape_of_transpose(graph, PIECE_BYTES);
    int outer = shape.rank - 2;

    if (shape.rank < 2 || shape.rank > 3 || copy_shape_source_row(&shape) != outer ||
        shape.element_bytes == PIECE_BYTES ||
        MIN(shape.dims[outer], shape.dims[outer + 1]) > MAX_CHANNELS)
        return fail(error, STATUS_UNSUPPORTED,
                    "it only swaps planes and pixels, of 2 to %d channels of at most 8 bytes",
                    MAX_CHANNELS);

    int64_t channels = MIN(shape.dims[outer], shape.dims[outer + 1]);
    int64_t plane_bytes = MAX(shape.dims[outer], shape.dims[outer + 1]) * shape.element_bytes;
    int64_t threads = (outer ? shape.dims[0] : 1) * plane_bytes / PIECE_BYTES;
    int64_t alignment_bytes = MIN(graph->tensors[TRANSPOSE_X].alignment_bytes,
                                  graph->tensors[TRANSPOSE_Y].alignment_bytes);

    if (plane_bytes % PIECE_BYTES || alignment_bytes < PIECE_BYTES)
        return fail(error, STATUS_UNSUPPORTED, "every plane must start on a multiple of %d bytes",
                    PIECE_BYTES);
    if (threads > INT32_MAX)
        return fail(error, STATUS_UNSUPPORTED, "a channel must have less than 32 GiB");
    *planes = (struct planes){
        .is_split = shape.dims[outer] == channels,
        .channels = (int)channels,
        .element_bytes = shape.element_bytes,
        .arguments = {.threads = (uint32_t)threads,
                      .plane_pieces = (uint32_t)(plane_bytes / PIECE_BYTES)},
    };
    return true;
}
