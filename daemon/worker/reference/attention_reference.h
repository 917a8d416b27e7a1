/* This header defines the reference of attention and of its gradient, in double precision. Each
 * output element takes one row or one column of the scores, which is computed as it is summed. So
 * the reference needs no memory beyond the samples that it returns.
 *
 * The gradient follows from its inputs as they are given: the probabilities are exp(score - stats),
 * and need not add up to 1. The functions are pure. They run on the GPU, and on the host in
 * tests. */
#pragma once

#include "daemon/worker/reference/reference.h"

/* The statistics are logarithms, so their error is that of their sum, as a share of it. With this
 * scale they may be off by one rounding of a probability. */
#define ATTENTION_STATS_SCALE 0.25

enum attention_output {
    OUTPUT_O,
    OUTPUT_STATS,
    OUTPUT_DQ,
    OUTPUT_DK,
    OUTPUT_DV,
    OUTPUT_DBIAS,
};

/* The tensors are those of proto/types/attention.h. One that the problem lacks has no data. */
struct attention_reference {
    enum attention_output output;
    struct view result; /* only its sizes are used */
    struct view q, k, v, o, stats, d_o, scale;
    struct view bias; /* repeated to the sizes of the scores */
    bool causal;
};

/* One score's position. */
struct score_place {
    int64_t batch, head, row, column;
};

/* A sum of terms, each of which is divided by exp(shift) so that none overflows. `weights` is the
 * sum of a softmax's exponentials, and is 0 for a gradient. */
struct attention_sum {
    double shift;
    double weights;
    double terms;
    double squares;
};

SHARED_CODE double attention_element(const struct view *view, int64_t batch, int64_t head,
                                     int64_t row, int64_t column)
{
    return view_value(view, batch * view->strides[0] + head * view->strides[1] +
                                row * view->strides[2] + column * view->strides[3]);
}

/* Returns the head of k and v that a head of q reads. */
SHARED_CODE int64_t attention_key_head(const struct attention_reference *r, int64_t head)
{
    return head / (r->q.dims[1] / r->k.dims[1]);
}

/* Multiplies a row of `left`, which is shaped like q or o, with one of `right`. */
SHARED_CODE double attention_dot(const struct view *left, struct score_place at,
                                 const struct view *right, int64_t right_head, int64_t right_row)
{
    int64_t a =
        at.batch * left->strides[0] + at.head * left->strides[1] + at.row * left->strides[2];
    int64_t b = at.batch * right->strides[0] + right_head * right->strides[1] +
                right_row * right->strides[2];
    double sum = 0;

    for (int64_t i = 0; i < left->dims[3]; i++)
        sum += view_value(left, a + i * left->strides[3]) *
               view_value(right, b + i * right->strides[3]);
    return sum;
}

/* A bias of minus infinity reads as a large finite number, whose exponential is 0 too. */
SHARED_CODE double attention_score(const struct attention_reference *r, struct score_place at)
{
    double product = attention_dot(&r->q, at, &r->k, attention_key_head(r, at.head), at.column);

    return view_value(&r->scale, 0) * product +
           (r->bias.data ? attention_element(&r->bias, at.batch, at.head, at.row, at.column) : 0);
}

/* Returns the size of the scores along dimension `d`. */
SHARED_CODE int64_t attention_scores_size(const struct attention_reference *r, int d)
{
    return d < 3 ? r->q.dims[d] : r->k.dims[2];
}

/* Returns how many scores an output element depends on, the masked ones included. */
SHARED_CODE int64_t attention_term_count(const struct attention_reference *r)
{
    int64_t count = 1;

    if (r->output == OUTPUT_DK || r->output == OUTPUT_DV)
        return r->q.dims[1] / r->k.dims[1] * r->q.dims[2];
    if (r->output != OUTPUT_DBIAS)
        return r->k.dims[2];
    for (int d = 0; d < 4; d++)
        count *= attention_scores_size(r, d) / r->result.dims[d];
    return count;
}

/* Returns the score behind one term of the output element at `output`. */
SHARED_CODE struct score_place attention_place(const struct attention_reference *r,
                                               struct coordinates output, int64_t term)
{
    int64_t *at = output.at;

    if (r->output == OUTPUT_DK || r->output == OUTPUT_DV) {
        at[1] = at[1] * (r->q.dims[1] / r->k.dims[1]) + term / r->q.dims[2];
        at[3] = at[2];
        at[2] = term % r->q.dims[2];
    } else if (r->output != OUTPUT_DBIAS) {
        at[3] = term;
    }
    for (int d = 3; r->output == OUTPUT_DBIAS && d >= 0; d--) {
        int64_t repeats = attention_scores_size(r, d) / r->result.dims[d];
        at[d] += term % repeats;
        term /= repeats;
    }
    struct score_place place = {at[0], at[1], at[2], at[3]};
    return place;
}

/* `element` is the output's position within its head. */
SHARED_CODE struct attention_sum attention_forward_term(const struct attention_reference *r,
                                                        struct score_place at, int64_t element)
{
    double value =
        attention_element(&r->v, at.batch, attention_key_head(r, at.head), at.column, element);
    struct attention_sum term = {attention_score(r, at), 1, value, value * value};

    return term;
}

/* The gradient of a score has a difference in it, and both sides of that count for the scale. */
SHARED_CODE struct attention_sum attention_backward_term(const struct attention_reference *r,
                                                         struct score_place at, int64_t element)
{
    int64_t key_head = attention_key_head(r, at.head);
    double factor =
        exp(attention_score(r, at) - attention_element(&r->stats, at.batch, at.head, at.row, 0));
    double plus = r->output == OUTPUT_DV
                      ? attention_element(&r->d_o, at.batch, at.head, at.row, element)
                      : attention_dot(&r->d_o, at, &r->v, key_head, at.column);
    double minus = r->output == OUTPUT_DV ? 0 : attention_dot(&r->d_o, at, &r->o, at.head, at.row);

    if (r->output == OUTPUT_DQ)
        factor *= attention_element(&r->k, at.batch, key_head, at.column, element);
    if (r->output == OUTPUT_DK)
        factor *= attention_element(&r->q, at.batch, at.head, at.row, element);
    if (r->output == OUTPUT_DQ || r->output == OUTPUT_DK)
        factor *= view_value(&r->scale, 0);
    struct attention_sum term = {0, 0, factor * (plus - minus),
                                 factor * factor * (plus * plus + minus * minus)};
    return term;
}

SHARED_CODE struct attention_sum attention_add(struct attention_sum a, struct attention_sum b)
{
    double shift = fmax(a.shift, b.shift);
    double of_a = a.shift == shift ? 1 : exp(a.shift - shift);
    double of_b = b.shift == shift ? 1 : exp(b.shift - shift);
    struct attention_sum sum = {shift, of_a * a.weights + of_b * b.weights,
                                of_a * a.terms + of_b * b.terms,
                                of_a * of_a * a.squares + of_b * of_b * b.squares};

    return sum;
}

/* Adds up every `step`th term of the output's `index`th element, from `first` on. */
SHARED_CODE struct attention_sum attention_sum_of(const struct attention_reference *r,
                                                  int64_t index, int64_t first, int64_t step)
{
    struct coordinates output = reference_coordinates_in(&r->result, index);
    struct attention_sum sum = {-(double)INFINITY, 0, 0, 0};
    int64_t count = attention_term_count(r);

    for (int64_t term = first; term < count; term += step) {
        struct score_place at = attention_place(r, output, term);
        if (r->causal && at.column > at.row)
            continue;
        sum = attention_add(sum, r->output <= OUTPUT_STATS
                                     ? attention_forward_term(r, at, output.at[3])
                                     : attention_backward_term(r, at, output.at[3]));
    }
    return sum;
}

/* Returns the element that a whole sum stands for, and sets its scale as formula.h defines it. */
SHARED_CODE double attention_result(const struct attention_reference *r, struct attention_sum sum,
                                    double *scale)
{
    double divisor = r->output == OUTPUT_O ? sum.weights : 1;

    *scale = r->output == OUTPUT_STATS ? ATTENTION_STATS_SCALE : sqrt(sum.squares) / divisor;
    return r->output == OUTPUT_STATS ? sum.shift + log(sum.weights) : sum.terms / divisor;
}
