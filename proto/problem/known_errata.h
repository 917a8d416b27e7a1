/* Engines of cuDNN's that are known to give wrong results. They are banned with no errata file, by
 * the daemon and, for the calls that no daemon hears of, by the preload. */
#pragma once

#include "proto/result/candidate.h"

/* The pattern of what is banned for that canonical text, or NULL. It lasts for good. A problem has
 * at most one. */
const Pretune__Candidate *known_errata_find(const char *problem, const char *cudnn_version);

/* As cudnnGetVersion() gives it, from "9.19.0". */
int64_t cudnn_version_number(const char *text);
