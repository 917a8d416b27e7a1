/* The first so many entries in some order, of more than are worth holding. */
#pragma once

#include "proto/base/error.h"

#define RANKING_KEYS "hits, time, gain, tuning, workspace, plans, created or problem"

struct ranking {
    unsigned key;
    bool reversed;
    bool is_full; /* the first `limit` are in order, and no worse one will be kept */
    size_t limit;
    Pretune__ListedEntry **items; /* in order after ranking_settle() */
    size_t count;
};

/* By one of RANKING_KEYS: problems from A, and the rest from the largest. `limit` 0 is none. */
bool ranking_start(struct ranking *ranking, const char *key, bool reversed, size_t limit,
                   struct error *error);
/* It copies what it keeps. */
void ranking_add(struct ranking *ranking, const Pretune__ListedEntry *listed);
void ranking_settle(struct ranking *ranking);
void ranking_free(struct ranking *ranking);

/* The order is by the ascending number, then by the name, which `reversed` turns round, and then by
 * the id. */
double ranking_number(const struct ranking *ranking, const Pretune__ListedEntry *listed);
const char *ranking_name(const struct ranking *ranking, const Pretune__ListedEntry *listed);

/* The first of its ranking; a candidate with nothing set if it has none. */
const Pretune__Candidate *ranking_winner(const Pretune__Entry *entry);
