#include "daemon/worker/reference/reference_eval.h"

#include <sys/param.h>

#include "daemon/worker/reference/views.h"
#include "proto/base/memory.h"
#include "proto/types/attention.h"

/* The reference multiplies about this many terms, within the bounds on the number of samples. */
#define REFERENCE_TERMS (INT64_C(1) << 28)
#define MIN_SAMPLES 256
/* A few terms lost from a long sum show in few outputs, so those may cost four times as much. */
#define LONG_SUM_SAMPLES 1024

#define SUMS_OF_BN 2

static_assert(MAX_OPERATIONS <= 32, "a set of steps is the bits of a uint32_t");

/* A computed tensor. A whole one has no scales. */
struct result {
    struct sampling sampling;
    double *values;
    double *scales;
    bool shares_scale;
};

struct reference_eval {
    struct reference_device *device;
    const struct graph *graph;
    struct sampling sampling;
    struct view views[MAX_TENSORS]; /* of the buffers, and of what is computed whole */
    struct result results[MAX_TENSORS];
};

uint32_t reference_eval_steps(const struct graph *graph, const struct operation *operation)
{
    uint32_t steps = 1U << (operation - graph->operations);

    for (int i = (int)(operation - graph->operations); i >= 0; i--) {
        const struct operation *step = &graph->operations[i];
        for (int port = 0; (steps >> i & 1) && port < step->input_count; port++)
            if (graph->tensors[step->inputs[port]].is_virtual)
                steps |= 1U << (graph_writer(graph, step->inputs[port]) - graph->operations);
    }
    return steps;
}

static bool is_read_by(const struct graph *graph, uint32_t steps, int tensor)
{
    for (int i = 0; i < graph->operation_count; i++)
        for (int port = 0; (steps >> i & 1) && port < graph->operations[i].input_count; port++)
            if (graph->operations[i].inputs[port] == tensor)
                return true;
    return false;
}

bool reference_eval_is_due(const struct graph *graph, const struct operation *operation,
                           bool from_outputs)
{
    uint32_t steps = reference_eval_steps(graph, operation);
    bool reads_output = false;
    bool writes_output = false;

    for (int i = 0; i < graph_buffer_count(graph); i++) {
        reads_output |= !graph_is_input(graph, i) && is_read_by(graph, steps, i);
        writes_output |= graph_writer(graph, i) == operation;
    }
    return writes_output && reads_output == from_outputs;
}

/* `terms` is the number of multiplications that one element takes. */
static struct sampling sampling_for(int64_t elements, int64_t terms)
{
    int64_t affordable = REFERENCE_TERMS / terms;
    int64_t preferred = MAX(affordable, MIN(4 * affordable, LONG_SUM_SAMPLES));

    return (struct sampling){MIN(elements, MIN(MAX(preferred, MIN_SAMPLES), MAX_SAMPLES)),
                             elements};
}

struct sampling reference_eval_sampling(const struct graph *graph,
                                        const struct operation *operation)
{
    int64_t elements = tensor_elements(&graph->tensors[operation->outputs[0]]);
    uint32_t steps = reference_eval_steps(graph, operation);
    int64_t terms = 1;

    for (int i = 0; i < graph->operation_count; i++)
        if (steps >> i & 1)
            terms = MAX(terms, graph_term_count(graph, &graph->operations[i]));
    return sampling_for(elements, terms);
}

/* The scales follow the values, and a sum's one scale follows its squares. */
static int64_t count_doubles(const struct result *result, bool whole)
{
    return whole ? result->sampling.sample_count : 2 * result->sampling.sample_count + 1;
}

static bool open_result(struct reference_eval *eval, int tensor, bool whole, struct result *result)
{
    int64_t elements = tensor_elements(&eval->graph->tensors[tensor]);

    *result =
        (struct result){.sampling = whole ? (struct sampling){elements, elements} : eval->sampling};
    result->values = eval->device->allocate(eval->device, count_doubles(result, whole));
    if (result->values && !whole)
        result->scales = result->values + result->sampling.sample_count;
    return result->values;
}

static void close_result(struct reference_eval *eval, struct result *result)
{
    if (result->values)
        eval->device->release(eval->device, result->values, count_doubles(result, !result->scales));
    *result = (struct result){0};
}

static void add_up(struct reference_eval *eval, struct reference reference, struct result *result)
{
    struct reference_arguments arguments = {reference, result->sampling, result->values,
                                            .scales = result->scales};

    if (reference.kind == REFERENCE_POOL_MAX || reference.kind == REFERENCE_POOL_INDEX) {
        eval->device->pool(eval->device, &arguments);
        return;
    }
    result->shares_scale = true;
    eval->device->sum(eval->device, &arguments);
}

static const double *scales_of(const struct result *result)
{
    return result->shares_scale ? result->scales + result->sampling.sample_count : result->scales;
}

static struct operand operand_of(const struct result *result, struct view whole,
                                 const struct tensor *shape)
{
    if (!result->scales)
        return (struct operand){.view = view_broadcast(whole, shape)};
    return (struct operand){
        .values = result->values, .scales = scales_of(result), .scale_step = !result->shares_scale};
}

static struct view view_of_whole(struct tensor tensor, double *values)
{
    tensor.dtype = DTYPE_F64;
    tensor_packed_strides(&tensor, false, tensor.strides);
    return view_of(&tensor, values);
}

static bool apply_formula(struct reference_eval *eval, const struct operation *operation, int port)
{
    const struct tensor *shape = &eval->graph->tensors[operation->outputs[port]];
    struct result *result = &eval->results[operation->outputs[port]];
    struct result sums[SUMS_OF_BN] = {0};
    bool ok = true;
    struct formula_arguments arguments = {
        {operation->kind,
         port,
         operation->input_count,
         {operation->factors[0], operation->factors[1]},
         .term_count = (double)graph_term_count(eval->graph, operation)},
        result->sampling,
        result->values,
        result->scales};

    for (int i = 0; i < operation->input_count; i++)
        arguments.formula.inputs[i] = operand_of(&eval->results[operation->inputs[i]],
                                                 eval->views[operation->inputs[i]], shape);
    for (int i = 0; ok && operation->kind == OP_BN_BACKWARD && i < SUMS_OF_BN; i++) {
        ok = open_result(eval, operation->outputs[port], !result->scales, &sums[i]);
        if (ok)
            add_up(eval, reference_of(eval->graph, operation, i, eval->views), &sums[i]);
        arguments.formula.inputs[i] =
            operand_of(&sums[i], view_of_whole(*shape, sums[i].values), shape);
    }
    if (ok)
        eval->device->formula(eval->device, &arguments);
    for (int i = 0; i < SUMS_OF_BN; i++)
        close_result(eval, &sums[i]);
    return ok;
}

static bool compute(struct reference_eval *eval, const struct operation *operation, int port)
{
    int tensor = operation->outputs[port];
    bool whole = graph_needs_whole(eval->graph, tensor);

    if (!open_result(eval, tensor, whole, &eval->results[tensor]))
        return false;
    if (whole)
        eval->views[tensor] =
            view_of_whole(eval->graph->tensors[tensor], eval->results[tensor].values);
    if (operation_is_elementwise(operation->kind) || operation->kind == OP_BN_BACKWARD)
        return apply_formula(eval, operation, port);
    add_up(eval, reference_of(eval->graph, operation, port, eval->views), &eval->results[tensor]);
    return true;
}

void expected_free(struct expected *expected)
{
    free(expected->values);
    free(expected->scales);
    *expected = (struct expected){0};
}

static void read_result(struct reference_eval *eval, const struct result *result,
                        struct expected *expected)
{
    int64_t count = eval->sampling.sample_count;

    expected_free(expected);
    *expected =
        (struct expected){eval->sampling, NEW_ARRAY(double, count), NEW_ARRAY(double, count)};
    eval->device->read(eval->device, expected->values, result->values, count);
    eval->device->read(eval->device, expected->scales, scales_of(result),
                       result->shares_scale ? 1 : count);
    for (int64_t i = 1; result->shares_scale && i < count; i++)
        expected->scales[i] = expected->scales[0];
}

/* Runs the first of `steps`, and frees the results that no later step reads. */
static bool run_step(struct reference_eval *eval, uint32_t steps, struct expected *expected)
{
    const struct operation *operation = &eval->graph->operations[__builtin_ctz(steps)];
    uint32_t later = steps & (steps - 1);

    for (int port = 0; port < operation->output_count; port++) {
        int tensor = operation->outputs[port];
        bool is_virtual = eval->graph->tensors[tensor].is_virtual;
        if (is_virtual ? !is_read_by(eval->graph, later, tensor) : later != 0)
            continue;
        if (!compute(eval, operation, port))
            return false;
        if (!is_virtual)
            read_result(eval, &eval->results[tensor], &expected[tensor]);
    }
    for (int i = 0; i < eval->graph->tensor_count; i++)
        if (!is_read_by(eval->graph, later, i))
            close_result(eval, &eval->results[i]);
    return true;
}

static bool run_attention(struct reference_eval *eval, int tensor, struct expected *expected)
{
    struct attention_reference reference = attention_reference_of(eval->graph, tensor, eval->views);
    int64_t products = reference.q.dims[3] + (reference.d_o.data ? 2 * reference.v.dims[3] : 0);
    struct result result;

    eval->sampling = sampling_for(tensor_elements(&eval->graph->tensors[tensor]),
                                  attention_term_count(&reference) * products);
    if (!open_result(eval, tensor, false, &result))
        return false;
    eval->device->attention(
        eval->device,
        &(struct attention_arguments){reference, result.sampling, result.values, result.scales});
    read_result(eval, &result, expected);
    close_result(eval, &result);
    return true;
}

static bool run_operation(struct reference_eval *eval, const struct operation *operation,
                          struct expected *expected)
{
    bool ok = true;

    if (!operation_is_attention(operation->kind)) {
        for (uint32_t steps = reference_eval_steps(eval->graph, operation); ok && steps;
             steps &= steps - 1)
            ok = run_step(eval, steps, expected);
        return ok;
    }
    for (int port = 0; ok && port < operation->output_count; port++) {
        int tensor = operation->outputs[port];
        ok = attention_is_scratch(eval->graph, tensor) ||
             run_attention(eval, tensor, &expected[tensor]);
    }
    return ok;
}

bool reference_eval_run(struct reference_device *device, const struct graph *graph,
                        void *const *buffers, const struct operation *operation,
                        struct expected *expected)
{
    struct reference_eval eval = {device, graph,
                                  .sampling = reference_eval_sampling(graph, operation)};

    for (int i = 0; i < graph->tensor_count; i++)
        eval.views[i] =
            view_of(&graph->tensors[i], graph->tensors[i].is_virtual ? NULL : buffers[i]);
    bool ok = run_operation(&eval, operation, expected);
    for (int i = 0; i < graph->tensor_count; i++)
        close_result(&eval, &eval.results[i]);
    return ok;
}
