/* What the targets of libFuzzer share. A target aborts where a property does not hold. */
#pragma once

#include "proto/base/memory.h"
#include "proto/problem/key.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes);

#define HOLDS(property) \
    if (!(property))    \
    abort()

/* The key's own line gives the key again, and its canonical text the same without an exact graph.
 */
static inline void check_round_trip(const struct problem_key *key)
{
    struct problem_key again;
    struct error error;

    HOLDS(key_read(key_line(key), &again, &error));
    HOLDS(again.type == key->type && strcmp(again.canonical, key->canonical) == 0 &&
          strcmp(again.exact, key->exact) == 0);
    key_free(&again);
    HOLDS(key_read(key->canonical, &again, &error));
    HOLDS(again.type == key->type && strcmp(again.canonical, key->canonical) == 0 && !*again.exact);
    key_free(&again);
}
