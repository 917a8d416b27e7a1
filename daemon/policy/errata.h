/* cudnn-frontend's errata file: rules that keep engines from being used. */
#pragma once

#include "daemon/policy/candidates.h"
#include "proto/base/error.h"

struct errata {
    struct erratum *rules;
    size_t count;
};

/* Into all zeros. Free it even after a failure. */
bool errata_read(const char *path, struct errata *errata, struct error *error);
void errata_free(struct errata *errata);

/* Puts the rules into effect, and leaves it the old ones. */
void errata_exchange(struct errata *errata);

/* Whether a file has given any. The known errata always hold. */
bool errata_are_in_effect(void);

/* Adds a pattern, with its reason, for each rule of the file's and each known erratum that holds
 * for the problem in that version. Any thread may call it. */
void errata_add_patterns(const char *problem, const char *cudnn_version,
                         struct candidates *patterns);
