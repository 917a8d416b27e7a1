/* Which records a command is about. A NULL filter allows all. */
#pragma once

#include "proto/base/error.h"

bool filter_allows_environment(const Pretune__Filter *filter,
                               const Pretune__Environment *environment);
bool filter_narrows_environments(const Pretune__Filter *filter);

/* `problem` is a canonical text or a topology. */
bool filter_allows_problem(const Pretune__Filter *filter, const char *type, const char *problem);

/* As Filter.problems holds it. The comparison is for qsort() and bsearch(). */
uint64_t filter_hash(const char *problem);
int filter_compare_hashes(const void *a, const void *b);
