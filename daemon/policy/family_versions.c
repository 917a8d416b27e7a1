#include "daemon/policy/family_versions.h"

#include <sys/param.h>

#include "proto/base/memory.h"
#include "proto/problem/problem.h"

/* What an entry that names no families has covered: those of release 0.1.0, each at version 1. This
 * describes stored data, so it does not follow the table. */
static const struct {
    const char *name;
    unsigned classes;
    const char *only_type;
} first_release[] = {
    {"cublaslt", CLASS_MATMUL, NULL},
    {"cublaslt_transform", CLASS_TRANSPOSE, NULL},
    {"cudnn", CLASS_GRAPH | CLASS_CAPTURED | CLASS_MATMUL, NULL},
    {"cudnn_legacy", CLASS_LEGACY_CONV, NULL},
    {"cudnn_transform", CLASS_TRANSPOSE, NULL},
    {"gather_cublaslt_scatter", CLASS_SPARSE, NULL},
    {"pretune", CLASS_TRANSPOSE, NULL},
    {"pretune_norm", CLASS_GRAPH, "batchnorm_inference"},
    {"pretune_sparse", CLASS_SPARSE, NULL},
};

/* With a NULL name, counts all families. */
static uint64_t count_in_first_release(const char *type_name, const char *name)
{
    const struct problem_type *type = problem_type_find(type_name, &(struct error){0});
    uint64_t count = 0;

    for (size_t i = 0; type && i < COUNT_OF(first_release); i++)
        count +=
            (!name || strcmp(first_release[i].name, name) == 0) &&
            (first_release[i].classes & type->class) &&
            (!first_release[i].only_type || strcmp(first_release[i].only_type, type->name) == 0);
    return count;
}

/* Returns the version at which the family was searched, or 0. With a NULL name, sums all. */
static uint64_t sum_versions(const Pretune__Entry *entry, const char *name)
{
    uint64_t sum = 0;

    if (entry->n_searched == 0)
        return count_in_first_release(entry->type, name);
    for (size_t i = 0; i < entry->n_searched; i++)
        if (!name || strcmp(entry->searched[i]->name, name) == 0)
            sum += entry->searched[i]->version;
    return sum;
}

static int compare_names(const void *a, const void *b)
{
    return strcmp((*(Pretune__SearchedFamily *const *)a)->name,
                  (*(Pretune__SearchedFamily *const *)b)->name);
}

void family_versions_record(Pretune__Entry *entry, const Pretune__Entry *limit,
                            const struct family *left_out)
{
    struct problem problem;
    bool is_read = problem_parse(entry->problem, &problem, &(struct error){0});

    for (const struct family *const *family = family_table; is_read && *family; family++) {
        uint64_t most = limit ? sum_versions(limit, (*family)->name) : UINT32_MAX;
        if (most == 0 || *family == left_out || !(*family)->supports(&problem))
            continue;
        Pretune__SearchedFamily *searched = NEW(Pretune__SearchedFamily);
        pretune__searched_family__init(searched);
        searched->name = must_strdup((*family)->name);
        searched->version = (uint32_t)MIN((*family)->version, most);
        APPEND(entry->searched, entry->n_searched) = searched;
    }
    if (entry->n_searched > 1)
        qsort(entry->searched, entry->n_searched, sizeof(Pretune__SearchedFamily *), compare_names);
}

bool family_versions_are_outdated(const Pretune__Entry *entry)
{
    struct problem problem;

    if (!problem_parse(entry->problem, &problem, &(struct error){0}))
        return false;
    for (const struct family *const *family = family_table; *family; family++)
        if ((*family)->supports(&problem) &&
            sum_versions(entry, (*family)->name) < (*family)->version)
            return true;
    return false;
}

uint64_t family_versions_width(const Pretune__Entry *entry)
{
    return sum_versions(entry, NULL);
}

bool family_versions_differ(const Pretune__Candidate *candidate)
{
    const struct family *family = family_find(candidate->family);

    return family && family->version != family_version_of(candidate);
}

static bool runs_changed_kernel(const Pretune__Candidate *candidate)
{
    return family_versions_differ(candidate) &&
           family_find(candidate->family)->kernels == OWN_KERNELS;
}

bool family_versions_invalidate_time(const Pretune__Candidate *candidate)
{
    return candidate->standing && candidate->time_us > 0 && runs_changed_kernel(candidate);
}

bool family_versions_end_ban(const Pretune__Candidate *ban)
{
    return ban->outcome == OUTCOME_BANNED && runs_changed_kernel(ban) &&
           family_version_of(ban) < family_find(ban->family)->version;
}
