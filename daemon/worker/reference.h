/* The reference: convolutions and matrix products by their definitions, one output element at a
 * time, in double precision. It runs on the GPU, and on the host in tests. */
#ifndef WORKER_REFERENCE_H
#define WORKER_REFERENCE_H

#include "daemon/worker/number.h"

#define CONV_RANK (2 + MAX_SPATIAL)

enum reference_kind {
    REFERENCE_FORWARD,
    REFERENCE_BACKWARD_DATA,
    REFERENCE_BACKWARD_FILTER,
    REFERENCE_MATMUL,
};

/* A convolution has three spatial dimensions here, the first of size 1 if it has two. A product is
 * y = x w. Only the sizes of the output's view are used. */
struct reference {
    enum reference_kind kind;
    struct view x, w, y;
    int64_t pad[MAX_SPATIAL];
    int64_t stride[MAX_SPATIAL];
    int64_t dilation[MAX_SPATIAL];
    bool flip;
    int64_t group_outputs; /* output channels a group */
    int64_t term_count;
};

/* Which output elements are checked: all if there is room, and otherwise an eighth of the samples
 * at each end and one from each of the equal stretches between. */
struct sampling {
    int64_t sample_count;
    int64_t element_count;
};

SHARED_CODE int64_t sampling_index(struct sampling sampling, int64_t sample)
{
    int64_t edge = sampling.sample_count / 8;
    int64_t spare = sampling.element_count - sampling.sample_count;
    int64_t stretches = sampling.sample_count - 2 * edge;

    if (sample < edge)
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

SHARED_CODE struct coordinates reference_coordinates(const struct reference *r, int64_t index)
{
    const struct view *output = r->kind == REFERENCE_BACKWARD_DATA     ? &r->x
                                : r->kind == REFERENCE_BACKWARD_FILTER ? &r->w
                                                                       : &r->y;
    struct coordinates c = {{0}};

    for (int d = CONV_RANK - 1; d >= 0; d--) {
        if (d < output->rank) {
            c.at[d] = index % output->dims[d];
            index /= output->dims[d];
        }
    }
    return c;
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

/* One of the r->term_count products whose sum is the output element at `output`. */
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
    default:
        return reference_matmul(r, output->at, term);
    }
}

#endif
