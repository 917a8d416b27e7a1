/* A key's value in the tier, and what it and the database have for each other. */
#pragma once

#include "daemon/db/sqlite/db.h"

/* All zeros is that of a key that the tier lacks. */
struct tier_value {
    char version[24];
    ProtobufCBinaryData record; /* a bundle of one record, with no plans */
    ProtobufCBinaryData plans;  /* the same with them; empty unless they are shared */
};

void tier_value_free(struct tier_value *value);

struct tier_merge {
    bool changed;           /* the database */
    struct error refusal;   /* of an invalid parcel, which counts as an empty one */
    struct tier_value ours; /* empty unless the tier lacks something */
};

/* Inside a transaction: merges theirs, and notes whether the tier is owed anything. */
void tier_value_merge(struct db *db, const Pretune__Entry *key, const struct tier_value *theirs,
                      struct tier_merge *merge);
