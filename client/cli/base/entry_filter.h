/* This module reads the daemon's entries page by page, and passes on those that the command line
 * selects. The daemon filters only by problem type, so all other tests are made here.
 *
 * One page is in memory at a time. A visitor borrows its entry until it returns, and the entry
 * always has an environment. After a failure some entries may have been visited already. */
#pragma once

#include "client/cli/base/options.h"

#define ENTRY_FILTER_KINDS "measured, unmeasured, exhaustive, noisy, pinned, refused or unused"

/* Calls `visit` with each entry of --type, or of any type without it, until `visit` returns
 * false. */
bool entry_filter_each_of_type(const struct options *options,
                               bool (*visit)(void *context, Pretune__ListedEntry *listed),
                               void *context, struct error *error);

/* Calls `visit` with each entry that passes `filter` and the options --type, --match, --only and
 * --made-since. It asks for no further page after `limit` such entries; 0 means no limit. */
bool entry_filter_each(const struct options *options, const Pretune__Filter *filter, size_t limit,
                       void (*visit)(void *context, Pretune__ListedEntry *listed), void *context,
                       struct error *error);
