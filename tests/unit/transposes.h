/* These helpers make random transposes and check their results, for the tests that follow a
 * kernel's plan on the host. An output holds, for each byte, the offset that it came from. */
#pragma once

#include <stdlib.h>

#include "proto/types/transpose.h"
#include "tests/unit/helpers.h"

static inline bool is_transposed(const struct tensor *source, const int32_t *output)
{
    int element = dtypes[source->dtype].bytes;

    for (int64_t byte = 0; byte < tensor_elements(source) * element; byte++) {
        int64_t index = byte / element;
        int64_t offset = 0;
        for (int d = source->rank - 1; d >= 0; index /= source->dims[d--])
            offset += index % source->dims[d] * source->strides[d];
        if (output[byte] != offset * element + byte % element)
            return false;
    }
    return true;
}

static inline int64_t pick(unsigned *seed, const int64_t *values, size_t count)
{
    return values[(size_t)rand_r(seed) % count];
}
#define PICK(seed, ...) pick(seed, (int64_t[]){__VA_ARGS__}, COUNT_OF(((int64_t[]){__VA_ARGS__})))

static inline void write_random_problem(unsigned *seed, struct text *line)
{
    static const char *const types[] = {"u8", "f16", "f32", "f64"};
    int rank = 2 + rand_r(seed) % (MAX_RANK - 1);
    int64_t dims[MAX_RANK];
    int64_t permutation[MAX_RANK] = {0};
    int64_t room = 40000;

    for (int d = 0; d < rank; d++) {
        int other = rand_r(seed) % (d + 1);
        dims[d] = PICK(seed, 1, 2, 2, 3, 3, 4, 5, 6, 8, 12, 16, 33, 64, 80, 131, 1000);
        dims[d] = dims[d] <= room ? dims[d] : 2;
        room /= dims[d];
        permutation[d] = permutation[other];
        permutation[other] = d;
    }
    text_add(line, "transpose dtype=%s align=%d x=", types[rand_r(seed) % 4],
             (int)PICK(seed, 8, 256, 256));
    text_add_numbers(line, dims, rank, 'x');
    text_add(line, " perm=");
    text_add_numbers(line, permutation, rank, ',');
}
