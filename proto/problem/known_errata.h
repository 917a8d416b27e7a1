/* This is the constant table of cuDNN engines that are known to give wrong results. They are banned
 * even without an errata file: by the daemon, and by the preload for calls that no daemon hears of.
 * Any thread may read it. */
#pragma once

#include "proto/result/candidate.h"

/* Returns the next pattern of candidates that are banned for that canonical text, or NULL at the
 * end. A pattern is static. `*cursor` starts at 0. Of the environment, only the compute capability
 * and the versions count, and a version that is empty counts as the oldest. */
const Pretune__Candidate *
known_errata_next(const char *problem, const Pretune__Environment *environment, size_t *cursor);

/* Converts a text such as "9.19.0" to the number that cuDNN or cuBLASLt gives as its version. */
int64_t known_errata_version(const char *text);
