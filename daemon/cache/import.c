#include "daemon/cache/import.h"

#include <inttypes.h>

#include "daemon/base/log.h"
#include "daemon/cache/damage_removal.h"
#include "daemon/cache/index.h"
#include "daemon/db/file/schema.h"
#include "daemon/db/merge/records.h"
#include "daemon/policy/record_validate.h"
#include "daemon/settings/settings.h"
#include "proto/base/limits.h"
#include "proto/base/memory.h"
#include "proto/base/text.h"
#include "proto/problem/key.h"
#include "proto/result/filter.h"
#include "proto/storage/bundle.h"
#include "proto/wire/message.h"

#define RECORDS_PER_CHECK 256

static void merge(struct import *import, Pretune__Record *record)
{
    size_t count = import->changed_count;

    if (import->filter && import->filter->without_plans)
        records_drop_plans(record);
    if (!(import->is_common ? records_merge_common : records_merge)(import->db, record,
                                                                    &import->imported))
        return;
    if ((count & (count - 1)) == 0)
        import->changed = must(reallocarray(import->changed, 2 * count + 1, sizeof(uint32_t)));
    import->changed[import->changed_count++] = key_hash(record->entry->problem);
}

/* Eviction would take all else, and then some of the import. */
static bool check_growth(const struct import *import, struct error *error)
{
    return !import->limit_bytes ||
           db_used_bytes(import->db) <= import->bytes_before + import->limit_bytes ||
           fail(error, STATUS_FAILED,
                "the import alone is past the daemon's db-size of %s; raise that, or narrow the "
                "import, as with --no-plans",
                text_size(import->limit_bytes).text);
}

static void note_flaw(struct import *import, const struct error *flaw)
{
    Pretune__Imported *imported = &import->imported;
    struct error sentence;

    if (imported->unusable++ >= MAX_NAMED_RECORDS)
        return;
    error_set(&sentence, flaw->status, "%.300s has a record that is skipped: %s",
              import->sources[import->source].name, flaw->message);
    APPEND(imported->flaws, imported->n_flaws) = must_strdup(sentence.message);
}

static bool take(void *context, ProtobufCBinaryData packed, struct error *error)
{
    struct import *import = context;
    struct error flaw;
    Pretune__Record *record = record_validate_parts(packed, &flaw);

    if (flaw.status != STATUS_OK)
        note_flaw(import, &flaw);
    if (!record)
        return true;
    const Pretune__Entry *key = record->entry;
    if (filter_allows_environment(import->filter, key->environment) &&
        filter_allows_problem(import->filter, key->type, key->problem))
        merge(import, record);
    else
        import->imported.skipped++;
    message_free(record);
    return ++import->taken % RECORDS_PER_CHECK != 0 || check_growth(import, error);
}

/* An import that meets damage is done again in the salvaged file. */
static void forget_progress(struct import *import)
{
    import_free(import);
    pretune__imported__init(&import->imported);
    pretune__contents__init(&import->added);
    pretune__comparison__init(&import->comparison);
    import->imported.added = &import->added;
    import->refusal.status = STATUS_OK;
    import->source = import->changed_count = 0;
}

static bool read_sources(struct import *import, bundle_taker *taker)
{
    struct error *error = &import->refusal;
    bool ok = true;

    forget_progress(import);
    if (import->spool)
        rewind(import->spool);
    for (; ok && !import->db->failed && import->source < import->source_count; import->source++) {
        const struct import_source *source = &import->sources[import->source];
        ok = import->spool
                 ? bundle_read(import->spool, source->bytes, source->name, taker, import, error)
                 : bundle_read_file(source->name, taker, import, error);
    }
    return ok;
}

/* The fields of a newer version would be lost in a merge, so their record counts as lacking. */
static bool compare(void *context, ProtobufCBinaryData packed, struct error *error)
{
    struct import *import = context;
    Pretune__Comparison *comparison = &import->comparison;
    Pretune__Record *record = record_validate(packed, error);
    bool is_whole =
        record && !message_has_unknown_fields(&pretune__record__descriptor, wire_of(packed));
    bool adds =
        record && records_merge(import->db, record, &import->imported) && import->source > 0;

    if (adds || !is_whole)
        APPEND(comparison->lacking, comparison->n_lacking) = bundle_fingerprint(packed);
    message_free(record);
    return true;
}

/* SQLite takes the empty path for a temporary file, which it removes itself. */
static void compare_all(struct db_task *task, struct db *unused)
{
    struct import *import = (struct import *)task;
    struct db *scratch = import->db = NEW(struct db);

    (void)unused;
    if (schema_open(scratch, "", SCHEMA_LATEST, &import->refusal)) {
        db_begin(scratch, false);
        read_sources(import, compare);
        db_end(scratch, &import->refusal);
    }
    import->imported.comparison = &import->comparison;
    db_close(scratch);
    free(scratch);
}

static void merge_all(struct db_task *task, struct db *db)
{
    struct import *import = (struct import *)task;

    import->db = db;
    import->bytes_before = db_used_bytes(db);
    bool ok = read_sources(import, take) && check_growth(import, &import->refusal);
    db->discards = !ok || import->dry_run;
    if (db->discards)
        import->changed_count = 0;
    if (import->changed)
        qsort(import->changed, import->changed_count, sizeof(uint32_t), key_compare_hashes);
}

static void on_refreshed(struct db_task *task, const struct error *error)
{
    struct import *import = (struct import *)task;

    (void)error;
    import->done(import, import->refusal.status == STATUS_OK ? NULL : &import->refusal);
}

static void on_merged(struct db_task *task, const struct error *error)
{
    struct import *import = (struct import *)task;

    if (error)
        import->refusal = *error;
    else if (import->changed_count > 0)
        index_refresh(import->changed, import->changed_count);
    free(import->changed);
    import->task = (struct db_task){.done = on_refreshed};
    db_tasks_submit(&import->task);
}

void import_begin(struct import *import)
{
    import->task = import->compares ? (struct db_task){compare_all, on_merged, .only_reads = true}
                                    : (struct db_task){merge_all, on_merged, .durable = true,
                                                       .may_repeat = true};
    import->task.is_long = true;
    import->limit_bytes = settings.db_bytes;
    db_tasks_submit(&import->task);
}

void import_free(struct import *import)
{
    for (size_t i = 0; i < import->imported.n_flaws; i++)
        free(import->imported.flaws[i]);
    free(import->imported.flaws);
    free(import->comparison.lacking);
}

static void on_loaded(struct import *import, const struct error *error)
{
    const Pretune__Imported *imported = &import->imported;

    for (size_t i = 0; !error && i < imported->n_flaws; i++)
        log_warning("%s", imported->flaws[i]);
    if (!error && imported->unusable > imported->n_flaws)
        log_warning("%" PRIu64 " more records are skipped", imported->unusable - imported->n_flaws);
    if (!error)
        log_info("loaded %zu bundles: %" PRIu64 " new entries, %" PRIu64 " replaced, %" PRIu64
                 " kept",
                 import->source_count, import->added.entries, import->imported.replaced,
                 import->imported.kept);
}

bool import_at_start(const char *const *paths, size_t count, struct error *error)
{
    struct import import = {.is_common = true, .done = on_loaded};
    struct bundle_paths found = {0};
    bool ok = true;

    damage_removal_check_lifts();
    for (size_t i = 0; ok && i < count; i++)
        ok = bundle_find(paths[i], &found, &import.refusal);
    for (size_t i = 0; i < found.count; i++)
        APPEND(import.sources, import.source_count) = (struct import_source){found.items[i], 0};
    if (ok && count > 0) {
        import_begin(&import);
        db_tasks_drain();
    }
    import_free(&import);
    free(import.sources);
    bundle_paths_free(&found);
    *error = import.refusal;
    return error->status == STATUS_OK;
}
