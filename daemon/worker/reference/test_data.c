#include "daemon/worker/reference/test_data.h"

#include <math.h>

#include "daemon/worker/reference/views.h"
#include "proto/types/attention.h"
#include "proto/types/pool.h"
#include "proto/types/sparse.h"

/* Sums of this many signs stay far below 256, up to which bf16 holds whole numbers. */
#define EXACT_TERMS 1024.0

/* Few enough for the unbiased variance to differ visibly from the biased one. */
#define FINALIZE_ELEMENTS 32

struct use {
    const struct operation *operation;
    int port;
};

/* Returns the last product that reads the tensor or, if none does, its first reader. */
static struct use find_use(const struct graph *graph, int tensor)
{
    struct use use = {.operation = graph->operations};
    bool found = false;

    for (int i = 0; i < graph->operation_count; i++) {
        const struct operation *operation = &graph->operations[i];
        for (int port = 0; port < operation->input_count; port++) {
            if (operation->inputs[port] == tensor &&
                (!found || operation_is_product(operation->kind))) {
                use = (struct use){operation, port};
                found = true;
            }
        }
    }
    return use;
}

bool test_data_is_index(const struct graph *graph, int tensor)
{
    struct use use = find_use(graph, tensor);

    return (use.operation->kind == OP_POOL_BACKWARD && tensor == pool_index(use.operation)) ||
           (use.operation->kind == OP_SPARSE_GEMM && tensor >= SPARSE_GATHER);
}

static bool is_undefined(const struct graph *graph, int tensor)
{
    struct use use = find_use(graph, tensor);

    return graph_count_readers(graph, tensor) == 1 && graph_is_input(graph, tensor) &&
           use.operation->kind == OP_ADD && use.operation->factors[use.port] == 0;
}

bool test_data_has_undefined(const struct graph *graph)
{
    for (int i = 0; i < graph_buffer_count(graph); i++)
        if (is_undefined(graph, i))
            return true;
    return false;
}

/* Chosen so that outputs are near 1, where no type overflows and GELU differs from ReLU. */
static double amplitude_of(const struct graph *graph, int tensor, struct use use)
{
    enum dtype output = graph_output(graph)->dtype;
    double output_scale = output == DTYPE_I8 ? 30 : output == DTYPE_I32 ? 1e6 : 1;
    double factor = sqrt(3 * output_scale / sqrt((double)graph_term_count(graph, use.operation)));

    if (!operation_is_product(use.operation->kind) || use.port > 1)
        return output_scale;
    if (!graph_is_input(graph, use.operation->inputs[!use.port]))
        return factor * factor;
    return graph->tensors[tensor].dtype == DTYPE_I8 ? fmin(fmax(factor, 1), INT8_MAX) : factor;
}

/* Returns the share of an input's exact data that is 1 or -1, and not 0. A broadcast factor has no
 * zeros, so that it drops no term. A broadcast bias before a sum is all zeros, since it would make
 * every term count. */
static double share_of_signs(const struct graph *graph, int tensor, struct use use)
{
    const struct operation *operation = use.operation;
    double terms = 1;

    if (!tensor_same_dims(&graph->tensors[tensor], &graph->tensors[operation->outputs[0]])) {
        if (operation->kind == OP_MUL)
            return 1;
        if (operation_is_pointwise(operation->kind) &&
            graph_needs_whole(graph, operation->outputs[0]))
            return 0;
    }
    for (int i = 0; i < graph->operation_count; i++)
        if (operation_is_product(graph->operations[i].kind))
            terms = fmax(terms, (double)graph_term_count(graph, &graph->operations[i]));
    return sqrt(EXACT_TERMS / terms);
}

/* Means within 0.5 and mean squares from 0.5, so that each variance is positive. */
static void choose_statistics(struct fill *fill, int port)
{
    static const double ranges[][2] = {
        [FINALIZE_SUM] = {0, FINALIZE_ELEMENTS / 2.0},
        [FINALIZE_SQUARED_SUM] = {FINALIZE_ELEMENTS, FINALIZE_ELEMENTS / 2.0},
        [FINALIZE_SCALE] = {0, 1},
        [FINALIZE_BIAS] = {0, 1},
        [FINALIZE_RUNNING_MEAN] = {0, 1},
        [FINALIZE_RUNNING_VARIANCE] = {1, 0.5},
        [FINALIZE_EPSILON] = {0.02, 0.01},
        [FINALIZE_DECAY] = {0.2, 0.1},
        [FINALIZE_COUNT] = {FINALIZE_ELEMENTS, 0},
    };

    fill->midpoint = ranges[port][0];
    fill->parameter = ranges[port][1];
}

static void choose_index(struct fill *fill, const struct graph *graph, int tensor, struct use use)
{
    struct view views[MAX_TENSORS];

    if (use.operation->kind == OP_SPARSE_GEMM) {
        fill->kind = tensor == SPARSE_GATHER ? FILL_NEIGHBOURS : FILL_POINTS;
        fill->rows = sparse_shape_of(graph).typical_rows;
        fill->points = graph->tensors[SPARSE_A].dims[0];
        return;
    }
    for (int i = 0; i < graph->tensor_count; i++)
        views[i] = view_of(&graph->tensors[i], NULL);
    fill->kind = FILL_TAPS;
    fill->view = view_of(&graph->tensors[tensor], fill->view.data);
    fill->count = tensor_elements(&graph->tensors[tensor]);
    fill->pool = reference_of(graph, use.operation, 0, views);
}

/* Returns a number of which the start of each of the tensor's rows is a multiple. */
static int64_t pitch_of_rows(const struct tensor *tensor)
{
    int64_t pitch = 0;

    for (int d = 0; d + 1 < tensor->rank; d++) {
        for (int64_t other = tensor->dims[d] > 1 ? tensor->strides[d] : 0; other > 0;) {
            int64_t rest = pitch % other;
            pitch = other;
            other = rest;
        }
    }
    return pitch > 0 ? pitch : INT64_MAX;
}

/* The scores get a standard deviation of about 1.2, so that a few keys of each row stand out. A
 * bias masks some keys, and never a row's first. The gradient's statistics lie above nearly all
 * scores, as real ones do, and are not those of a forward pass. */
static void choose_for_attention(struct fill *fill, const struct graph *graph, int tensor)
{
    enum attention_role role = attention_role_of(graph, tensor);

    fill->parameter = role == ATTENTION_Q || role == ATTENTION_K ? 2 : 1;
    if (role == ATTENTION_SCALE) {
        fill->midpoint = 0.9 / sqrt((double)graph->tensors[ATTENTION_Q].dims[3]);
        fill->parameter = 0;
    } else if (role == ATTENTION_STATS) {
        fill->midpoint = 5;
    } else if (role == ATTENTION_BIAS) {
        fill->kind = FILL_MASK;
        fill->pitch = pitch_of_rows(&graph->tensors[tensor]);
    }
}

struct fill test_data_for(const struct graph *graph, int tensor, void *data, enum test_data kind,
                          uint64_t seed)
{
    struct use use = find_use(graph, tensor);
    struct fill fill = {view_of_span(&graph->tensors[tensor], data), .kind = FILL_UNIFORM,
                        .seed = number_hash(seed + (uint64_t)tensor)};

    fill.count = fill.view.dims[0];
    if (use.operation->kind == OP_PERMUTE) {
        fill.kind = FILL_BITS;
    } else if (attention_is(graph)) {
        choose_for_attention(&fill, graph, tensor);
    } else if (test_data_is_index(graph, tensor)) {
        choose_index(&fill, graph, tensor, use);
    } else if (use.operation->kind == OP_BN_FINALIZE) {
        choose_statistics(&fill, use.port);
    } else if (kind == DATA_EXACT) {
        fill.kind = FILL_SIGNS;
        fill.parameter = share_of_signs(graph, tensor, use);
    } else if (kind == DATA_UNDEFINED && is_undefined(graph, tensor)) {
        fill.kind = FILL_NAN;
    } else {
        fill.parameter = amplitude_of(graph, tensor, use);
    }
    return fill;
}
