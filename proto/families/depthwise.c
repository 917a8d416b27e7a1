#include "proto/families/depthwise.h"

#include <sys/param.h>

#include "proto/families/family_table.h"
#include "proto/types/conv.h"

#define MAX_SQUARE_TAPS 7
#define MAX_ROW_TAPS 32
/* So that the kernels' 32-bit positions cannot overflow. */
#define MAX_SIZE (INT64_C(1) << 28)
#define MAX_CHANNELS (INT64_C(1) << 24)

static bool has_plain_channels(const struct graph *graph)
{
    const struct tensor *x = &graph->tensors[CONV_X];
    const struct tensor *w = &graph->tensors[CONV_W];
    const struct tensor *y = &graph->tensors[CONV_Y];

    return (x->dtype == DTYPE_F16 || x->dtype == DTYPE_BF16 || x->dtype == DTYPE_F32) &&
           w->dtype == x->dtype && y->dtype == x->dtype && x->dims[1] > 1 &&
           x->dims[1] <= MAX_CHANNELS && w->dims[0] == x->dims[1] && w->dims[1] == 1 &&
           x->strides[1] == 1 && y->strides[1] == 1 &&
           (tensor_is_packed(w, false) || tensor_is_packed(w, true));
}

/* Sets `stride` unless the axis has only one output, where none matters. */
static bool read_axis(const struct graph *graph, int spatial, struct depthwise_axis *axis,
                      int64_t *stride)
{
    const struct conv_attributes *conv = &graph->operations[0].conv;
    const struct tensor *tensors = graph->tensors;
    int d = 2 + spatial;
    bool fits = true;

    *axis = (struct depthwise_axis){tensors[CONV_X].dims[d], tensors[CONV_Y].dims[d],
                                    tensors[CONV_W].dims[d], .pad = conv->pad[spatial]};
    for (int i = CONV_X; i <= CONV_Y; i++)
        axis->strides[i] = tensors[i].dims[d] > 1 ? tensors[i].strides[d] : 0;
    if (axis->y_size > 1) {
        fits = *stride == 0 || *stride == conv->stride[spatial];
        *stride = conv->stride[spatial];
    }
    return fits && (axis->taps == 1 || conv->dilation[spatial] == 1) && axis->x_size <= MAX_SIZE;
}

bool depthwise_of(const struct graph *graph, struct depthwise *shape)
{
    int spatial = graph->tensors[CONV_X].rank - 2;
    struct depthwise_axis axes[2] = {{1, 1, 1, .pad = 0}};
    int64_t stride = 0;

    if (spatial > 2 || !has_plain_channels(graph) || graph_has_empty_tensor(graph))
        return false;
    for (int i = 0; i < spatial; i++)
        if (!read_axis(graph, i, &axes[2 - spatial + i], &stride))
            return false;
    bool is_upright = axes[1].taps == 1 && (axes[0].taps > 1 || axes[1].x_size == 1);
    *shape = (struct depthwise){axes[is_upright], axes[!is_upright], MAX(stride, 1)};
    return stride <= 2 && shape->rows.taps <= MAX_SQUARE_TAPS &&
           shape->columns.taps <= (shape->rows.taps == 1 ? MAX_ROW_TAPS : MAX_SQUARE_TAPS) &&
           MAX(shape->columns.strides[CONV_X], shape->columns.strides[CONV_Y]) <= MAX_SIZE;
}

/* A dynamic problem is about cuDNN's kernel caches, and its candidates must serve other sizes. */
bool supports_depthwise(const struct problem *problem)
{
    struct depthwise shape;

    return problem->type->class == CLASS_GRAPH && problem->type->syntax == &conv_syntax &&
           !problem->graph.dynamic && depthwise_of(&problem->graph, &shape);
}
