/* The tier's keys. The caller frees them.
 *
 *     PREFIX:1:record:HASH   a hash: `record` is a bundle of one record, `plans` is the same
 *                            with its plans, and `version` changes with them
 *     PREFIX:1:lease:HASH    its holder's token
 *     PREFIX:1:changes       a sorted set: the keys of records that were written, by when; and the
 *                            member `epoch`, whose score is a random negative number */
#ifndef DAEMON_TIER_TIER_KEYS_H
#define DAEMON_TIER_TIER_KEYS_H

#include "daemon/cache/index.h"

char *tier_keys_of_slot(const char *kind, const struct slot *slot);
char *tier_keys_of_changes(void);

#endif
