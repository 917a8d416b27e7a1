#include "proto/rewrites/conv_rewrites.h"

#include <inttypes.h>
#include <sys/param.h>

#include "proto/families/depthwise.h"
#include "proto/types/conv.h"

/* With more input channels than this, the libraries' own strided kernels are good. */
#define FEW_CHANNELS 8

/* cuDNN's fastest kernels take the channels of a position, or of a group, in blocks of this size.
 */
#define BLOCK_BYTES 64
#define GROUP_BLOCK_CHANNELS 32

/* So that the kernels' 32-bit numbers cannot overflow. */
#define MAX_POSITIONS (INT64_C(1) << 30)
#define MAX_STAGED_CHANNELS (INT64_C(1) << 20)

static const char *const type_names[] = {[OP_CONV_FORWARD] = "conv_forward",
                                         [OP_CONV_BACKWARD_DATA] = "conv_backward_data",
                                         [OP_CONV_BACKWARD_FILTER] = "conv_backward_filter"};

/* ---- Staging a tensor ---- */

int64_t windows_positions(const struct window_layout *windows)
{
    return windows->axes[0].positions * windows->axes[1].positions * windows->axes[2].positions;
}

int64_t windows_taps(const struct window_layout *windows)
{
    return windows->axes[0].taps * windows->axes[1].taps * windows->axes[2].taps;
}

int64_t windows_width(const struct window_layout *windows)
{
    return windows->parts * windows->staged_channels;
}

bool windows_only_move_channels(const struct window_layout *windows)
{
    for (int i = 0; i < MAX_SPATIAL; i++) {
        const struct window_axis *axis = &windows->axes[i];
        if (axis->taps != 1 || axis->positions != axis->size || axis->first != 0 ||
            (axis->step != 1 && axis->size > 1))
            return false;
    }
    return windows->groups == 1 && windows->staged_items == windows->items && windows->parts == 1 &&
           windows->staged_channels == windows->channels;
}

static int spatial_of(const struct graph *graph)
{
    return graph->tensors[CONV_X].rank - 2;
}

static struct window_axis *axis_of(const struct graph *graph, struct rewrite *rewrite, int index,
                                   int spatial)
{
    return &rewrite->buffers[index].windows.axes[MAX_SPATIAL - spatial_of(graph) + spatial];
}

/* Starts each buffer as a channels-last copy of its tensor. */
static void begin(const struct graph *graph, struct rewrite *rewrite)
{
    static const struct window_axis unused = {1, 1, 1, 0, 1, 0};

    for (int i = CONV_X; i <= CONV_Y; i++) {
        const struct tensor *tensor = &graph->tensors[i];
        rewrite->buffers[i] =
            (struct rewritten_buffer){i, .windows = {.groups = 1,
                                                     .items = tensor->dims[0],
                                                     .staged_items = tensor->dims[0],
                                                     .item_stride = tensor->strides[0],
                                                     .parts = 1,
                                                     .channels = tensor->dims[1],
                                                     .channel_stride = tensor->strides[1],
                                                     .axes = {unused, unused, unused}}};
        for (int d = 2; d < tensor->rank; d++)
            *axis_of(graph, rewrite, i, d - 2) =
                (struct window_axis){tensor->dims[d], 1, 1, 0, tensor->dims[d], tensor->strides[d]};
    }
}

/* Says whether every element of the tensor is in exactly one window, as an output's must be. */
static bool covers_tensor(const struct window_layout *windows)
{
    for (int i = 0; i < MAX_SPATIAL; i++) {
        const struct window_axis *axis = &windows->axes[i];
        if ((axis->positions > 1 && axis->step != axis->taps) ||
            axis->positions * axis->taps + axis->first < axis->size)
            return false;
    }
    return true;
}

static bool fits_kernels(const struct window_layout *windows)
{
    double positions = (double)windows->groups * (double)windows->staged_items;
    double reach =
        (double)(windows->parts * windows->channels - 1) * (double)windows->channel_stride;

    for (int i = 0; i < MAX_SPATIAL; i++) {
        positions *= (double)windows->axes[i].positions;
        reach += (double)(windows->axes[i].taps - 1) * (double)windows->axes[i].stride;
        if (windows->axes[i].size > MAX_POSITIONS || windows->axes[i].taps > 1 << TAP_BITS)
            return false;
    }
    return positions <= (double)MAX_POSITIONS && reach <= UINT32_MAX &&
           windows_width(windows) <= MAX_STAGED_CHANNELS;
}

/* The stride of a dimension of size 1 does not matter, so a 1x1 filter is usable in any layout. */
static bool is_usable_in_place(const struct tensor *tensor, const struct window_layout *windows)
{
    int64_t packed[MAX_RANK];

    tensor_packed_strides(tensor, true, packed);
    for (int d = 0; d < tensor->rank; d++)
        if (tensor->dims[d] > 1 && tensor->strides[d] != packed[d])
            return false;
    return windows_only_move_channels(windows) && tensor->alignment_bytes >= VECTOR_BYTES;
}

static int element_bytes(const struct graph *graph)
{
    return dtypes[graph->tensors[CONV_X].dtype].bytes;
}

/* What the inner problem's channels are rounded up to. */
struct multiples {
    int64_t inputs;
    int64_t outputs;
};

static struct multiples usual_multiples(const struct graph *graph)
{
    int64_t multiple = conv_groups(graph) == 1 ? VECTOR_BYTES / element_bytes(graph) : 1;

    return (struct multiples){multiple, multiple};
}

/* Pads the channels, and finds room for what has to be staged. `last` is the buffer that has the
 * inner problem's output channels. */
static bool stage_buffers(const struct graph *graph, struct rewrite *rewrite, int last,
                          struct multiples multiples)
{
    struct window_layout *filter = &rewrite->buffers[CONV_W].windows;

    filter->staged_items = roundup(filter->items, multiples.outputs);
    for (int i = CONV_X; i <= CONV_Y; i++) {
        struct window_layout *windows = &rewrite->buffers[i].windows;
        int64_t multiple = i == last ? multiples.outputs : multiples.inputs;
        windows->staged_channels = roundup(windows_taps(windows) * windows->channels, multiple);
        if (!fits_kernels(windows) || (graph_is_output(graph, i) && !covers_tensor(windows)))
            return false;
        if (!is_usable_in_place(&graph->tensors[i], windows))
            rewrite_reserve(rewrite, &rewrite->buffers[i],
                            windows->groups * windows->staged_items * windows_positions(windows) *
                                windows_width(windows) * element_bytes(graph));
    }
    return true;
}

/* ---- Writing the inner problem ---- */

static void write_alignments(const struct graph *graph, const struct rewrite *rewrite,
                             struct text *text)
{
    int64_t alignments[3];

    for (int i = CONV_X; i <= CONV_Y; i++)
        alignments[rewrite->buffers[i].inner_index] = rewrite->buffers[i].is_staged
                                                          ? STAGED_ALIGNMENT_BYTES
                                                          : graph->tensors[i].alignment_bytes;
    words_write_each(text, "align", alignments, COUNT_OF(alignments), ',');
}

static void write_positions(const struct graph *graph, const struct window_layout *windows,
                            struct text *text)
{
    for (int i = MAX_SPATIAL - spatial_of(graph); i < MAX_SPATIAL; i++)
        text_add(text, "%" PRId64 "%s", windows->axes[i].positions, i + 1 < MAX_SPATIAL ? "x" : "");
}

static void write_conv(const struct graph *graph, enum operation_kind kind,
                       const struct conv_attributes *conv, struct rewrite *rewrite)
{
    struct text text = text_on(rewrite->inner.text, sizeof rewrite->inner.text);
    const struct window_layout *x = &rewrite->buffers[rewrite->buffers[CONV_X].inner_index].windows;
    const struct window_layout *w = &rewrite->buffers[CONV_W].windows;

    text_add(&text, "%s x=%" PRId64 "x%" PRId64 "x", type_names[kind], x->items, windows_width(x));
    write_positions(graph, x, &text);
    text_add(&text, " k=%" PRId64 " filter=", w->groups * w->staged_items);
    write_positions(graph, w, &text);
    conv_write_steps(conv, spatial_of(graph), &text);
    words_write_each(&text, "dilation", conv->dilation, spatial_of(graph), 'x');
    text_add(&text, " groups=%" PRId64 " dtype=%s layout=nhwc%s", conv_groups(graph),
             dtypes[graph->tensors[CONV_X].dtype].name, conv->flip ? " mode=convolution" : "");
    write_alignments(graph, rewrite, &text);
}

/* A convolution as a product: which of its buffers are A, B and C, and which of their dimensions
 * are m, n and k. */
enum conv_size {
    POSITIONS,
    INPUTS,
    OUTPUTS
};

struct product_form {
    int buffers[3];
    enum conv_size sizes[3];
    const char *trans;
};

static struct text write_product(const struct graph *graph, const struct product_form *form,
                                 const int64_t *sizes, struct rewrite *rewrite)
{
    struct text text = text_on(rewrite->inner.text, sizeof rewrite->inner.text);

    for (int i = 0; i < 3; i++)
        rewrite->buffers[form->buffers[i]].inner_index = i;
    text_add(&text, "matmul m=%" PRId64 " n=%" PRId64 " k=%" PRId64 " trans=%s dtype=%s",
             sizes[form->sizes[0]], sizes[form->sizes[1]], sizes[form->sizes[2]], form->trans,
             dtypes[graph->tensors[CONV_X].dtype].name);
    write_alignments(graph, rewrite, &text);
    return text;
}

/* ---- The rewrites ---- */

bool conv_rewrites_channels_last(const struct graph *graph, struct rewrite *rewrite)
{
    const struct operation *operation = &graph->operations[0];

    begin(graph, rewrite);
    if (!stage_buffers(graph, rewrite, CONV_Y, usual_multiples(graph)) ||
        rewrite->staged_bytes == 0)
        return false;
    write_conv(graph, operation->kind, &operation->conv, rewrite);
    return true;
}

/* Returns the width that a group of this buffer's channels is padded to, and cuts them into groups
 * if that is more than they have. */
static int64_t widen_groups(const struct graph *graph, struct rewrite *rewrite, int index)
{
    struct window_layout *windows = &rewrite->buffers[index].windows;
    int64_t width = windows->channels / conv_groups(graph);
    int64_t block = 1;

    while (block < MIN(width, GROUP_BLOCK_CHANNELS))
        block *= 2;
    if (width % block != 0) {
        windows->parts = conv_groups(graph);
        windows->channels = width;
    }
    return roundup(width, block);
}

bool conv_rewrites_pad_groups(const struct graph *graph, struct rewrite *rewrite)
{
    const struct operation *operation = &graph->operations[0];
    struct window_layout *filter = &rewrite->buffers[CONV_W].windows;

    if (conv_groups(graph) == 1 || graph->tensors[CONV_W].dims[1] == 1)
        return false;
    begin(graph, rewrite);
    filter->groups = conv_groups(graph);
    filter->items /= filter->groups;
    filter->group_stride = filter->items * filter->item_stride;
    struct multiples widths = {widen_groups(graph, rewrite, CONV_X),
                               widen_groups(graph, rewrite, CONV_Y)};
    if ((widths.inputs == filter->channels && widths.outputs == filter->items) ||
        !stage_buffers(graph, rewrite, CONV_Y, widths))
        return false;
    write_conv(graph, operation->kind, &operation->conv, rewrite);
    return true;
}

/* Says whether a filter's taps can become channels. */
static bool has_plain_filter(const struct graph *graph)
{
    const struct conv_attributes *conv = &graph->operations[0].conv;

    for (int i = 0; i < spatial_of(graph); i++)
        if (graph->tensors[CONV_W].dims[i + 2] > 1 && (conv->dilation[i] > 1 || conv->flip))
            return false;
    return conv_groups(graph) == 1;
}

/* Moves `taps` neighbours along a dimension of x and of the filter into their channels. Unless they
 * are the whole filter, they are a multiple of the stride. Returns the inner problem's dilation. */
static int64_t fold_taps(const struct graph *graph, struct rewrite *rewrite, int spatial,
                         int64_t taps)
{
    const struct conv_attributes *conv = &graph->operations[0].conv;
    struct window_axis *x = axis_of(graph, rewrite, CONV_X, spatial);
    struct window_axis *w = axis_of(graph, rewrite, CONV_W, spatial);

    x->taps = w->taps = w->step = taps;
    w->positions = howmany(w->size, taps);
    int64_t dilation = w->positions > 1 ? taps / conv->stride[spatial] : 1;
    x->positions = graph->tensors[CONV_Y].dims[spatial + 2] + (w->positions - 1) * dilation;
    x->step = conv->stride[spatial];
    x->first = -conv->pad[spatial];
    return dilation;
}

/* Moves one stride's taps into the channels, along each dimension. */
static bool fold_strides(const struct graph *graph, struct rewrite *rewrite)
{
    if (!has_plain_filter(graph) || graph->tensors[CONV_X].dims[1] > FEW_CHANNELS)
        return false;
    begin(graph, rewrite);
    for (int i = 0; i < spatial_of(graph); i++)
        fold_taps(graph, rewrite, i,
                  MIN(graph->operations[0].conv.stride[i], graph->tensors[CONV_W].dims[i + 2]));
    return true;
}

/* A filter with one position left is a product, which is another rewrite. */
static bool finish_folded(const struct graph *graph, struct rewrite *rewrite, int64_t last_dilation,
                          struct multiples multiples)
{
    struct conv_attributes plain = {.stride = {1, 1, 1}, .dilation = {1, 1, 1}};
    const struct window_layout *filter = &rewrite->buffers[CONV_W].windows;

    if (windows_taps(filter) == 1 || windows_positions(filter) == 1 ||
        !stage_buffers(graph, rewrite, CONV_Y, multiples))
        return false;
    plain.dilation[spatial_of(graph) - 1] = last_dilation;
    write_conv(graph, graph->operations[0].kind, &plain, rewrite);
    return true;
}

bool conv_rewrites_space_to_depth(const struct graph *graph, struct rewrite *rewrite)
{
    return fold_strides(graph, rewrite) && finish_folded(graph, rewrite, 1, usual_multiples(graph));
}

/* Widens the windows along the last dimension, if that fills more than half of a block. */
bool conv_rewrites_wide_windows(const struct graph *graph, struct rewrite *rewrite)
{
    const struct window_layout *filter = &rewrite->buffers[CONV_W].windows;
    const struct window_axis *last = &filter->axes[MAX_SPATIAL - 1];
    struct multiples multiples = {BLOCK_BYTES / element_bytes(graph),
                                  usual_multiples(graph).outputs};

    if (!fold_strides(graph, rewrite))
        return false;
    int64_t strides = multiples.inputs / (windows_taps(filter) * filter->channels);
    if (strides < 2 || last->positions == 1)
        return false;
    int64_t dilation =
        fold_taps(graph, rewrite, spatial_of(graph) - 1, MIN(strides * last->taps, last->size));
    return 2 * windows_taps(filter) * filter->channels > multiples.inputs &&
           finish_folded(graph, rewrite, dilation, multiples);
}

/* Says whether each image of a 1x1 convolution is a matrix that tensor cores can take as it is. */
static bool has_usable_planes(const struct graph *graph, const struct rewrite *rewrite)
{
    int bytes = element_bytes(graph);
    struct window_layout x = rewrite->buffers[CONV_X].windows;

    x.staged_channels = x.channels;
    for (int i = CONV_X; i <= CONV_Y; i++)
        if (!tensor_is_packed(&graph->tensors[i], false) ||
            graph->tensors[i].alignment_bytes < VECTOR_BYTES)
            return false;
    return graph->operations[0].kind != OP_CONV_BACKWARD_FILTER && windows_only_move_channels(&x) &&
           windows_positions(&x) * bytes % VECTOR_BYTES == 0 &&
           x.channels * bytes % VECTOR_BYTES == 0;
}

static void write_product_of_planes(const struct graph *graph, struct rewrite *rewrite)
{
    static const struct product_form forms[] = {
        [OP_CONV_FORWARD] = {{CONV_X, CONV_W, CONV_Y}, {POSITIONS, OUTPUTS, INPUTS}, "nn"},
        [OP_CONV_BACKWARD_DATA] = {{CONV_Y, CONV_W, CONV_X}, {POSITIONS, INPUTS, OUTPUTS}, "nt"},
    };
    const struct window_layout *x = &rewrite->buffers[CONV_X].windows;
    const int64_t sizes[] = {windows_positions(x), x->channels, graph->tensors[CONV_Y].dims[1]};
    struct text text = write_product(graph, &forms[graph->operations[0].kind], sizes, rewrite);

    text_add(&text, " batch=%" PRId64 " stride_b=0", x->items);
}

/* Windows that overlap make x larger. That pays only while it stays near the size of x or y. */
static bool has_small_windows(const struct graph *graph, const struct rewrite *rewrite)
{
    const struct window_layout *x = &rewrite->buffers[CONV_X].windows;
    double staged = (double)x->items * (double)windows_positions(x) * (double)windows_taps(x) *
                    (double)x->channels;

    return staged <= 1.25 * (double)MAX(tensor_elements(&graph->tensors[CONV_X]),
                                        tensor_elements(&graph->tensors[CONV_Y]));
}

bool conv_rewrites_product(const struct graph *graph, struct rewrite *rewrite)
{
    static const struct product_form forms[] = {
        [OP_CONV_FORWARD] = {{CONV_W, CONV_X, CONV_Y}, {OUTPUTS, POSITIONS, INPUTS}, "tn"},
        [OP_CONV_BACKWARD_DATA] = {{CONV_W, CONV_Y, CONV_X}, {INPUTS, POSITIONS, OUTPUTS}, "nn"},
        [OP_CONV_BACKWARD_FILTER] = {{CONV_X, CONV_Y, CONV_W}, {INPUTS, OUTPUTS, POSITIONS}, "nt"},
    };
    const struct window_layout *x = &rewrite->buffers[CONV_X].windows;

    if (!has_plain_filter(graph))
        return false;
    begin(graph, rewrite);
    for (int i = 0; i < spatial_of(graph); i++)
        fold_taps(graph, rewrite, i, graph->tensors[CONV_W].dims[i + 2]);
    if (has_usable_planes(graph, rewrite)) {
        write_product_of_planes(graph, rewrite);
        return true;
    }
    if (!has_small_windows(graph, rewrite) ||
        !stage_buffers(graph, rewrite, CONV_Y, usual_multiples(graph)))
        return false;
    const int64_t sizes[] = {x->items * windows_positions(x), x->staged_channels,
                             rewrite->buffers[CONV_Y].windows.staged_channels};
    write_product(graph, &forms[graph->operations[0].kind], sizes, rewrite);
    return true;
}

/* Reverses the filter's taps, and swaps its input and output channels within each group. */
static void reverse_filter(const struct graph *graph, struct rewrite *rewrite)
{
    const struct tensor *w = &graph->tensors[CONV_W];
    struct window_layout *filter = &rewrite->buffers[CONV_W].windows;

    filter->groups = conv_groups(graph);
    filter->channels = w->dims[0] / filter->groups;
    filter->channel_stride = w->strides[0];
    filter->group_stride = filter->channels * w->strides[0];
    filter->items = w->dims[1];
    filter->item_stride = w->strides[1];
    for (int i = 0; i < MAX_SPATIAL; i++) {
        filter->axes[i].step = -1;
        filter->axes[i].first = filter->axes[i].size - 1;
    }
}

/* Our depthwise kernels do the same on their own, and a filter of one tap is a product. */
bool conv_rewrites_forward(const struct graph *graph, struct rewrite *rewrite)
{
    const struct tensor *w = &graph->tensors[CONV_W];
    struct conv_attributes conv = graph->operations[0].conv;

    if (graph->operations[0].kind != OP_CONV_BACKWARD_DATA ||
        tensor_elements(w) == w->dims[0] * w->dims[1] ||
        depthwise_of(graph, &(struct depthwise){0}))
        return false;
    for (int i = 0; i < spatial_of(graph); i++) {
        int64_t reach = (w->dims[i + 2] - 1) * conv.dilation[i];
        conv.pad[i] = reach - conv.pad[i];
        conv.post_pad[i] = reach - conv.post_pad[i];
        if (conv.stride[i] != 1 || conv.pad[i] < 0 || conv.post_pad[i] < 0)
            return false;
    }
    begin(graph, rewrite);
    reverse_filter(graph, rewrite);
    rewrite->buffers[CONV_X].inner_index = CONV_Y;
    rewrite->buffers[CONV_Y].inner_index = CONV_X;
    if (!stage_buffers(graph, rewrite, CONV_X, usual_multiples(graph)))
        return false;
    write_conv(graph, OP_CONV_FORWARD, &conv, rewrite);
    return true;
}
