/* This module holds a set of candidates outside any entry, such as the bans of a problem. The set
 * owns its items, and all zeros is an empty one. One thread uses a set at a time. */
#pragma once

#include "proto/result/candidate.h"

struct candidates {
    Pretune__Candidate **items;
    size_t count;
};

/* Frees the items, and leaves the set empty. */
void candidates_free(struct candidates *candidates);

/* Frees the item that is the same choice, and returns whether there was one. The order changes. */
bool candidates_remove(struct candidates *candidates, const Pretune__Candidate *candidate);
