/* How long tuning a problem is expected to take. */
#pragma once

#include "proto/problem/key.h"

/* In rough milliseconds, and the same on every machine. Only the ratios matter. */
uint64_t cost_of(const struct problem_key *key, Pretune__Effort effort);
