/* This is the constant table of cuDNN engines that are known to give wrong results. They are banned
 * even without an errata file: by the daemon, and by the preload for calls that no daemon hears of.
 * Any thread may read it. */
#pragma once

#include "proto/result/candidate.h"

/* Returns the pattern of the candidates that are banned for that canonical text, or NULL. A problem
 * has at most one, and it is static. */
const Pretune__Candidate *known_errata_find(const char *problem, const char *cudnn_version);

/* Converts a text such as "9.19.0" to the number that cudnnGetVersion() gives. */
int64_t known_errata_cudnn_version(const char *text);
