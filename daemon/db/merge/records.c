#include "daemon/db/merge/records.h"

#include "daemon/db/merge/lifts.h"
#include "daemon/db/tables/backlog_sql.h"
#include "daemon/db/tables/displaced_sql.h"
#include "daemon/db/tables/kernel_cache_sql.h"
#include "daemon/db/tables/tier_sql.h"
#include "daemon/policy/family_versions.h"
#include "daemon/policy/record_bans.h"
#include "daemon/policy/record_key.h"
#include "daemon/policy/record_validate.h"
#include "daemon/policy/result_order.h"
#include "daemon/policy/stored_plans.h"
#include "proto/base/limits.h"
#include "proto/base/memory.h"
#include "proto/wire/message.h"

void records_drop_plans(Pretune__Record *record)
{
    while (record->entry->n_plans > 0)
        message_free(record->entry->plans[--record->entry->n_plans]);
    message_free(record->kernels);
    record->kernels = NULL;
}

/* Copies the key, with the stored environment. The caller's may lack the libraries' versions, which
 * another node needs for its errata. */
static Pretune__Entry *read_bare_key(struct db *db, int64_t environment_id,
                                     const Pretune__Entry *key)
{
    Pretune__Entry *bare = record_key_copy(key);
    sqlite3_stmt *row =
        DB_QUERY(db, "SELECT " ENVIRONMENT_COLUMNS " FROM environments WHERE id = ?",
                 DB_INT(environment_id));

    if (db_step(db, row)) {
        message_free(bare->environment);
        bare->environment = environment_sql_read(row);
    }
    sqlite3_reset(row);
    return bare;
}

Pretune__Record *records_read(struct db *db, const Pretune__Entry *key, bool with_plans)
{
    int64_t environment_id = environment_sql_find(db, key->environment);
    Pretune__Record *record = NEW(Pretune__Record);

    pretune__record__init(record);
    record->entry = entry_sql_read_entry(db, entry_sql_find_entry(db, environment_id, key->problem),
                                         with_plans);
    if (!record->entry)
        record->entry = read_bare_key(db, environment_id, key);
    stored_plans_arrange(record->entry);
    lifts_read_into(db, environment_id, record);
    if (with_plans)
        record->kernels = kernel_cache_sql_read_topology(db, environment_id, key->problem);
    if (pretune__record__get_packed_size(record) > MAX_RECORD_BYTES)
        records_drop_plans(record);
    return record;
}

Pretune__Record *records_read_valid(struct db *db, const Pretune__Entry *key, bool with_plans,
                                    struct error *flaw)
{
    Pretune__Record *stored = records_read(db, key, with_plans);
    Pretune__Record *valid = NULL;

    flaw->status = STATUS_OK;
    if (stored->entry->effort || !record_bans_are_empty(stored) || stored->kernels) {
        ProtobufCBinaryData packed = message_pack(&stored->base);
        must(packed.data);
        valid = record_validate_parts(packed, flaw);
        free(packed.data);
    }
    message_free(stored);
    return valid;
}

void records_count(const Pretune__Record *record, Pretune__Contents *contents)
{
    contents->entries += record->entry->effort != 0;
    contents->plans += record->entry->n_plans;
    contents->bans += record_bans_count_choices(record);
    contents->kernel_caches += record->kernels != NULL;
}

static bool merge_entry(struct db *db, int64_t environment_id, Pretune__Entry *theirs,
                        Pretune__Imported *imported)
{
    Pretune__Entry *ours =
        entry_sql_read_entry(db, entry_sql_find_entry(db, environment_id, theirs->problem), true);
    size_t plans_before = ours && result_order_by_result(theirs, ours) == 0 ? ours->n_plans : 0;
    bool changed = true;

    stored_plans_arrange(theirs);
    Pretune__Entry *winner = ours ? result_order_join(ours, theirs, &changed) : theirs;
    imported->added->entries += !ours;
    imported->replaced += ours && winner == theirs;
    imported->kept += winner == ours;
    if (changed) {
        imported->added->plans +=
            winner->n_plans > plans_before ? winner->n_plans - plans_before : 0;
        entry_sql_write_entry(db, environment_id, winner);
        backlog_sql_close_covered(db, winner);
    }
    if (ours)
        changed |= displaced_sql_save(db, environment_id, winner, winner == ours ? theirs : ours);
    message_free(ours);
    return changed;
}

bool records_merge(struct db *db, Pretune__Record *record, Pretune__Imported *imported)
{
    int64_t environment_id = environment_sql_write(db, record->entry->environment);
    bool changed = lifts_merge(db, record, imported);

    lifts_apply_to(db, record->entry);
    if (record->entry->effort)
        changed |= merge_entry(db, environment_id, record->entry, imported);
    if (record->kernels && kernel_cache_sql_merge(db, environment_id, record)) {
        imported->added->kernel_caches++;
        changed = true;
    }
    return changed;
}

bool records_merge_from_tier(struct db *db, Pretune__Record *theirs)
{
    Pretune__Contents added = PRETUNE__CONTENTS__INIT;
    Pretune__Imported imported = {.added = &added};
    bool changed = lifts_merge(db, theirs, &imported);
    int64_t environment_id = environment_sql_find(db, theirs->entry->environment);
    Pretune__Entry *ours = entry_sql_read_entry(
        db, entry_sql_find_entry(db, environment_id, theirs->entry->problem), false);

    lifts_apply_to(db, theirs->entry);
    if (ours && result_order_extends(ours, theirs->entry) &&
        family_versions_are_outdated(ours) <= family_versions_are_outdated(theirs->entry))
        theirs->entry->effort = 0;
    message_free(ours);
    return records_merge(db, theirs, &imported) || changed;
}

bool records_merge_common(struct db *db, Pretune__Record *record, Pretune__Imported *imported)
{
    const char *problem = record->entry->problem;
    int64_t environment_id = environment_sql_write(db, record->entry->environment);
    bool was_unpublished =
        DB_RUN(db, "SELECT sharing = 0 FROM entries WHERE environment = ? AND problem = ?",
               DB_INT(environment_id), DB_TEXT(problem));
    int64_t bans_before = DB_RUN(
        db,
        "SELECT coalesce(max(sharing), ?) FROM rule_sharing WHERE environment = ? AND problem = ?",
        DB_INT(SHARING_NEVER), DB_INT(environment_id), DB_TEXT(problem));

    if (!records_merge(db, record, imported))
        return false;
    if (!was_unpublished)
        tier_sql_mark_entry(db, environment_id, problem, SHARING_NEVER);
    tier_sql_mark_bans(db, environment_id, problem, (enum sharing)bans_before);
    /* Read the tier's changes from the start. A hit never asks the tier, so only they can tell of
     * an earlier ban of this key. */
    tier_sql_note_change(db, 0);
    return true;
}
