/* A key's value in the tier, and what it and the database have for each other. */
#ifndef DAEMON_TIER_TIER_VALUE_H
#define DAEMON_TIER_TIER_VALUE_H

#include "daemon/db/sqlite/db.h"

/* All zeros is that of a key that the tier lacks. */
struct parcel {
    char version[24];
    ProtobufCBinaryData record; /* a bundle of one record, with no plans */
    ProtobufCBinaryData plans;  /* the same with them; empty unless they are shared */
};

void parcel_free(struct parcel *parcel);

struct trade {
    bool changed;         /* the database */
    struct error refusal; /* of an invalid parcel, which counts as an empty one */
    struct parcel ours;   /* empty unless the tier lacks something */
};

/* Inside a transaction: merges theirs, and notes whether the tier is owed anything. */
void parcel_trade(struct db *db, const Pretune__Entry *key, const struct parcel *theirs,
                  struct trade *trade);

#endif
