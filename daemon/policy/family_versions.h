/* This module compares what a stored result has covered with this version's table of families.
 *
 * An entry is outdated if a family that supports its problem was not searched, or was searched at
 * an earlier version. Such an entry is still served, and goes into the backlog to be extended. The
 * extension keeps what the unchanged families have measured, and tries the others again.
 *
 * A candidate that runs a kernel of ours is served only by the version of its family that timed and
 * verified it. A ban for a fault of such a kernel ends with the next version.
 *
 * The module keeps no state, and any thread may call it. */
#pragma once

#include "proto/families/family_table.h"

/* Gives an entry that names no families those that support its problem. With a `limit`, it gets
 * no family and no version that that entry lacks. Nor does it get `left_out`, which may be NULL. */
void family_versions_record(Pretune__Entry *entry, const Pretune__Entry *limit,
                            const struct family *left_out);

/* Parses the entry's problem, so a caller that asks often keeps the answer in `entry->outdated`. */
bool family_versions_are_outdated(const Pretune__Entry *entry);

/* Returns a number that grows with every new family and every new version. It depends on the entry
 * alone, so that daemons with different tables order results alike. */
uint64_t family_versions_width(const Pretune__Entry *entry);

/* Says whether another version of its family made the candidate, so that a search has to try it
 * again. A family that is not in the table has no other version. */
bool family_versions_differ(const Pretune__Candidate *candidate);

/* Says whether the candidate was timed and verified with another version of a kernel of ours,
 * and so may not be served. One that was never measured claims nothing, and stays. */
bool family_versions_invalidate_time(const Pretune__Candidate *candidate);

/* Says whether the ban is for a fault of a kernel of ours that has been replaced since. */
bool family_versions_end_ban(const Pretune__Candidate *ban);
