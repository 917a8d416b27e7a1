#include "client/gpu/families/depthwise/depthwise_launch.h"

#include <stdio.h>
#include <sys/param.h>

#include "proto/types/conv.h"

#define LEAST_SUMS_PER_BLOCK 8 /* so that a block reads whole sectors */
#define WORKERS_PER_THREAD 8   /* whose partial sums one thread of the second kernel adds */

/* A strip repeats the work of the rows at its edge, so it has at least this many. */
#define LEAST_STRIP_STEPS 4

#define KERNEL_ROW(name, rows, columns, channels, ...) \
    {#name, rows, columns, channels, {__VA_ARGS__}},
static const struct kernel_row {
    const char *name;
    int rows, columns, channels;
    int tiles[DEPTHWISE_PASS_COUNT];
} kernel_rows[] = {DEPTHWISE_KERNELS(KERNEL_ROW)};

static const char *const pass_names[] = {"same", "down", "up", "filter", "filter_down"};

static bool is_read_in_groups(const struct tensor *tensor, int channels)
{
    bool is = tensor->dims[1] % channels == 0 &&
              tensor->alignment_bytes >= (int64_t)channels * dtypes[tensor->dtype].bytes;

    for (int d = 0; d < tensor->rank; d++)
        is &= d == 1 || tensor->dims[d] == 1 || tensor->strides[d] % channels == 0;
    return is;
}

/* The rows with the largest filters have one channel to a thread, so one always fits. */
static const struct kernel_row *find_row(const struct graph *graph, const struct depthwise *shape)
{
    const struct kernel_row *row = kernel_rows;

    while (shape->rows.taps > row->rows || shape->columns.taps > row->columns ||
           !is_read_in_groups(&graph->tensors[CONV_X], row->channels) ||
           !is_read_in_groups(&graph->tensors[CONV_Y], row->channels))
        row++;
    return row;
}

static enum depthwise_pass pass_of(enum operation_kind kind, int64_t stride)
{
    if (kind == OP_CONV_BACKWARD_FILTER)
        return stride == 1 ? DEPTHWISE_FILTER : DEPTHWISE_FILTER_DOWN;
    return stride == 1 ? DEPTHWISE_SAME : kind == OP_CONV_FORWARD ? DEPTHWISE_DOWN : DEPTHWISE_UP;
}

static struct depthwise_images images_of(const struct graph *graph, const struct depthwise *shape,
                                         int tensor)
{
    int64_t bytes = dtypes[graph->tensors[tensor].dtype].bytes;

    return (struct depthwise_images){
        .batch_stride = graph->tensors[tensor].strides[0] * bytes,
        .row_stride = shape->rows.strides[tensor] * bytes,
        .column_stride = (int32_t)(shape->columns.strides[tensor] * bytes),
        .rows = (int32_t)(tensor == CONV_X ? shape->rows.x_size : shape->rows.y_size),
        .columns = (int32_t)(tensor == CONV_X ? shape->columns.x_size : shape->columns.y_size),
    };
}

static void set_taps(struct depthwise_arguments *a, const struct depthwise *shape, bool flips)
{
    int32_t sign = flips ? -1 : 1;

    a->tap_rows = (int32_t)shape->rows.taps;
    a->tap_columns = (int32_t)shape->columns.taps;
    a->tap_row_stride = sign * (int32_t)shape->rows.strides[CONV_W];
    a->tap_column_stride = sign * (int32_t)shape->columns.strides[CONV_W];
    a->first_tap = flips ? a->tap_rows * a->tap_columns - 1 : 0;
}

/* The output of step 0 is the one that the first row of the padding begins. */
static void place_forward(struct depthwise_arguments *a, int64_t row_pad, int64_t column_pad,
                          int depth)
{
    a->from.first_row = (int32_t)-row_pad;
    a->from.first_column = (int32_t)-column_pad;
    a->to.first_row = 1 - depth;
    a->first_step = depth - 1;
    a->end_step = a->first_step + a->to.rows;
}

/* The outputs are counted from the start of their padding, so that a tile's first is an even one.
 */
static void place_up(struct depthwise_arguments *a, const struct depthwise *shape, int columns)
{
    a->to.first_row = (int32_t)-shape->rows.pad;
    a->to.first_column = (int32_t)(-shape->columns.pad % 2);
    a->from.first_column = (int32_t)(shape->columns.pad / 2 - (columns - 1) / 2);
    a->first_step = (int32_t)(shape->rows.pad / 2);
    a->end_step = (int32_t)howmany(shape->rows.pad + a->to.rows, 2);
}

/* The part of x that no output reads is left out, and so are the steps in its padding. */
static void clip_for_filter(struct depthwise_arguments *a, const struct depthwise *shape)
{
    const struct depthwise_axis *rows = &shape->rows;
    const struct depthwise_axis *columns = &shape->columns;
    int64_t used_rows = (rows->y_size - 1) * shape->stride + rows->taps - rows->pad;
    int64_t used_columns = (columns->y_size - 1) * shape->stride + columns->taps - columns->pad;

    a->from.rows = (int32_t)MAX(MIN(rows->x_size, used_rows), 0);
    a->from.columns = (int32_t)MAX(MIN(columns->x_size, used_columns), 0);
    a->first_step = (int32_t)(rows->pad / shape->stride);
    a->end_step = (int32_t)MAX(howmany(rows->pad + a->from.rows, shape->stride), a->first_step + 1);
}

static void place(struct depthwise_arguments *a, const struct graph *graph,
                  const struct depthwise *shape, const struct kernel_row *row)
{
    const struct operation *conv = &graph->operations[0];
    bool goes_back = conv->kind == OP_CONV_BACKWARD_DATA;
    bool is_mirrored = goes_back && shape->stride == 1;
    int depth = (int)howmany(row->rows, shape->stride);

    a->from = images_of(graph, shape, goes_back ? CONV_Y : CONV_X);
    a->to = images_of(graph, shape, goes_back ? CONV_X : CONV_Y);
    set_taps(a, shape, conv->conv.flip != is_mirrored);
    if (is_mirrored)
        place_forward(a, shape->rows.taps - 1 - shape->rows.pad,
                      shape->columns.taps - 1 - shape->columns.pad, depth);
    else if (goes_back)
        place_up(a, shape, row->columns);
    else
        place_forward(a, shape->rows.pad, shape->columns.pad, depth);
    if (conv->kind == OP_CONV_BACKWARD_FILTER)
        clip_for_filter(a, shape);
}

static bool divide(struct depthwise_launch *launch, int64_t batch, const struct choice *choice,
                   struct error *error)
{
    struct depthwise_arguments *a = &launch->arguments;
    int64_t steps = a->end_step - a->first_step;
    int64_t strips = choice_knob(choice, DEPTHWISE_STRIPS_KNOB, 1);
    int64_t each = choice_knob(choice, DEPTHWISE_ITEMS_KNOB, 1);

    if (strips < 1 || strips > steps || each < 1 || each > INT32_MAX)
        return fail(error, STATUS_UNSUPPORTED, "it needs 1 to %d strips, and at least one item",
                    (int)steps);
    a->strip_steps = (int32_t)howmany(steps, strips);
    a->strips = (uint32_t)howmany(steps, a->strip_steps);
    int64_t items = (int64_t)MIN((double)batch * a->strips * a->tiles, UINT32_MAX);
    int64_t workers = howmany(items, each);
    if (items > INT32_MAX || workers * a->lanes > INT32_MAX)
        return fail(error, STATUS_UNSUPPORTED, "it has more threads than one grid holds");
    a->items = (uint32_t)items;
    a->workers = (uint32_t)workers;
    launch->blocks = (uint32_t)howmany(workers * a->lanes, DEPTHWISE_THREADS);
    return true;
}

static void add_second_kernel(struct depthwise_launch *launch)
{
    struct depthwise_arguments *a = &launch->arguments;
    uint64_t sums = (uint64_t)a->channels * (uint64_t)(a->tap_rows * a->tap_columns);

    a->sums_per_block = KERNEL_THREADS;
    while (a->sums_per_block > LEAST_SUMS_PER_BLOCK &&
           a->workers > KERNEL_THREADS / a->sums_per_block * WORKERS_PER_THREAD)
        a->sums_per_block /= 2;
    launch->adding_blocks = (uint32_t)howmany(sums, a->sums_per_block);
    launch->workspace_bytes = a->workers * sums * sizeof(float);
}

bool depthwise_launch_of(const struct graph *graph, const struct choice *choice,
                         struct depthwise_launch *launch, struct error *error)
{
    const struct tensor *x = &graph->tensors[CONV_X];
    struct depthwise_arguments *a = &launch->arguments;
    struct depthwise shape;

    if (choice->algo_id != 0 || !depthwise_of(graph, &shape))
        return fail(error, STATUS_UNSUPPORTED, "this version has no such depthwise kernel");
    const struct kernel_row *row = find_row(graph, &shape);
    enum depthwise_pass pass = pass_of(graph->operations[0].kind, shape.stride);
    *launch = (struct depthwise_launch){0};
    snprintf(launch->kernel, sizeof launch->kernel, "%s_%s_%s", pass_names[pass], row->name,
             dtypes[x->dtype].name);
    place(a, graph, &shape, row);
    a->channels = (uint32_t)x->dims[1];
    a->lanes = a->channels / (uint32_t)row->channels;
    a->tiles = (uint32_t)howmany(a->to.columns - a->to.first_column, row->tiles[pass]);
    if (!divide(launch, x->dims[0], choice, error))
        return false;
    if (pass >= DEPTHWISE_FILTER)
        add_second_kernel(launch);
    return true;
}

int64_t depthwise_launch_most_strips(const struct depthwise_launch *whole)
{
    return MAX((whole->arguments.end_step - whole->arguments.first_step) / LEAST_STRIP_STEPS, 1);
}

struct choice depthwise_launch_choice(const struct depthwise_launch *whole, int64_t blocks)
{
    struct choice choice = {0};

    choice_set_knob(&choice, DEPTHWISE_STRIPS_KNOB,
                    MAX(MIN(blocks / whole->blocks, depthwise_launch_most_strips(whole)), 1));
    choice_set_knob(&choice, DEPTHWISE_ITEMS_KNOB,
                    MIN(howmany(whole->blocks, blocks), DEPTHWISE_MOST_ITEMS));
    return choice;
}
