/* This module applies pins, bans and errata to an entry's ranking. It is the one place where a
 * ban takes effect on a stored result. The daemon calls pins_and_bans_apply() when it loads or
 * changes an entry, and when the bans or the errata change. A job's worker is given the same
 * patterns, so that it does not try what they exclude.
 *
 * * The module also checks the versions of the families, as family_versions.h describes. It
 * excludes a candidate that was measured with another version of one of our kernels, and marks
 * outdated entries.
 *
 * * A candidate keeps its standing, which is its position in the search's own ranking, so
 * removing a pin, an operator's ban or an erratum restores the order. A ban for a fault erases
 * the standing, and the candidate has to be measured again.
 *
 * * A ban for a fault gives the outcome BANNED, and everything else here gives EXCLUDED. The
 * entry must be a deep copy, since its strings are freed and replaced. The module keeps no
 * state, and any thread may call it. */
#pragma once

#include "daemon/policy/candidates.h"

/* Returns copies of the operator's bans among `bans`, and the errata that hold for the problem.
 * Each is a pattern, which excludes all candidates of its algo that have its knobs. The caller
 * frees them. */
struct candidates pins_and_bans_patterns(const struct candidates *bans, const char *problem,
                                         const Pretune__Environment *environment);

/* Returns the first pattern that excludes the candidate, or NULL. */
const Pretune__Candidate *pins_and_bans_match(const struct candidates *patterns,
                                              const Pretune__Candidate *candidate);

/* Sets each candidate's outcome by the bans, the errata and the family versions, and sorts the
 * ranking. Marks the entry stale if a ban or an erratum has hit a ranked candidate, or an untried
 * one has been freed. Sets `outdated`, and an outdated entry no longer counts as exhaustive.
 * `entry` may be NULL. */
void pins_and_bans_apply(Pretune__Entry *entry, const struct candidates *bans);

/* Returns the pinned candidate, or NULL if there is none or `entry` is NULL. */
const Pretune__Candidate *pins_and_bans_pinned(const Pretune__Entry *entry);

/* Moves the pin to that candidate, or with NULL removes it. If the entry has not tried the
 * candidate, and it is a ranked one, a copy is added. */
void pins_and_bans_pin(Pretune__Entry *entry, const Pretune__Candidate *candidate);
