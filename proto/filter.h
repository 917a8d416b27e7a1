/* Which records an export, an import or a retune is about. A NULL filter allows all. */
#ifndef PROTO_FILTER_H
#define PROTO_FILTER_H

#include "proto/error.h"

bool filter_allows_environment(const Pretune__Filter *filter,
                               const Pretune__Environment *environment);

/* `problem` is a canonical text or a topology. */
bool filter_allows_problem(const Pretune__Filter *filter, const char *type, const char *problem);

/* As Filter.problems holds it. The comparison is for qsort() and bsearch(). */
uint64_t filter_hash(const char *problem);
int filter_compare_hashes(const void *a, const void *b);

#endif
