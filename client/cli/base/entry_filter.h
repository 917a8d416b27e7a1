/* The entries that `list` and `report` show. */
#pragma once

#include "client/cli/base/cli.h"

#define SIEVE_KINDS "measured, unmeasured, exhaustive, noisy, pinned, refused or unused"

/* As list_each(), with the filter and the options --match, --only and --made-since. */
bool sieve_each(const struct options *options, const Pretune__Filter *filter,
                void (*visit)(void *context, Pretune__ListedEntry *listed), void *context,
                struct error *error);

/* The same for the first `limit` of those, or all for 0. It asks the daemon for no further page. */
bool sieve_first(const struct options *options, const Pretune__Filter *filter, size_t limit,
                 void (*visit)(void *context, Pretune__ListedEntry *listed), void *context,
                 struct error *error);
