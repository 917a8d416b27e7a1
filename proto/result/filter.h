/* A Filter message says which records a command such as `pretune export` is about. This module
 * tests a record's environment and problem against one. A NULL filter allows everything. The module
 * keeps no state, and any thread may call it. */
#pragma once

#include "proto/base/error.h"

bool filter_allows_environment(const Pretune__Filter *filter,
                               const Pretune__Environment *environment);

/* Says whether the filter names a GPU or a library build. */
bool filter_narrows_environments(const Pretune__Filter *filter);

/* `problem` is a canonical text or a topology. */
bool filter_allows_problem(const Pretune__Filter *filter, const char *type, const char *problem);

/* Returns the hash of a problem that Filter.problems holds. */
uint64_t filter_hash(const char *problem);

/* Compares two such hashes, for qsort() and bsearch(). */
int filter_compare_hashes(const void *a, const void *b);
