/* This is the set of bans and errata that hold for one problem: those of every daemon that was
 * asked, and the known errata. The hooks check whatever reaches the program against it, the
 * library's own suggestions too.
 *
 * The set owns copies of its items. Threads may share one that no longer changes. */
#pragma once

#include "client/gpu/runtime/choice.h"

/* All zeros is an empty set. */
struct bans {
    size_t count;
    Pretune__Candidate **items;
};

/* Adds a copy of the ban, unless it is NULL or memory has run out. */
void bans_add(struct bans *bans, const Pretune__Candidate *ban);
void bans_free(struct bans *bans);

/* Returns the first ban that holds for the choice, or NULL. */
const Pretune__Candidate *bans_find(const struct bans *bans, const char *family,
                                    const struct choice *choice);

/* Says whether each of `others` is among the bans. */
bool bans_include(const struct bans *bans, const struct bans *others);

/* Says whether any ban names the algo, and so may hold for some of its knobs. */
bool bans_name_algo(const struct bans *bans, int64_t algo_id);
