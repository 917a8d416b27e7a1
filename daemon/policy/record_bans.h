/* The bans and lifts of a record as a set, in memory. A ban is identified by its choice and by the
 * time at which it was made, and a lift names exactly the bans that it takes back. So a ban that
 * another node made stays, even if it is of the same choice, and the order of merges does not
 * matter. Each record here owns its bans and lifts. */
#pragma once

#include "proto/base/error.h"

/* The record's lifts, which are added if it has none. */
Pretune__Lifts *ban_set_lifts(Pretune__Record *record);

/* Sorts the bans and the lifts, and drops repeats, lifted bans and whatever is past the limits. The
 * other functions take only records that are in this form, and leave them so. */
void ban_set_arrange(Pretune__Record *record);

/* Copies the bans and lifts of `from`, which may be in any form. */
void ban_set_unite(Pretune__Record *to, const Pretune__Record *from);

/* Lifts the bans of that choice, or with NULL all of them. Returns how many there were. */
size_t ban_set_lift(Pretune__Record *record, const Pretune__Candidate *choice);

bool ban_set_has(const Pretune__Record *record, const Pretune__Ban *ban);
bool ban_set_is_empty(const Pretune__Record *record);
bool ban_set_equal(const Pretune__Record *a, const Pretune__Record *b);

/* Several bans of one choice count once. */
size_t ban_set_count_choices(const Pretune__Record *record);
