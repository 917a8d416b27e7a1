#include "daemon/worker/reference/tolerance.h"

#include <math.h>

#include "proto/result/candidate.h"

#define LOSSY_METHODS (NOTE_FFT | NOTE_WINOGRAD | NOTE_REDUCED_PRECISION)
#define TF32_EPSILON 0x1p-10
#define FP8_ACCUMULATOR_EPSILON 0x1p-11

/* These are shares of the scale. No candidate with an error above MAX_ERROR is served, and an error
 * above MAX_IMPRECISION cannot be rounding at all. */
#define MAX_ERROR 0.05
#define MAX_IMPRECISION 0.5

/* Less than one term of exact data, and more than an approximated GELU is off by. */
#define EXACT_SLACK 0.25

/* These are in units of the working type's epsilon. MAX_WORKING_STEPS is for a graph whose operands
 * are rounded. A plain product gets no steps, since only its output is rounded. Each pointwise
 * operation after it gets STEPS_PER_STORE: it may start from a stored value, whose rounding
 * outweighs the output's own where the operands cancel. */
#define MAX_WORKING_STEPS 4
#define STEPS_PER_STORE 0.75

static double epsilon_of(enum dtype dtype)
{
    return dtypes[dtype].mantissa_bits ? ldexp(1, -dtypes[dtype].mantissa_bits) : 0;
}

static void note_product(struct rounding *rounding, const struct graph *graph,
                         const struct operation *product)
{
    const struct tensor *left = &graph->tensors[product->inputs[0]];
    const struct tensor *right = &graph->tensors[product->inputs[1]];
    enum dtype input = left->is_virtual ? right->dtype : left->dtype;

    /* A computed operand is rounded to the other's type for the tensor cores. */
    if (left->is_virtual || right->is_virtual)
        rounding->working = fmax(rounding->working, epsilon_of(input));
    if (DTYPE_BIT(input) & DTYPES_FP8)
        rounding->working = fmax(rounding->working, FP8_ACCUMULATOR_EPSILON);
    rounding->drifts |= dtypes[input].bytes < 4;
    rounding->has_f32_product |= input == DTYPE_F32;
    rounding->allows_tf32 = product->kind != OP_MATMUL || product->matmul.allow_tf32;
}

static bool keeps_whole_numbers(const struct graph *graph, const struct operation *operation)
{
    if (!operation_is_pointwise(operation->kind))
        return operation_is_product(operation->kind) && operation->compute != DTYPE_I32;
    for (int i = 0; i < 2; i++)
        if (operation->factors[i] != 0 && fabsf(operation->factors[i]) != 1)
            return false;
    return operation->kind < OP_GELU || !graph_needs_whole(graph, operation->outputs[0]);
}

static double working_steps_of(const struct graph *graph, const struct operation *step)
{
    if (operation_is_pointwise(step->kind))
        return STEPS_PER_STORE;
    if (!operation_is_product(step->kind) || graph_writer(graph, step->inputs[0]) ||
        graph_writer(graph, step->inputs[1]) ||
        dtypes[graph->tensors[step->inputs[0]].dtype].bytes != 2)
        return MAX_WORKING_STEPS;
    return step->kind == OP_SPARSE_GEMM ? STEPS_PER_STORE : 0;
}

static void note_step(struct rounding *rounding, const struct graph *graph,
                      const struct operation *step)
{
    double terms = (double)graph_term_count(graph, step);

    if (terms > 1 || operation_is_product(step->kind)) {
        rounding->terms = fmax(rounding->terms, terms);
        rounding->accumulator = fmax(rounding->accumulator, epsilon_of(step->compute));
    }
    if (operation_is_product(step->kind))
        note_product(rounding, graph, step);
    /* Attention rounds its probabilities and their gradients to q's type, for the tensor cores. */
    if (operation_is_attention(step->kind))
        rounding->working =
            fmax(rounding->working, epsilon_of(graph->tensors[step->inputs[0]].dtype));
    /* A fused kernel may go on with an output as it was before it was stored. */
    for (int port = 0; port < step->input_count; port++)
        if (graph_writer(graph, step->inputs[port]))
            rounding->working =
                fmax(rounding->working, epsilon_of(graph->tensors[step->inputs[port]].dtype));
    if (operation_is_elementwise(step->kind))
        rounding->working = fmax(rounding->working, epsilon_of(step->compute));
    rounding->working_steps += working_steps_of(graph, step);
    rounding->drifts |= step->kind == OP_BN_STATS || operation_is_attention(step->kind);
    rounding->approximates |= step->kind >= OP_GELU && step->kind <= OP_SWISH;
    rounding->has_epilogue |= operation_is_pointwise(step->kind);
    rounding->keeps_whole_numbers &= keeps_whole_numbers(graph, step);
}

struct rounding tolerance_rounding_of(const struct graph *graph, int output)
{
    enum dtype dtype = graph->tensors[output].dtype;
    struct rounding rounding = {dtype, 1, .working = epsilon_of(dtype),
                                .keeps_whole_numbers = true};
    uint32_t steps = reference_eval_steps(graph, graph_writer(graph, output));
    int products = 0;

    for (int i = 0; i < graph->operation_count; i++) {
        if (steps >> i & 1) {
            note_step(&rounding, graph, &graph->operations[i]);
            products += operation_is_product(graph->operations[i].kind);
        }
    }
    if (products == 0)
        rounding.accumulator =
            fmax(rounding.accumulator, fmin(rounding.working, epsilon_of(DTYPE_F32)));
    rounding.keeps_whole_numbers &= products == 1;
    if (products != 1 || rounding.working_steps > MAX_WORKING_STEPS)
        rounding.working_steps = MAX_WORKING_STEPS;
    return rounding;
}

/* The deviation that rounding inside a kernel explains, as a share of the scale. */
static double allowance(const struct rounding *rounding, uint32_t notes)
{
    double accumulator = rounding->accumulator;
    double working =
        fmax(rounding->working, notes & (NOTE_TF32 | NOTE_DOWN_CONVERT) ? 2 * TF32_EPSILON : 0);

    if (accumulator == 0)
        return rounding->has_epilogue ? 8 * epsilon_of(DTYPE_F32) : 0;
    /* Rounding errors of a sum wander as the root of its length. */
    double allowed = MAX_WORKING_STEPS * working + accumulator * (16 + 4 * sqrt(rounding->terms));
    /* Tensor cores truncate as they add. */
    if (working > accumulator || (notes & NOTE_TENSOR_CORE) || rounding->drifts)
        allowed += accumulator * rounding->terms / 8;
    if (notes & LOSSY_METHODS)
        allowed += fmax(32 * working, 1024 * accumulator);
    return rounding->approximates ? allowed + 0x1p-9 : allowed;
}

/* The error that storing the exact value in the output's type brings, however small the value. */
static double least_rounding(const struct rounding *rounding)
{
    if (dtypes[rounding->output].mantissa_bits == 0)
        return rounding->has_epilogue;
    return rounding->output == DTYPE_F16 ? 0x1p-24 : 0;
}

/* One term is about scale / sqrt(terms). Transforms round even whole numbers. */
static bool requires_exact_data(const struct rounding *rounding, uint32_t notes)
{
    return rounding->keeps_whole_numbers && !(notes & (NOTE_FFT | NOTE_WINOGRAD)) &&
           allowance(rounding, notes) * sqrt(rounding->terms) > 0.5;
}

/* Says whether an error within the allowance is still more than the graph's own accumulator
 * explains. An f16 accumulator gives such errors, and so do partial sums in the output's type. */
static bool shows_narrow_sums(const struct rounding *rounding, uint32_t notes, double error)
{
    double unused = (MAX_WORKING_STEPS - rounding->working_steps) * rounding->working;

    return !(notes & (LOSSY_METHODS | NOTE_DOWN_CONVERT)) &&
           rounding->working > rounding->accumulator && error > allowance(rounding, notes) - unused;
}

static enum accuracy classify(const struct rounding *rounding, uint32_t notes, double error)
{
    if (error > MAX_IMPRECISION)
        return WRONG;
    if (error <= allowance(rounding, notes) && error > MAX_ERROR)
        return IMPRECISE;
    if (error <= allowance(rounding, notes))
        return shows_narrow_sums(rounding, notes, error) ? ACCURATE_AS_REDUCED : ACCURATE;
    if (rounding->has_f32_product && error <= allowance(rounding, notes | NOTE_TF32))
        return rounding->allows_tf32 && error <= MAX_ERROR ? ACCURATE_AS_TF32 : IMPRECISE;
    /* Some of cuDNN's engines keep partial sums in the output's type, and have no note for it. */
    if (requires_exact_data(rounding, notes) &&
        error <= allowance(rounding, notes | NOTE_REDUCED_PRECISION) && !(notes & LOSSY_METHODS))
        return DOUBTFUL;
    return notes & LOSSY_METHODS ? IMPRECISE : WRONG;
}

bool tolerance_requires_exact_data(const struct graph *graph, uint32_t notes)
{
    for (int i = 0; i < graph_buffer_count(graph); i++) {
        if (!graph_is_output(graph, i))
            continue;
        struct rounding rounding = tolerance_rounding_of(graph, i);
        if (requires_exact_data(&rounding, notes))
            return true;
    }
    return false;
}

/* No element is judged by a smaller scale than this mean, since its own may be small by chance. */
static double mean_scale(const struct expected *expected)
{
    double sum = 0;
    double count = 0;

    for (int64_t i = 0; i < expected->sampling.sample_count; i++) {
        bool is_finite = expected->scales[i] < INFINITY;
        sum += is_finite ? expected->scales[i] : 0;
        count += is_finite;
    }
    return count > 0 ? sum / count : 0;
}

struct comparison tolerance_compare(const struct rounding *rounding, uint32_t notes, bool exact,
                                    const struct expected *expected, const double *actual)
{
    struct comparison result = {WRONG, 0, 0};
    double epsilon = epsilon_of(rounding->output);
    double least = least_rounding(rounding);
    double least_scale = mean_scale(expected);
    double largest = 0;

    for (int64_t i = 0; i < expected->sampling.sample_count; i++) {
        double value = expected->values[i];
        if (rounding->output == DTYPE_I8)
            value = fmin(fmax(value, INT8_MIN), INT8_MAX);
        double deviation = fabs(actual[i] - value) - (epsilon * fabs(value) + least);
        if (isnan(deviation))
            return (struct comparison){WRONG, INFINITY, i};
        if (deviation <= 0 || expected->scales[i] == INFINITY)
            continue;
        double error = deviation / fmax(expected->scales[i], least_scale);
        largest = fmax(largest, deviation);
        if (error > result.error)
            result = (struct comparison){WRONG, error, i};
    }
    if (exact)
        result.accuracy = largest <= EXACT_SLACK ? ACCURATE : WRONG;
    else
        result.accuracy = classify(rounding, notes, result.error);
    return result;
}
