/* This header generates test data. Each element follows from a seed and its index alone, so the GPU
 * and the host produce the same values in any order. test_data.c chooses what each input gets. */
#pragma once

#include "daemon/worker/reference/reference.h"

#define MASKED_ONE_IN 8
#define NEIGHBOUR_RUN 8
#define NEIGHBOUR_LEAP INT64_C(2654435761) /* a prime above any number of runs */

enum fill_kind {
    FILL_UNIFORM, /* within midpoint +- parameter */
    FILL_SIGNS,   /* 1 or -1 with probability `parameter`, and otherwise 0 */
    FILL_BITS,    /* any pattern but all ones; the first are NaN, negative zero and subnormal */
    FILL_NAN,
    FILL_MASK, /* uniform, with minus infinity in some places, but never at a multiple of `pitch` */
    FILL_TAPS, /* for each of the pooling's windows, a tap that is not padding */
    /* These are a sparse product's scatter and gather indices. The first `rows` of each are
     * distinct. */
    FILL_POINTS,     /* ascending, with uneven gaps */
    FILL_NEIGHBOURS, /* in short runs of near points, which lie far apart */
};

struct fill {
    struct view view;
    int64_t count;
    enum fill_kind kind;
    double midpoint;
    double parameter;
    uint64_t seed;
    int64_t pitch;
    int64_t rows;
    int64_t points;
    struct reference pool;
};

SHARED_CODE uint64_t fill_pattern(const struct number_format *format, int64_t index,
                                  uint64_t random)
{
    uint64_t bits = random & number_all_bits(format);
    uint64_t mantissa = ((UINT64_C(1) << format->mantissa_bits) - 1) >> 1;

    if (format->mantissa_bits > 0 && index % 16 == 0) /* a signalling NaN */
        return format->exponent_mask | (random & mantissa) | 1;
    if (format->mantissa_bits > 0 && index % 16 == 1)
        return number_sign_bit(format);
    if (format->mantissa_bits > 0 && index % 16 == 2)
        return (random & mantissa) | 1;
    return bits == number_all_bits(format) ? bits - 1 : bits;
}

SHARED_CODE int64_t fill_tap(const struct reference *pool, int64_t index, uint64_t random)
{
    struct coordinates window = reference_coordinates_in(&pool->y, index);
    int64_t tap = 0;

    for (int d = 2; d < CONV_RANK; d++) {
        struct taps inside = reference_taps_inside(pool, d, window.at[d]);
        random = number_hash(random);
        tap = tap * pool->w.dims[d] + inside.first + (int64_t)(random % (uint64_t)inside.count);
    }
    return tap;
}

/* Cuts the points into `rows` equal stretches, and returns a point of the `nth`. Beyond `rows` it
 * returns the last point, which is always sampled, so that a kernel which reads too many indices is
 * caught. */
SHARED_CODE int64_t fill_point(const struct fill *fill, int64_t nth, uint64_t random)
{
    int64_t first = nth * fill->points / fill->rows;
    int64_t count = (nth + 1) * fill->points / fill->rows - first;

    return nth < fill->rows ? first + (int64_t)(random % (uint64_t)count) : fill->points - 1;
}

SHARED_CODE int64_t fill_neighbour(const struct fill *fill, int64_t index, uint64_t random)
{
    int64_t runs = fill->rows / NEIGHBOUR_RUN;
    int64_t run = index / NEIGHBOUR_RUN;

    return fill_point(
        fill,
        run < runs ? run * NEIGHBOUR_LEAP % runs * NEIGHBOUR_RUN + index % NEIGHBOUR_RUN : index,
        random);
}

SHARED_CODE uint64_t fill_bits(const struct fill *fill, int64_t index)
{
    const struct number_format *format = &fill->view.format;
    uint64_t random = number_hash(fill->seed + (uint64_t)index * UINT64_C(0x9e3779b97f4a7c15));
    double unit = (double)(int64_t)random * 0x1p-63;

    if (fill->kind == FILL_MASK && index % fill->pitch != 0 && random % MASKED_ONE_IN == 0)
        return number_sign_bit(format) | format->exponent_mask;
    switch (fill->kind) {
    case FILL_MASK:
    case FILL_UNIFORM:
        return number_encode(format, fill->midpoint + unit * fill->parameter);
    case FILL_SIGNS:
        return number_encode(format, unit <= -fill->parameter || unit >= fill->parameter ? 0
                                     : unit < 0                                          ? -1
                                                                                         : 1);
    case FILL_BITS:
        return fill_pattern(format, index, random);
    case FILL_NAN:
        return number_all_bits(format);
    case FILL_TAPS:
        return (uint64_t)fill_tap(&fill->pool, index, random);
    case FILL_POINTS:
        return (uint64_t)fill_point(fill, index, random);
    default:
        return (uint64_t)fill_neighbour(fill, index, random);
    }
}

SHARED_CODE void fill_element(const struct fill *fill, int64_t index)
{
    view_set_bits(&fill->view, view_offset(&fill->view, index), fill_bits(fill, index));
}
