/* This module merges the value that the tier has for one key into the database, and makes the value
 * to publish if the database knows more. It does not talk to the server; sync.h does. */
#pragma once

#include "daemon/db/sqlite/db.h"

/* A value owns its data. All zeros is the value of a key that the tier lacks. */
struct tier_value {
    char version[24];
    ProtobufCBinaryData record; /* a bundle of one record, with no plans */
    ProtobufCBinaryData plans;  /* that bundle with its plans; empty unless they are shared */
};

void tier_value_free(struct tier_value *value);

struct tier_merge {
    bool changed;           /* the merge has changed the database */
    struct error refusal;   /* why their value is invalid; it then counts as empty */
    struct tier_value ours; /* empty unless the tier lacks something */
};

/* Merges their value, and marks the key as published or unpublished. Call it inside a transaction,
 * on the writer's thread. `merge` starts as all zeros, and the caller frees merge->ours. */
void tier_value_merge(struct db *db, const Pretune__Entry *key, const struct tier_value *theirs,
                      struct tier_merge *merge);
