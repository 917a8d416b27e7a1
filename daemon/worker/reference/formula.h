/* This header defines the reference's operations whose result depends on one element of each input,
 * such as additions and activations. The functions are pure, and run on the GPU and on the host.
 *
 * Each value comes with a scale, which is the size of the numbers that were rounded on the way to
 * it. A candidate's error is measured relative to that scale. */
#pragma once

#include <math.h>

#include "daemon/worker/reference/number.h"
#include "proto/graph/operation.h"

/* A ReLU's input this close to zero, as a share of its scale, may fall on either side. */
#define FORMULA_EDGE 0x1p-6
#define FORMULA_NUDGE 0x1p-20

/* An input of a formula. It is a whole tensor in `view` or, if `values` is set, an earlier result
 * at the same sampled elements. */
struct operand {
    struct view view; /* repeated to the result's sizes */
    const double *values;
    const double *scales;
    int scale_step; /* 0 if all values share one scale, and otherwise 1 */
};

/* For OP_BN_BACKWARD, x and dy are replaced by each channel's sums of x dy and of dy. */
struct formula {
    enum operation_kind kind;
    int output;
    int input_count;
    double factors[2];
    double term_count; /* of those sums */
    struct operand inputs[MAX_INPUTS];
};

SHARED_CODE double formula_finalize(int output, const double *in)
{
    double count = in[FINALIZE_COUNT];
    double decay = in[FINALIZE_DECAY];
    double mean = in[FINALIZE_SUM] / count;
    double variance = in[FINALIZE_SQUARED_SUM] / count - mean * mean;
    double inv_std = 1 / sqrt(variance + in[FINALIZE_EPSILON]);

    switch (output) {
    case FINALIZE_NEXT_MEAN:
        return (1 - decay) * in[FINALIZE_RUNNING_MEAN] + decay * mean;
    case FINALIZE_NEXT_VARIANCE:
        return (1 - decay) * in[FINALIZE_RUNNING_VARIANCE] + decay * variance * count / (count - 1);
    case FINALIZE_SAVED_MEAN:
        return mean;
    case FINALIZE_SAVED_INV_STD:
        return inv_std;
    case FINALIZE_EQUIVALENT_SCALE:
        return in[FINALIZE_SCALE] * inv_std;
    default:
        return in[FINALIZE_BIAS] - in[FINALIZE_SCALE] * inv_std * mean;
    }
}

SHARED_CODE double formula_bn_backward(int output, double count, const double *in)
{
    double dbeta = in[BACKWARD_DY];
    double dgamma = (in[BACKWARD_X] - in[BACKWARD_MEAN] * dbeta) * in[BACKWARD_INV_STD];
    double a = in[BACKWARD_GAMMA] * in[BACKWARD_INV_STD];
    double b = -a * in[BACKWARD_INV_STD] * dgamma / count;

    switch (output) {
    case BACKWARD_DGAMMA:
        return dgamma;
    case BACKWARD_DBETA:
        return dbeta;
    case BACKWARD_A:
        return a;
    case BACKWARD_B:
        return b;
    default:
        return -a * dbeta / count - b * in[BACKWARD_MEAN];
    }
}

SHARED_CODE double formula_value(const struct formula *formula, const double *in)
{
    double x = in[0];

    switch (formula->kind) {
    case OP_ADD:
        return formula->factors[0] * x + formula->factors[1] * in[1];
    case OP_SUB:
        return x - in[1];
    case OP_MUL:
        return formula->factors[0] * x * formula->factors[1] * in[1];
    case OP_MIN:
        return fmin(x, in[1]);
    case OP_MAX:
        return fmax(x, in[1]);
    case OP_RELU_BACKWARD:
        return x > 0 ? in[1] : 0;
    case OP_RELU:
        return fmax(x, 0.0);
    case OP_GELU:
        return x / 2 * (1 + tanh(M_2_SQRTPI * M_SQRT1_2 * (x + 0.044715 * x * x * x)));
    case OP_GELU_ERF:
        return x / 2 * (1 + erf(x * M_SQRT1_2));
    case OP_SIGMOID:
        return 1 / (1 + exp(-x));
    case OP_TANH:
        return tanh(x);
    case OP_SWISH:
        return x / (1 + exp(-x));
    case OP_BN_FINALIZE:
        return formula_finalize(formula->output, in);
    case OP_BN_BACKWARD:
        return formula_bn_backward(formula->output, formula->term_count, in);
    default:
        return x;
    }
}

/* Returns the scale of the result. A minimum, a maximum or an activation passes its inputs' scale
 * on, even where it is flat. For the other operations, the scale is the most that a change of any
 * input by its scale moves the result. An infinite scale means that any value may be right. */
SHARED_CODE double formula_scale(const struct formula *formula, double *in, const double *scales)
{
    double value = formula_value(formula, in);
    double scale = 0;

    if (formula->kind == OP_RELU_BACKWARD)
        return fabs(in[0]) < FORMULA_EDGE * scales[0] ? INFINITY : scales[1];
    for (int i = 0; i < formula->input_count; i++) {
        double original = in[i];
        if ((formula->kind >= OP_MIN && formula->kind <= OP_SWISH) || scales[i] == INFINITY) {
            scale = fmax(scale, scales[i]);
            continue;
        }
        in[i] += FORMULA_NUDGE * scales[i];
        scale = fmax(scale, fabs(formula_value(formula, in) - value) / FORMULA_NUDGE);
        in[i] = original;
    }
    return scale;
}

/* Returns the result for the `sample`th sampled element, which is the `index`th of all elements.
 * `scale` may be NULL. */
SHARED_CODE double formula_at(const struct formula *formula, int64_t sample, int64_t index,
                              double *scale)
{
    double in[MAX_INPUTS] = {0};
    double scales[MAX_INPUTS] = {0};

    for (int i = 0; i < formula->input_count; i++) {
        const struct operand *input = &formula->inputs[i];
        in[i] = input->values ? input->values[sample]
                              : view_value(&input->view, view_offset(&input->view, index));
        scales[i] = input->values ? input->scales[sample * input->scale_step] : fabs(in[i]);
    }
    if (scale)
        *scale = formula_scale(formula, in, scales);
    return formula_value(formula, in);
}
