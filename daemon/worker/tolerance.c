#include "daemon/worker/tolerance.h"

#include <math.h>

#include "proto/candidate.h"

#define LOSSY_METHODS (NOTE_FFT | NOTE_WINOGRAD | NOTE_REDUCED_PRECISION)
#define TF32_EPSILON 0x1p-10
#define FP8_ACCUMULATOR_EPSILON 0x1p-11

/* As shares of the scale. Nothing with more error than the first is served, and past the second it
 * is no longer rounding at all. */
#define MAX_ERROR 0.05
#define MAX_IMPRECISION 0.5

/* Less than one term of exact data, and more than an approximated GELU is off by. */
#define EXACT_SLACK 0.25

static double epsilon_of(enum dtype dtype)
{
    return dtypes[dtype].mantissa_bits ? ldexp(1, -dtypes[dtype].mantissa_bits) : 0;
}

/* The precision of the values that a kernel multiplies, or keeps between its passes. */
static double working_epsilon(const struct graph *graph, uint32_t notes)
{
    enum dtype input = graph->tensors[graph->operations[0].inputs[0]].dtype;
    double epsilon = epsilon_of(graph_output(graph)->dtype);

    if (notes & (NOTE_TF32 | NOTE_DOWN_CONVERT))
        return fmax(epsilon, 2 * TF32_EPSILON);
    return DTYPE_BIT(input) & DTYPES_FP8 ? fmax(epsilon, FP8_ACCUMULATOR_EPSILON) : epsilon;
}

/* The deviation that rounding inside a kernel explains, as a share of the scale. */
static double allowance(const struct graph *graph, uint32_t notes)
{
    const struct operation *first = &graph->operations[0];
    double terms = (double)graph_term_count(graph);
    double accumulator = epsilon_of(first->compute);
    double working = working_epsilon(graph, notes);

    if (accumulator == 0)
        return graph->operation_count > 1 ? 8 * epsilon_of(DTYPE_F32) : 0;
    /* Rounding errors of a sum wander as the root of its length. */
    double allowed = 4 * working + accumulator * (16 + 4 * sqrt(terms));
    /* Tensor cores truncate as they add, so theirs pile up in one direction. */
    if (working > accumulator || (notes & NOTE_TENSOR_CORE) ||
        dtypes[graph->tensors[first->inputs[0]].dtype].bytes < 4)
        allowed += accumulator * terms / 8;
    if (notes & LOSSY_METHODS)
        allowed += fmax(32 * working, 1024 * accumulator);
    /* The libraries take tanh from a hardware approximation. */
    if (graph_has_operation(graph, OP_GELU))
        allowed += 0x1p-9;
    return allowed;
}

/* The error that storing the exact value in the output's type brings, however small the value. */
static double least_rounding(const struct graph *graph, enum dtype output)
{
    if (dtypes[output].mantissa_bits == 0)
        return graph->operation_count > 1;
    return output == DTYPE_F16 ? 0x1p-24 : 0;
}

static enum accuracy classify(const struct graph *graph, uint32_t notes, double error)
{
    const struct operation *first = &graph->operations[0];

    if (error > MAX_IMPRECISION)
        return WRONG;
    if (error <= allowance(graph, notes))
        return error <= MAX_ERROR ? ACCURATE : IMPRECISE;
    if (graph->tensors[first->inputs[0]].dtype == DTYPE_F32 &&
        error <= allowance(graph, notes | NOTE_TF32)) {
        bool permitted = first->kind != OP_MATMUL || first->matmul.allow_tf32;
        return permitted && error <= MAX_ERROR ? ACCURATE_AS_TF32 : IMPRECISE;
    }
    /* Some of cuDNN's engines keep partial sums in the output's type, and have no note for it. */
    if (tolerance_wants_exact_data(graph, notes) &&
        error <= allowance(graph, notes | NOTE_REDUCED_PRECISION) && !(notes & LOSSY_METHODS))
        return DOUBTFUL;
    return notes & LOSSY_METHODS ? IMPRECISE : WRONG;
}

bool tolerance_wants_exact_data(const struct graph *graph, uint32_t notes)
{
    /* One term is about scale / sqrt(terms). Transforms round even whole numbers. */
    return graph->operations[0].kind != OP_PERMUTE && !(notes & (NOTE_FFT | NOTE_WINOGRAD)) &&
           graph->operations[0].compute != DTYPE_I32 &&
           allowance(graph, notes) * sqrt((double)graph_term_count(graph)) > 0.5;
}

struct comparison tolerance_compare(const struct graph *graph, uint32_t notes,
                                    const struct expected *expected, const double *actual)
{
    enum dtype output = graph_output(graph)->dtype;
    struct comparison result = {WRONG, 0, 0};
    double epsilon = epsilon_of(output);
    double least = least_rounding(graph, output);
    double worst = 0;

    for (int64_t i = 0; i < expected->count; i++) {
        double value = expected->values[i];
        if (output == DTYPE_I8)
            value = fmin(fmax(value, INT8_MIN), INT8_MAX);
        double deviation = fabs(actual[i] - value) - (epsilon * fabs(value) + least);
        if (isnan(deviation))
            return (struct comparison){WRONG, INFINITY, i};
        if (deviation > worst) {
            worst = deviation;
            result.worst = i;
        }
    }
    result.error = worst > 0 ? worst / expected->scale : 0;
    if (expected->exact)
        result.accuracy = worst <= EXACT_SLACK ? ACCURATE : WRONG;
    else
        result.accuracy = classify(graph, notes, result.error);
    return result;
}
