#include "proto/result/filter.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

/* A shorter start of an id could be mistaken for a version's first number. */
#define SHORTEST_ID 4

static bool names_library(const char *build, const char *version, const char *id)
{
    size_t length = strlen(build);

    return (strncmp(version, build, length) == 0 && strchr(".", version[length])) ||
           (length >= SHORTEST_ID && strncasecmp(id, build, length) == 0);
}

bool filter_allows_environment(const Pretune__Filter *filter, const Pretune__Environment *e)
{
    return !filter ||
           ((filter->whole_gpu ? strcmp(e->gpu, filter->gpu) == 0
                               : !!strcasestr(e->gpu, filter->gpu)) &&
            (!*filter->build || names_library(filter->build, e->cudnn_version, e->cudnn_id) ||
             names_library(filter->build, e->cublaslt_version, e->cublaslt_id)));
}

bool filter_narrows_environments(const Pretune__Filter *filter)
{
    return filter && (*filter->gpu || *filter->build);
}

static bool is_listed(const Pretune__Filter *filter, const char *problem)
{
    uint64_t hash = filter_hash(problem);

    return filter->n_problems > 0 &&
           bsearch(&hash, filter->problems, filter->n_problems, sizeof hash, filter_compare_hashes);
}

bool filter_allows_problem(const Pretune__Filter *filter, const char *type, const char *problem)
{
    return !filter || ((!*filter->type || strcasecmp(filter->type, type) == 0) &&
                       (!filter->has_problems || is_listed(filter, problem)));
}

uint64_t filter_hash(const char *problem)
{
    return XXH3_64bits(problem, strlen(problem));
}

int filter_compare_hashes(const void *a, const void *b)
{
    return (*(const uint64_t *)a > *(const uint64_t *)b) -
           (*(const uint64_t *)a < *(const uint64_t *)b);
}
