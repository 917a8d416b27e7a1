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

uint32_t family_version_of(const Pretune__Candidate *candidate)
{
    return candidate->family_version ? candidate->family_version : 1;
}
