/* This module finds the first entries in a sort order, such as the ten with the most hits, without
 * holding the whole cache in memory. It owns copies of at most twice as many entries as are wanted:
 * whenever it has that many, it sorts them and frees the worse half. */
#pragma once

#include "proto/base/error.h"

#define TOP_ENTRIES_KEYS "hits, time, gain, tuning, workspace, plans, created or problem"

struct top_entries {
    unsigned key;
    bool reversed;
    bool is_full; /* the first `limit` items are in order, so a worse entry need not be copied */
    size_t limit;
    Pretune__ListedEntry **items; /* in order after top_entries_sort() */
    size_t count;
};

/* `key` is one of TOP_ENTRIES_KEYS, and any other is an error. Problems sort from A and numbers
 * from the largest, unless `reversed` is set. A `limit` of 0 keeps all entries. */
bool top_entries_start(struct top_entries *top, const char *key, bool reversed, size_t limit,
                       struct error *error);

/* Copies the entry if it may be among the first. */
void top_entries_add(struct top_entries *top, const Pretune__ListedEntry *listed);

/* Sorts the items, and frees those past the limit. */
void top_entries_sort(struct top_entries *top);
void top_entries_free(struct top_entries *top);

/* These give an entry's sort keys, for a caller that sorts elsewhere. Entries are ordered by
 * ascending number, then by name (descending if `reversed` is set), and then by id. */
double top_entries_number(const struct top_entries *top, const Pretune__ListedEntry *listed);
const char *top_entries_name(const struct top_entries *top, const Pretune__ListedEntry *listed);
