/* The bans and errata that hold for one problem: those of every daemon that was asked, and the
 * known errata. Whatever reaches the program is checked against them. */
#pragma once

#include "client/gpu/runtime/choice.h"

/* All zeros is none. */
struct bans {
    size_t count;
    Pretune__Candidate **items;
};

/* Adds a copy, unless `ban` is NULL. */
void bans_add(struct bans *bans, const Pretune__Candidate *ban);
void bans_free(struct bans *bans);

/* The first that holds for the choice, or NULL. */
const Pretune__Candidate *bans_find(const struct bans *bans, const char *family,
                                    const struct choice *choice);

/* Whether one may hold for some knobs of the algo. */
bool bans_name_algo(const struct bans *bans, int64_t algo_id);
