/* The tier's keys. The caller frees them.
 *
 *     PREFIX:1:record:HASH   a hash: `record` is a bundle of one record, `plans` is the same
 *                            with its plans, and `version` changes with them
 *     PREFIX:1:lease:HASH    its holder's token
 *     PREFIX:1:changes       a sorted set: the keys of records that were written, by when; and the
 *                            member `epoch`, whose score is a random negative number */
#pragma once

#include "daemon/cache/index.h"

char *tier_keys_of_slot(const char *kind, const struct slot *slot);
char *tier_keys_of_changes(void);
