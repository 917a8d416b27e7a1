#include "daemon/db/merge/lifts.h"

#include <sys/param.h>

#include "daemon/db/tables/ban_sql.h"
#include "daemon/db/tables/displaced_sql.h"
#include "daemon/db/tables/lift_sql.h"
#include "daemon/db/tables/tier_sql.h"
#include "daemon/policy/record_bans.h"
#include "proto/base/memory.h"
#include "proto/wire/message.h"

/* Returns all the key's bans and lifts, in a record without an entry. The caller frees it. */
static Pretune__Record *read_set(struct db *db, int64_t environment_id, const Pretune__Entry *key)
{
    Pretune__Record *set = ban_sql_read_record(db, environment_id, key->problem);
    Pretune__Record *stored = lift_sql_read(db, environment_id, key);

    if (stored)
        record_bans_unite(set, stored);
    message_free(stored);
    return set;
}

/* Stores the set's lifts, and those of its bans that the table of bans does not hold. */
static void write_row(struct db *db, int64_t environment_id, const Pretune__Entry *key,
                      const Pretune__Record *set)
{
    Pretune__Record *rows = ban_sql_read_record(db, environment_id, key->problem);
    Pretune__Record rest = PRETUNE__RECORD__INIT;

    rest.lifts = set->lifts;
    for (size_t i = 0; i < set->n_bans; i++)
        if (!record_bans_contain(rows, set->bans[i]))
            APPEND(rest.bans, rest.n_bans) = set->bans[i];
    if (!record_bans_are_empty(&rest))
        lift_sql_write(db, environment_id, key, &rest);
    tier_sql_mark(db, key, SHARING_UNPUBLISHED);
    free(rest.bans);
    message_free(rows);
}

void lifts_read_into(struct db *db, int64_t environment_id, Pretune__Record *record)
{
    Pretune__Record *set = read_set(db, environment_id, record->entry);

    record_bans_unite(record, set);
    message_free(set);
}

int64_t lifts_read_pin_time(struct db *db, const Pretune__Entry *key)
{
    Pretune__Record *stored = lift_sql_read(db, environment_sql_find(db, key->environment), key);
    int64_t pin_unix_ms = stored ? stored->lifts->pin_unix_ms : 0;

    message_free(stored);
    return pin_unix_ms;
}

void lifts_apply_to(struct db *db, Pretune__Entry *entry)
{
    if (entry->pinned_unix_ms > 0 && entry->pinned_unix_ms <= lifts_read_pin_time(db, entry))
        displaced_sql_drop_pin(entry);
}

/* ---- Merging ---- */

/* Makes the table of bans agree with the set. Returns whether it has changed. */
static bool write_ban_rows(struct db *db, int64_t environment_id, const Pretune__Entry *key,
                           const Pretune__Record *set, Pretune__Imported *imported)
{
    Pretune__Record *rows = ban_sql_read_record(db, environment_id, key->problem);
    bool changed = false;

    for (size_t i = 0; i < rows->n_bans; i++) {
        if (!record_bans_contain(set, rows->bans[i])) {
            ban_sql_delete(db, environment_id, key, rows->bans[i]->candidate);
            imported->lifted_bans++;
            changed = true;
        }
    }
    for (size_t i = 0; i < set->n_bans; i++) {
        bool is_new = ban_sql_merge(db, environment_id, key, set->bans[i]);
        imported->added->bans += is_new;
        changed |= is_new;
    }
    message_free(rows);
    return changed;
}

static int64_t read_pin_time(struct db *db, int64_t environment_id, const Pretune__Entry *key)
{
    Pretune__Entry *entry =
        entry_sql_read_entry(db, entry_sql_find_entry(db, environment_id, key->problem), false);
    int64_t pin_unix_ms = entry ? entry->pinned_unix_ms : 0;

    message_free(entry);
    return pin_unix_ms;
}

static bool remove_pin_if_lifted(struct db *db, int64_t environment_id, const Pretune__Entry *key,
                                 const Pretune__Lifts *lifts)
{
    int64_t pin_unix_ms = lifts && lifts->pin_unix_ms ? read_pin_time(db, environment_id, key) : 0;

    if (pin_unix_ms == 0 || pin_unix_ms > lifts->pin_unix_ms)
        return false;
    displaced_sql_restore(db, environment_id, key);
    return true;
}

bool lifts_merge(struct db *db, const Pretune__Record *theirs, Pretune__Imported *imported)
{
    const Pretune__Entry *key = theirs->entry;

    if (record_bans_are_empty(theirs))
        return false;
    int64_t environment_id = environment_sql_write(db, key->environment);
    Pretune__Record *before = read_set(db, environment_id, key);
    Pretune__Record *set = must(message_copy(&before->base));

    record_bans_unite(set, theirs);
    bool changed = write_ban_rows(db, environment_id, key, set, imported) ||
                   !record_bans_are_equal(set, before);
    if (changed)
        write_row(db, environment_id, key, set);
    bool unpinned = remove_pin_if_lifted(db, environment_id, key, set->lifts);
    imported->lifted_pins += unpinned;
    message_free(before);
    message_free(set);
    return changed || unpinned;
}

/* ---- Lifting ---- */

/* Returns false if the key has no pin. */
static bool store_pin_lift(struct db *db, int64_t environment_id, const Pretune__Entry *key)
{
    int64_t pin_unix_ms = read_pin_time(db, environment_id, key);

    if (pin_unix_ms == 0)
        return false;
    Pretune__Record *set = read_set(db, environment_id, key);
    Pretune__Lifts *lifts = record_bans_lifts(set);
    lifts->pin_unix_ms = MAX(lifts->pin_unix_ms, pin_unix_ms);
    write_row(db, environment_id, key, set);
    message_free(set);
    return true;
}

/* A key without candidates stands for all of its bans. */
static void store_ban_lifts(struct db *db, int64_t environment_id, const Pretune__Entry *key)
{
    Pretune__Record *set = read_set(db, environment_id, key);
    size_t count = key->n_candidates == 0 ? record_bans_lift(set, NULL) : 0;

    for (size_t i = 0; i < key->n_candidates; i++)
        count += record_bans_lift(set, key->candidates[i]);
    if (count > 0)
        write_row(db, environment_id, key, set);
    message_free(set);
}

void lifts_unpin(struct db *db, const Pretune__Entry *key)
{
    int64_t environment_id = environment_sql_find(db, key->environment);

    if (store_pin_lift(db, environment_id, key))
        displaced_sql_restore(db, environment_id, key);
}

void lifts_unban(struct db *db, const Pretune__Entry *key)
{
    if (key->n_candidates == 0)
        return;
    int64_t environment_id = environment_sql_find(db, key->environment);
    store_ban_lifts(db, environment_id, key);
    for (size_t i = 0; i < key->n_candidates; i++)
        ban_sql_delete(db, environment_id, key, key->candidates[i]);
}

void lifts_prepare_removing_entry(struct db *db, int64_t environment_id, const Pretune__Entry *key)
{
    store_pin_lift(db, environment_id, key);
}

void lifts_prepare_removing_bans(struct db *db, int64_t environment_id, const Pretune__Entry *key)
{
    store_ban_lifts(db, environment_id, key);
}
