/* What operators lay over a search's ranking: a pin, bans and errata. Each candidate keeps its
 * standing, so that taking any of them back restores the order. */
#pragma once

#include "daemon/policy/candidates.h"

/* The operator's bans among `bans`, and the errata. The caller frees them. */
struct candidates pins_and_bans_patterns(const struct candidates *bans, const char *problem,
                                         const Pretune__Environment *environment);

/* The first of the patterns that excludes the candidate, or NULL. */
const Pretune__Candidate *pins_and_bans_match(const struct candidates *patterns,
                                              const Pretune__Candidate *candidate);

/* Makes the entry agree with the bans and the errata, and marks it stale if that calls for more
 * searching. `entry` may be NULL. */
void pins_and_bans_apply(Pretune__Entry *entry, const struct candidates *bans);

/* NULL if there is none, or no entry. */
const Pretune__Candidate *pins_and_bans_pinned(const Pretune__Entry *entry);

/* Moves the pin to that candidate, or with NULL removes it. A ranked candidate that the entry lacks
 * is added. */
void pins_and_bans_pin(Pretune__Entry *entry, const Pretune__Candidate *candidate);
