#include "daemon/worker/reference/views.h"

#include <math.h>
#include <sys/param.h>

#include "proto/types/attention.h"
#include "proto/types/conv.h"
#include "proto/types/graph_builder.h"
#include "proto/types/pool.h"
#include "proto/types/sparse.h"

struct number_format number_format_of(enum dtype dtype)
{
    struct number_format format = {MIN(dtypes[dtype].bytes, (int)sizeof(uint64_t)),
                                   dtypes[dtype].mantissa_bits, .rebias = 1};

    if (format.mantissa_bits == 0)
        return format;
    int exponent_bits = 8 * format.bytes - 1 - format.mantissa_bits;
    format.exponent_mask = ((UINT64_C(1) << exponent_bits) - 1) << format.mantissa_bits;
    /* e4m3 has no infinity, and only one NaN. */
    format.nonfinite_mask = dtype == DTYPE_E4M3 ? 0x7f : format.exponent_mask;
    format.rebias = ldexp(1, 1024 - (1 << (exponent_bits - 1)));
    return format;
}

struct view view_of(const struct tensor *tensor, void *data)
{
    struct view view = {data, number_format_of(tensor->dtype), .rank = tensor->rank};

    memcpy(view.dims, tensor->dims, sizeof view.dims);
    memcpy(view.strides, tensor->strides, sizeof view.strides);
    return view;
}

struct view view_of_span(const struct tensor *tensor, void *data)
{
    struct number_format format = number_format_of(tensor->dtype);

    return (struct view){data, format, 1, {tensor_span_bytes(tensor) / format.bytes}, {1}};
}

struct view view_broadcast(struct view view, const struct tensor *shape)
{
    for (int d = 0; d < view.rank; d++) {
        if (view.dims[d] == 1)
            view.strides[d] = 0;
        view.dims[d] = shape->dims[d];
    }
    return view;
}

/* Gives the view three spatial dimensions, by inserting ones of size 1 after the channels. */
static struct view lift(struct view given)
{
    struct view view = given;
    int added = CONV_RANK - given.rank;

    view.rank = CONV_RANK;
    for (int d = 2; d < CONV_RANK; d++) {
        view.dims[d] = d - added < 2 ? 1 : given.dims[d - added];
        view.strides[d] = d - added < 2 ? 0 : given.strides[d - added];
    }
    return view;
}

static void set_windows(struct reference *reference, const struct conv_attributes *conv,
                        struct view x, struct view w, struct view y)
{
    int added = CONV_RANK - x.rank;

    reference->x = lift(x);
    reference->w = lift(w);
    reference->y = lift(y);
    reference->flip = conv->flip;
    for (int d = 0; d < MAX_SPATIAL; d++) {
        reference->pad[d] = d < added ? 0 : conv->pad[d - added];
        reference->stride[d] = d < added ? 1 : conv->stride[d - added];
        reference->dilation[d] = d < added ? 1 : conv->dilation[d - added];
    }
}

static void set_conv(struct reference *r, const struct operation *conv, const struct view *views)
{
    static const enum reference_kind kinds[] = {
        [OP_CONV_FORWARD] = REFERENCE_FORWARD,
        [OP_CONV_BACKWARD_DATA] = REFERENCE_BACKWARD_DATA,
        [OP_CONV_BACKWARD_FILTER] = REFERENCE_BACKWARD_FILTER,
    };
    int roles[3];

    conv_roles(conv, roles);
    set_windows(r, &conv->conv, views[roles[CONV_X]], views[roles[CONV_W]], views[roles[CONV_Y]]);
    r->kind = kinds[conv->kind];
    r->group_outputs = r->w.dims[0] / (r->x.dims[1] / r->w.dims[1]);
}

static void set_pool(struct reference *r, const struct graph *graph, const struct operation *pool,
                     int port, const struct view *views)
{
    struct view x = views[pool_input(graph, pool) - graph->tensors];
    struct view window = {.rank = x.rank};

    memcpy(&window.dims[2], pool->conv.window, sizeof pool->conv.window);
    set_windows(r, &pool->conv, x, window, views[pool_output(graph, pool) - graph->tensors]);
    r->counts_padding = pool->conv.pool == POOL_AVERAGE;
    if (pool_index(pool) != NO_TENSOR)
        r->index = lift(views[pool_index(pool)]);
    r->kind = pool->kind == OP_POOL_BACKWARD ? REFERENCE_POOL_BACKWARD
              : pool->conv.pool != POOL_MAX  ? REFERENCE_POOL_AVERAGE
              : port == 0                    ? REFERENCE_POOL_MAX
                                             : REFERENCE_POOL_INDEX;
}

static void set_sparse(struct reference *r, struct sparse_shape shape, const struct view *views)
{
    r->kind = shape.form == SPARSE_TN ? REFERENCE_SPARSE_SUM : REFERENCE_SPARSE_ROWS;
    r->gather = views[SPARSE_GATHER].data;
    r->scatter = views[SPARSE_SCATTER].data;
    r->rows = shape.typical_rows;
    r->term_count++;
    if (shape.form == SPARSE_NT) {
        r->w.strides[1] = r->w.strides[0];
        r->w.strides[0] = 1;
    }
}

static void set_channels(struct reference *r, const struct operation *operation, int port)
{
    struct view x = lift(r->x);
    struct view none = {0};

    r->kind = REFERENCE_CHANNELS;
    if (operation->kind == OP_BN_STATS) {
        r->x = x;
        r->w = port == 0 ? none : x;
    } else {
        r->x = lift(r->w);
        r->w = port == BACKWARD_X ? x : none;
    }
}

struct reference reference_of(const struct graph *graph, const struct operation *operation,
                              int port, const struct view *views)
{
    struct reference r = {
        .kind = REFERENCE_MATMUL,
        .x = views[operation->inputs[0]],
        .w = views[operation->inputs[1]],
        .y = views[operation->outputs[0]],
        .term_count = graph_term_count(graph, operation),
    };

    if (operation_is_conv(operation->kind)) {
        set_conv(&r, operation, views);
    } else if (operation_is_pooling(operation->kind)) {
        set_pool(&r, graph, operation, port, views);
    } else if (operation->kind == OP_SPARSE_GEMM) {
        set_sparse(&r, sparse_shape_of(graph), views);
    } else if (operation->kind != OP_MATMUL) {
        set_channels(&r, operation, port);
    } else {
        r.x.strides[0] *= r.x.dims[0] > 1;
        r.w.strides[0] *= r.w.dims[0] > 1;
    }
    return r;
}

static struct view view_in_role(const struct graph *graph, enum attention_role role,
                                const struct view *views)
{
    int index = attention_index(graph, role);

    return index < 0 ? (struct view){0} : views[index];
}

struct attention_reference attention_reference_of(const struct graph *graph, int output,
                                                  const struct view *views)
{
    static const enum attention_output outputs[ATTENTION_ROLE_COUNT] = {
        [ATTENTION_O] = OUTPUT_O,   [ATTENTION_STATS] = OUTPUT_STATS,
        [ATTENTION_DQ] = OUTPUT_DQ, [ATTENTION_DK] = OUTPUT_DK,
        [ATTENTION_DV] = OUTPUT_DV, [ATTENTION_DBIAS] = OUTPUT_DBIAS,
    };
    struct tensor scores = graph->tensors[ATTENTION_Q];

    scores.dims[3] = graph->tensors[ATTENTION_K].dims[2];
    return (struct attention_reference){
        .output = outputs[attention_role_of(graph, output)],
        .result = views[output],
        .q = views[ATTENTION_Q],
        .k = views[ATTENTION_K],
        .v = views[ATTENTION_V],
        .o = views[ATTENTION_O],
        .scale = views[ATTENTION_SCALE],
        .stats = view_in_role(graph, ATTENTION_STATS, views),
        .d_o = view_in_role(graph, ATTENTION_DO, views),
        .bias = view_broadcast(view_in_role(graph, ATTENTION_BIAS, views), &scores),
        .causal = graph->operations[0].attention.causal,
    };
}
