/* This module names the keys in the tier's server. It reads the settings, so it runs on the loop.
 * The caller frees the names.
 *
 *     PREFIX:1:record:HASH   a hash: `record` is a bundle of one record, `plans` is that bundle
 *                            with its plans, and `version` changes with them
 *     PREFIX:1:lease:HASH    the token of the lease's holder
 *     PREFIX:1:changes       a sorted set: the keys of the records that were written, by time;
 *                            and the member `epoch`, whose score is a random negative number */
#pragma once

#include "daemon/cache/index.h"

/* `kind` is "record" or "lease". */
char *tier_keys_of_slot(const char *kind, const struct slot *slot);
char *tier_keys_of_changes(void);
