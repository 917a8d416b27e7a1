/* A replacement is a candidate that the preload runs in place of a program's own call. This module
 * has the one rule that decides whether a call gets one, for the daemon and for `pretune explain`.
 * It keeps no state, and any thread may call it. */
#pragma once

#include "proto/result/candidate.h"

struct replacement_terms {
    const Pretune__Constraints *of_call; /* what the program's call can run itself */
    const Pretune__Constraints *allowed; /* what the preload can run */
    /* Says whether a candidate that needs compiling has a stored plan. NULL takes it that all do.
     */
    bool (*has_plan)(const Pretune__Entry *entry, size_t place);
};

/* Returns the place, from 1, of the entry's candidate that is to replace `original`, or 0. That is
 * the best one which the call cannot run itself, which has no numerical note that the original
 * lacks, and which is pinned or clearly faster, with its time on the host included. */
size_t replacement_find(const Pretune__Entry *entry, const Pretune__Candidate *original,
                        const struct replacement_terms *terms);
