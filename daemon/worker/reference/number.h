/* This header converts tensor elements of any type to and from doubles, and reads and writes them
 * through views. The functions keep no state, and run on the GPU and on the host. They use no
 * vendor code, so that the reference shares nothing with what it checks. */
#pragma once

#include <string.h>

#include "client/gpu/runtime/kernel.h"

struct number_format {
    int bytes;
    int mantissa_bits;       /* 0 for an integer, which is read as signed */
    uint64_t exponent_mask;  /* 0 for an integer */
    uint64_t nonfinite_mask; /* all set in NaN and infinity */
    double rebias;           /* 2^(1023 - the format's exponent bias) */
};

/* A tensor in memory, which the view does not own. Strides and offsets count elements. */
struct view {
    void *data;
    struct number_format format;
    int rank;
    int64_t dims[MAX_RANK];
    int64_t strides[MAX_RANK];
};

SHARED_CODE uint64_t number_sign_bit(const struct number_format *format)
{
    return UINT64_C(1) << (8 * format->bytes - 1);
}

SHARED_CODE uint64_t number_all_bits(const struct number_format *format)
{
    return number_sign_bit(format) * 2 - 1;
}

/* A small float's exponent and mantissa, moved to where a double has them, are its value divided by
 * `rebias`. That holds for subnormals too. Non-finite values come out as large finite ones. */
SHARED_CODE double number_decode(const struct number_format *format, uint64_t bits)
{
    uint64_t sign = number_sign_bit(format);
    uint64_t wide = (bits & (sign - 1)) << (52 - format->mantissa_bits);
    double magnitude;

    if (format->mantissa_bits == 0)
        return (double)(int64_t)((bits ^ sign) - sign);
    memcpy(&magnitude, &wide, sizeof magnitude);
    return (bits & sign ? -magnitude : magnitude) * format->rebias;
}

/* `value` must be in range. Floats round towards zero, and integers to the nearest. */
SHARED_CODE uint64_t number_encode(const struct number_format *format, double value)
{
    double magnitude = (value < 0 ? -value : value) * (1 / format->rebias);
    uint64_t wide;

    if (format->mantissa_bits == 0)
        return (uint64_t)(int64_t)(value + (value < 0 ? -0.5 : 0.5)) & number_all_bits(format);
    memcpy(&wide, &magnitude, sizeof wide);
    return wide >> (52 - format->mantissa_bits) | (value < 0 ? number_sign_bit(format) : 0);
}

SHARED_CODE bool number_is_finite(const struct number_format *format, uint64_t bits)
{
    return format->mantissa_bits == 0 || (bits & format->nonfinite_mask) != format->nonfinite_mask;
}

/* True for integers, and for floats that arithmetic by one leaves as they are. */
SHARED_CODE bool number_is_ordinary(const struct number_format *format, uint64_t bits)
{
    return format->mantissa_bits == 0 ||
           ((bits & format->exponent_mask) != 0 && number_is_finite(format, bits));
}

/* The SplitMix64 finalizer. */
SHARED_CODE uint64_t number_hash(uint64_t value)
{
    value = (value ^ value >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    value = (value ^ value >> 27) * UINT64_C(0x94d049bb133111eb);
    return value ^ value >> 31;
}

SHARED_CODE uint64_t view_bits(const struct view *view, int64_t offset)
{
    switch (view->format.bytes) {
    case 1:
        return ((const uint8_t *)view->data)[offset];
    case 2:
        return ((const uint16_t *)view->data)[offset];
    case 4:
        return ((const uint32_t *)view->data)[offset];
    default:
        return ((const uint64_t *)view->data)[offset];
    }
}

SHARED_CODE void view_set_bits(const struct view *view, int64_t offset, uint64_t bits)
{
    switch (view->format.bytes) {
    case 1:
        ((uint8_t *)view->data)[offset] = (uint8_t)bits;
        break;
    case 2:
        ((uint16_t *)view->data)[offset] = (uint16_t)bits;
        break;
    case 4:
        ((uint32_t *)view->data)[offset] = (uint32_t)bits;
        break;
    default:
        ((uint64_t *)view->data)[offset] = bits;
    }
}

SHARED_CODE double view_value(const struct view *view, int64_t offset)
{
    return number_decode(&view->format, view_bits(view, offset));
}

/* Returns the offset of the `index`th element, counting with the last dimension fastest. */
SHARED_CODE int64_t view_offset(const struct view *view, int64_t index)
{
    int64_t offset = 0;

    for (int d = view->rank - 1; d > 0; d--) {
        offset += index % view->dims[d] * view->strides[d];
        index /= view->dims[d];
    }
    return offset + index * view->strides[0];
}
