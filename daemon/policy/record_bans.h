/* This module treats the bans and lifts in a record as sets, so that records can be merged. A lift
 * is the fact that a pin or a ban was taken back. Applying bans to an entry is the job of
 * pins_and_bans.h.
 *
 * A ban is identified by its choice and by the time at which it was made, and a lift names exactly
 * the bans that it takes back. So a ban that another node made stays, even if it is of the same
 * choice, and the order of merges does not matter.
 *
 * Each record must own its bans and lifts. The module keeps no state, and any thread may call
 * it. */
#pragma once

#include "proto/base/error.h"

/* Returns the record's lifts, and adds an empty set if it has none. */
Pretune__Lifts *record_bans_lifts(Pretune__Record *record);

/* Sorts the bans and the lifts, and drops repeats, lifted bans and whatever is past the limits. The
 * functions below take only records that are in this form, and leave them so. */
void record_bans_arrange(Pretune__Record *record);

/* Adds copies of the bans and lifts of `from`, which need not be arranged. */
void record_bans_unite(Pretune__Record *to, const Pretune__Record *from);

/* Lifts the bans of that choice, or with NULL all of them. Returns how many there were. */
size_t record_bans_lift(Pretune__Record *record, const Pretune__Candidate *choice);

bool record_bans_contain(const Pretune__Record *record, const Pretune__Ban *ban);
bool record_bans_are_empty(const Pretune__Record *record);
bool record_bans_are_equal(const Pretune__Record *a, const Pretune__Record *b);

/* Returns how many choices are banned. Several bans of one choice count once. */
size_t record_bans_count_choices(const Pretune__Record *record);
