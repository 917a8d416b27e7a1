/* The reference is the worker's own computation of a problem's outputs, against which candidates
 * are verified. This header defines its operations that sum or search over many elements:
 * convolutions, matrix products, pooling and channel sums. Each follows its definition, one output
 * element at a time, in double precision.
 *
 * The functions are pure. They run on the GPU, and on the host in tests. */
#pragma once

#include <math.h>

#include "daemon/worker/reference/number.h"

#define CONV_RANK (2 + MAX_SPATIAL)

enum reference_kind {
    REFERENCE_FORWARD,
    REFERENCE_BACKWARD_DATA,
    REFERENCE_BACKWARD_FILTER,
    REFERENCE_MATMUL,
    REFERENCE_CHANNELS,    /* each channel's sum of x, or of x w if w has data */
    REFERENCE_SPARSE_ROWS, /* y[scatter[i]] += x[gather[i]] w, for an ascending `scatter` */
    REFERENCE_SPARSE_SUM,  /* y += x[gather[i]]' w[scatter[i]] */
    REFERENCE_POOL_AVERAGE,
    REFERENCE_POOL_BACKWARD, /* of the maximum if `index` has data */
    REFERENCE_POOL_MAX,      /* these two are no sums */
    REFERENCE_POOL_INDEX,
};

/* One such operation with its tensors. A convolution always has three spatial dimensions here, and
 * the first has size 1 if the problem has two. A matrix product is y = x w. A pooling's window has
 * the sizes of w. A tap is one position in a filter or a window. */
struct reference {
    enum reference_kind kind;
    struct view x, w, y;
    int64_t pad[MAX_SPATIAL];
    int64_t stride[MAX_SPATIAL];
    int64_t dilation[MAX_SPATIAL];
    bool flip;
    int64_t group_outputs; /* output channels per group */
    int64_t term_count;
    struct view index;
    bool counts_padding;
    const int32_t *gather, *scatter;
    int64_t rows;
};

/* Says which output elements are checked. With fewer samples than elements, an eighth of the
 * samples lie at each end of the output. The rest is cut into equal stretches, with one sample in
 * each. */
struct sampling {
    int64_t sample_count;
    int64_t element_count;
};

/* Returns the index of the element that the sample checks. */
SHARED_CODE int64_t sampling_index(struct sampling sampling, int64_t sample)
{
    int64_t edge = sampling.sample_count / 8;
    int64_t spare = sampling.element_count - sampling.sample_count;
    int64_t stretches = sampling.sample_count - 2 * edge;

    if (sample < edge || spare == 0)
        return sample;
    if (sample >= edge + stretches)
        return sample + spare;
    int64_t nth = sample - edge;
    int64_t start = spare / stretches * nth + spare % stretches * nth / stretches;
    return sample + start +
           (int64_t)(number_hash((uint64_t)sample) % (uint64_t)(spare / stretches + 1));
}

struct coordinates {
    int64_t at[CONV_RANK];
};

SHARED_CODE struct coordinates reference_coordinates_in(const struct view *view, int64_t index)
{
    struct coordinates c = {{0}};

    for (int d = CONV_RANK - 1; d >= 0; d--) {
        if (d < view->rank) {
            c.at[d] = index % view->dims[d];
            index /= view->dims[d];
        }
    }
    return c;
}

/* Returns the index of the gathered row that is scattered into `row`, or -1 if there is none. */
SHARED_CODE int64_t reference_source_row(const struct reference *r, int64_t row)
{
    int64_t low = 0;

    for (int64_t high = r->rows - 1; low < high;) {
        int64_t middle = (low + high) / 2;
        if (r->scatter[middle] < row)
            low = middle + 1;
        else
            high = middle;
    }
    return r->scatter[low] == row ? low : -1;
}

SHARED_CODE struct coordinates reference_coordinates(const struct reference *r, int64_t index)
{
    bool writes_x = r->kind == REFERENCE_BACKWARD_DATA || r->kind == REFERENCE_POOL_BACKWARD;
    struct coordinates c = reference_coordinates_in(writes_x                               ? &r->x
                                                    : r->kind == REFERENCE_BACKWARD_FILTER ? &r->w
                                                                                           : &r->y,
                                                    index);

    if (r->kind == REFERENCE_SPARSE_ROWS)
        c.at[2] = reference_source_row(r, c.at[0]);
    return c;
}

SHARED_CODE double reference_value(const struct view *view, const int64_t *at)
{
    int64_t offset = 0;

    for (int d = 0; d < CONV_RANK; d++)
        offset += d < view->rank ? at[d] * view->strides[d] : 0;
    return view_value(view, offset);
}

/* How far into the padded input a filter position reaches, relative to an output's origin. */
SHARED_CODE int64_t reference_reach(const struct reference *r, int d, int64_t tap)
{
    return (r->flip ? r->w.dims[d] - 1 - tap : tap) * r->dilation[d - 2] - r->pad[d - 2];
}

/* The terms of y[n, k, p]: each input channel of k's group and each filter position. */
SHARED_CODE double reference_forward(const struct reference *r, const int64_t *y, int64_t term)
{
    int64_t x_at = y[0] * r->x.strides[0];
    int64_t w_at = y[1] * r->w.strides[0];

    for (int d = CONV_RANK - 1; d >= 2; d--) {
        int64_t tap = term % r->w.dims[d];
        int64_t position = y[d] * r->stride[d - 2] + reference_reach(r, d, tap);
        if (position < 0 || position >= r->x.dims[d])
            return 0;
        term /= r->w.dims[d];
        x_at += position * r->x.strides[d];
        w_at += tap * r->w.strides[d];
    }
    int64_t channel = y[1] / r->group_outputs * r->w.dims[1] + term;
    return view_value(&r->x, x_at + channel * r->x.strides[1]) *
           view_value(&r->w, w_at + term * r->w.strides[1]);
}

/* The terms of dx[n, c, i]: each output channel of c's group and each filter position. */
SHARED_CODE double reference_backward_data(const struct reference *r, const int64_t *x,
                                           int64_t term)
{
    int64_t y_at = x[0] * r->y.strides[0];
    int64_t w_at = x[1] % r->w.dims[1] * r->w.strides[1];

    for (int d = CONV_RANK - 1; d >= 2; d--) {
        int64_t tap = term % r->w.dims[d];
        int64_t origin = x[d] - reference_reach(r, d, tap);
        int64_t position = origin / r->stride[d - 2];
        if (origin < 0 || position * r->stride[d - 2] != origin || position >= r->y.dims[d])
            return 0;
        term /= r->w.dims[d];
        y_at += position * r->y.strides[d];
        w_at += tap * r->w.strides[d];
    }
    int64_t channel = x[1] / r->w.dims[1] * r->group_outputs + term;
    return view_value(&r->y, y_at + channel * r->y.strides[1]) *
           view_value(&r->w, w_at + channel * r->w.strides[0]);
}

/* The terms of dw[k, c, tap]: each image and each output position. */
SHARED_CODE double reference_backward_filter(const struct reference *r, const int64_t *w,
                                             int64_t term)
{
    int64_t x_at = (w[0] / r->group_outputs * r->w.dims[1] + w[1]) * r->x.strides[1];
    int64_t y_at = w[0] * r->y.strides[1];

    for (int d = CONV_RANK - 1; d >= 2; d--) {
        int64_t output = term % r->y.dims[d];
        int64_t position = output * r->stride[d - 2] + reference_reach(r, d, w[d]);
        if (position < 0 || position >= r->x.dims[d])
            return 0;
        term /= r->y.dims[d];
        x_at += position * r->x.strides[d];
        y_at += output * r->y.strides[d];
    }
    return view_value(&r->x, x_at + term * r->x.strides[0]) *
           view_value(&r->y, y_at + term * r->y.strides[0]);
}

SHARED_CODE double reference_matmul(const struct reference *r, const int64_t *y, int64_t term)
{
    const int64_t *xs = r->x.strides;
    const int64_t *ws = r->w.strides;

    return view_value(&r->x, y[0] * xs[0] + y[1] * xs[1] + term * xs[2]) *
           view_value(&r->w, y[0] * ws[0] + term * ws[1] + y[2] * ws[2]);
}

SHARED_CODE double reference_channels(const struct reference *r, const int64_t *y, int64_t term)
{
    int64_t at[CONV_RANK] = {0, y[1]};

    for (int d = CONV_RANK - 1; d >= 2; d--) {
        at[d] = term % r->x.dims[d];
        term /= r->x.dims[d];
    }
    at[0] = term;
    return reference_value(&r->x, at) * (r->w.data ? reference_value(&r->w, at) : 1);
}

SHARED_CODE double reference_entry(const struct view *matrix, int64_t row, int64_t column)
{
    return view_value(matrix, row * matrix->strides[0] + column * matrix->strides[1]);
}

/* The last term is what the output held before. */
SHARED_CODE double reference_sparse(const struct reference *r, const int64_t *y, int64_t term)
{
    if (term == r->term_count - 1)
        return reference_entry(&r->y, y[0], y[1]);
    if (r->kind == REFERENCE_SPARSE_SUM)
        return reference_entry(&r->x, r->gather[term], y[0]) *
               reference_entry(&r->w, r->scatter[term], y[1]);
    return y[2] < 0
               ? 0
               : reference_entry(&r->x, r->gather[y[2]], term) * reference_entry(&r->w, term, y[1]);
}

struct taps {
    int64_t first, count;
};

/* Returns the taps of the window at `position` that are not in the padding. */
SHARED_CODE struct taps reference_taps_inside(const struct reference *r, int d, int64_t position)
{
    int64_t start = position * r->stride[d - 2] - r->pad[d - 2];
    int64_t end = r->x.dims[d] - start < r->w.dims[d] ? r->x.dims[d] - start : r->w.dims[d];
    struct taps taps = {start < 0 ? -start : 0, 0};

    taps.count = end - taps.first;
    return taps;
}

SHARED_CODE double reference_window_size(const struct reference *r, const int64_t *y)
{
    int64_t size = 1;

    for (int d = 2; d < CONV_RANK; d++)
        size *= r->counts_padding ? r->w.dims[d] : reference_taps_inside(r, d, y[d]).count;
    return (double)size;
}

/* Returns the input at that tap of y's window, or `padding` if the tap is outside the input. */
SHARED_CODE double reference_window_value(const struct reference *r, const int64_t *y, int64_t tap,
                                          double padding)
{
    int64_t x[CONV_RANK] = {y[0], y[1]};

    for (int d = CONV_RANK - 1; d >= 2; d--) {
        x[d] = y[d] * r->stride[d - 2] + reference_reach(r, d, tap % r->w.dims[d]);
        if (x[d] < 0 || x[d] >= r->x.dims[d])
            return padding;
        tap /= r->w.dims[d];
    }
    return reference_value(&r->x, x);
}

/* The terms of dx[n, c, i]: each window that has i at some tap. */
SHARED_CODE double reference_pool_backward(const struct reference *r, const int64_t *x, int64_t tap)
{
    int64_t y[CONV_RANK] = {x[0], x[1]};
    int64_t rest = tap;

    for (int d = CONV_RANK - 1; d >= 2; d--) {
        int64_t origin = x[d] - reference_reach(r, d, rest % r->w.dims[d]);
        y[d] = origin / r->stride[d - 2];
        if (origin < 0 || y[d] * r->stride[d - 2] != origin || y[d] >= r->y.dims[d])
            return 0;
        rest /= r->w.dims[d];
    }
    if (r->index.data)
        return reference_value(&r->index, y) == (double)tap ? reference_value(&r->y, y) : 0;
    return reference_value(&r->y, y) / reference_window_size(r, y);
}

/* Returns a window's largest value, or its tap. If several taps hold that value, any is right, so
 * the scale is infinite. */
SHARED_CODE double reference_pool_largest(const struct reference *r, int64_t index, double *scale)
{
    struct coordinates y = reference_coordinates(r, index);
    double largest = -HUGE_VAL;
    int64_t found = 0;
    bool tied = false;

    for (int64_t tap = 0; tap < r->term_count; tap++) {
        double value = reference_window_value(r, y.at, tap, -HUGE_VAL);
        tied = value == largest || (tied && value < largest);
        found = value > largest ? tap : found;
        largest = fmax(largest, value);
    }
    if (scale)
        *scale = r->kind == REFERENCE_POOL_MAX ? fabs(largest) : tied ? INFINITY : 1;
    return r->kind == REFERENCE_POOL_MAX ? largest : (double)found;
}

/* Returns one of the r->term_count terms whose sum is the output element at `output`. */
SHARED_CODE double reference_term(const struct reference *r, const struct coordinates *output,
                                  int64_t term)
{
    switch (r->kind) {
    case REFERENCE_FORWARD:
        return reference_forward(r, output->at, term);
    case REFERENCE_BACKWARD_DATA:
        return reference_backward_data(r, output->at, term);
    case REFERENCE_BACKWARD_FILTER:
        return reference_backward_filter(r, output->at, term);
    case REFERENCE_CHANNELS:
        return reference_channels(r, output->at, term);
    case REFERENCE_SPARSE_ROWS:
    case REFERENCE_SPARSE_SUM:
        return reference_sparse(r, output->at, term);
    case REFERENCE_POOL_AVERAGE:
        return reference_window_value(r, output->at, term, 0) /
               reference_window_size(r, output->at);
    case REFERENCE_POOL_BACKWARD:
        return reference_pool_backward(r, output->at, term);
    default:
        return reference_matmul(r, output->at, term);
    }
}
