#include "daemon/cache/import.h"

#include <inttypes.h>

#include "daemon/base/log.h"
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

#define RECORDS_PER_CHECK 256 /* of the database's growth */

/* An import takes these steps:
 *
 * 1. import_begin() submits the task.
 * 2. On the writer's thread, merge_all() passes each record of each bundle to import_record(). For
 *    a comparison, compare_all() passes them to compare_record() instead.
 * 3. on_merged() has the index read the changed slots again.
 * 4. on_refreshed() follows those reads, and calls the caller back. */
static void merge_all(struct db_task *task, struct db *db);
static void compare_all(struct db_task *task, struct db *unused);
static void on_merged(struct db_task *task, const struct error *error);
static void on_refreshed(struct db_task *task, const struct error *error);

void import_begin(struct import *import)
{
    import->task = import->compares ? (struct db_task){compare_all, on_merged, .only_reads = true}
                                    : (struct db_task){merge_all, on_merged, .durable = true,
                                                       .may_repeat = true};
    import->task.is_long = true;
    import->limit_bytes = settings.db_bytes;
    db_tasks_submit(&import->task);
}

/* ---- Merging, on the writer's thread ---- */

/* The task runs a second time if it meets damage, in the salvaged file, and then starts afresh. */
static void reset_result(struct import *import)
{
    import_free(import);
    pretune__imported__init(&import->imported);
    pretune__contents__init(&import->added);
    pretune__comparison__init(&import->comparison);
    import->imported.added = &import->added;
    import->failure.status = STATUS_OK;
    import->source = import->changed_count = 0;
}

static bool read_sources(struct import *import, bundle_taker *taker)
{
    struct error *error = &import->failure;
    bool ok = true;

    reset_result(import);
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

/* Fails an import that is larger than db-size, after which eviction would remove everything else
 * and then a part of the import. */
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

static bool is_same_environment(const Pretune__Environment *a, const Pretune__Environment *b)
{
    return strcmp(a->gpu, b->gpu) == 0 && a->compute_capability == b->compute_capability &&
           a->sm_count == b->sm_count && a->profile == b->profile &&
           strcmp(a->cudnn_id, b->cudnn_id) == 0 && strcmp(a->cublaslt_id, b->cublaslt_id) == 0;
}

static void note_environment(Pretune__Imported *imported, const Pretune__Environment *environment)
{
    for (size_t i = 0; i < imported->n_environments; i++)
        if (is_same_environment(imported->environments[i], environment))
            return;
    if (imported->n_environments < MAX_NAMED_ENVIRONMENTS)
        APPEND(imported->environments, imported->n_environments) =
            must(message_copy(&environment->base));
}

static void merge_record(struct import *import, Pretune__Record *record)
{
    size_t count = import->changed_count;

    note_environment(&import->imported, record->entry->environment);
    if (import->filter && import->filter->without_plans)
        records_drop_plans(record);
    if (!(import->is_common ? records_merge_common : records_merge)(import->db, record,
                                                                    &import->imported))
        return;
    /* The array doubles whenever its length reaches a power of two. */
    if ((count & (count - 1)) == 0)
        import->changed = must(reallocarray(import->changed, 2 * count + 1, sizeof(uint32_t)));
    import->changed[import->changed_count++] = key_hash(record->entry->problem);
}

static bool import_record(void *context, ProtobufCBinaryData packed, struct error *error)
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
        merge_record(import, record);
    else
        import->imported.skipped++;
    message_free(record);
    return ++import->record_count % RECORDS_PER_CHECK != 0 || check_growth(import, error);
}

static void merge_all(struct db_task *task, struct db *db)
{
    struct import *import = (struct import *)task;

    import->db = db;
    import->bytes_before = db_used_bytes(db);
    bool ok = read_sources(import, import_record) && check_growth(import, &import->failure);
    db->discards = !ok || import->dry_run;
    if (db->discards)
        import->changed_count = 0;
    if (import->changed)
        qsort(import->changed, import->changed_count, sizeof(uint32_t), key_compare_hashes);
}

/* ---- Comparing, on the writer's thread ---- */

/* The first bundle lacks a record if that changes what has been merged so far. An invalid record
 * counts as lacking, and so does one with a newer version's fields, which a merge would lose. */
static bool compare_record(void *context, ProtobufCBinaryData packed, struct error *error)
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

/* Merges into a scratch database. With the empty path SQLite makes a temporary file, which it
 * removes itself. */
static void compare_all(struct db_task *task, struct db *unused)
{
    struct import *import = (struct import *)task;
    struct db *scratch = import->db = NEW(struct db);

    (void)unused;
    if (schema_open(scratch, "", SCHEMA_LATEST, &import->failure)) {
        db_begin(scratch, false);
        read_sources(import, compare_record);
        db_end(scratch, &import->failure);
    }
    import->imported.comparison = &import->comparison;
    db_close(scratch);
    free(scratch);
}

/* ---- Ending, on the loop ---- */

static void on_merged(struct db_task *task, const struct error *error)
{
    struct import *import = (struct import *)task;

    if (error)
        import->failure = *error;
    else if (import->changed_count > 0)
        index_refresh_problems(import->changed, import->changed_count);
    free(import->changed);
    /* A task without work ends after the reads that index_refresh_problems() has submitted. */
    import->task = (struct db_task){.done = on_refreshed};
    db_tasks_submit(&import->task);
}

static void on_refreshed(struct db_task *task, const struct error *error)
{
    struct import *import = (struct import *)task;

    (void)error;
    import->done(import, import->failure.status == STATUS_OK ? NULL : &import->failure);
}

void import_free(struct import *import)
{
    for (size_t i = 0; i < import->imported.n_flaws; i++)
        free(import->imported.flaws[i]);
    free(import->imported.flaws);
    for (size_t i = 0; i < import->imported.n_environments; i++)
        message_free(import->imported.environments[i]);
    free(import->imported.environments);
    free(import->comparison.lacking);
}

/* ---- The bundles of the settings ---- */

static void log_result(struct import *import, const struct error *error)
{
    const Pretune__Imported *imported = &import->imported;

    if (error)
        return;
    for (size_t i = 0; i < imported->n_flaws; i++)
        log_warning("%s", imported->flaws[i]);
    if (imported->unusable > imported->n_flaws)
        log_warning("%" PRIu64 " more records are skipped", imported->unusable - imported->n_flaws);
    log_info("loaded %zu bundles: %" PRIu64 " new entries, %" PRIu64 " replaced, %" PRIu64 " kept",
             import->source_count, import->added.entries, imported->replaced, imported->kept);
}

bool import_at_start(const char *const *paths, size_t count, struct error *error)
{
    struct import import = {.is_common = true, .done = log_result};
    struct bundle_paths found = {0};
    bool ok = true;

    for (size_t i = 0; ok && i < count; i++)
        ok = bundle_find(paths[i], &found, &import.failure);
    for (size_t i = 0; i < found.count; i++)
        APPEND(import.sources, import.source_count) = (struct import_source){found.items[i], 0};
    if (ok && count > 0) {
        import_begin(&import);
        db_tasks_drain();
    }
    import_free(&import);
    free(import.sources);
    bundle_paths_free(&found);
    *error = import.failure;
    return error->status == STATUS_OK;
}
