#include "proto/families/family_table.h"

#include <string.h>

#define DEFINE_FAMILY(id, name, version, library, kernels, is_extra, supports)         \
    const struct family id##_family = {name,    version,  PRETUNE__LIBRARY__##library, \
                                       kernels, is_extra, supports};
FAMILY_TABLE(DEFINE_FAMILY)

#define LIST_FAMILY(id, ...) &id##_family,
const struct family *const family_table[] = {FAMILY_TABLE(LIST_FAMILY) NULL};

const struct family *family_find(const char *name)
{
    const struct family *const *family = family_table;

    while (*family && strcmp((*family)->name, name) != 0)
        family++;
    return *family;
}

const Pretune__Candidate *family_best_for_programs(const Pretune__Entry *entry,
                                                   const Pretune__Constraints *constraints)
{
    const Pretune__Candidate *extra = NULL;

    for (size_t i = 0; i < entry->n_candidates; i++) {
        const Pretune__Candidate *candidate = entry->candidates[i];
        if (candidate->outcome != OUTCOME_RANKED ||
            !constraints_allow_candidate(constraints, candidate))
            continue;
        const struct family *family = family_find(candidate->family);
        if (!family || !family->is_extra)
            return candidate;
        if (!extra)
            extra = candidate;
    }
    return extra;
}

uint32_t family_version_of(const Pretune__Candidate *candidate)
{
    return candidate->family_version ? candidate->family_version : 1;
}
