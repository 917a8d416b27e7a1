#include "client/cli/run/saved_bundles.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "client/cli/base/atomic_file.h"
#include "proto/base/limits.h"
#include "proto/base/memory.h"
#include "proto/base/paths.h"
#include "proto/result/filter.h"
#include "proto/wire/message.h"

#define SAVED_PATTERN "*/run-????????????????" BUNDLE_SUFFIX
#define MOST_SAVED 8 /* more saved bundles than this are joined */
#define JOIN_LOCK ".joining"
#define STALE_LOCK_S 3600

static bool open_in(struct atomic_file *file, const char *folder, struct error *error)
{
    char inside[PATH_MAX];

    path_format(inside, "%s/", folder);
    return atomic_file_open(file, inside, error);
}

/* Names the file for its checksum, and puts that name into `path`. */
static bool commit_in(struct atomic_file *file, const char *folder, uint64_t checksum, char *path,
                      struct error *error)
{
    if (path_format(path, "%s/run-%016" PRIx64 BUNDLE_SUFFIX, folder, checksum))
        return atomic_file_commit(file, path, error);
    atomic_file_discard(file);
    return fail(error, STATUS_INVALID, "--cache-dir's path is too long");
}

bool saved_bundles_export(const char *folder, pretune_client *daemon,
                          struct bundle_transfer *transfer, char *path, struct error *error)
{
    struct atomic_file file;

    *path = '\0';
    if (!open_in(&file, folder, error))
        return false;
    bool ok = bundle_transfer_export(daemon, file.stream, folder, transfer, error);
    if (ok && transfer->records > 0)
        return commit_in(&file, folder, transfer->checksum, path, error);
    atomic_file_discard(&file);
    return ok;
}

/* ---- Records that the joined bundle lacks ---- */

/* The old bundles may hold records that the daemon's export lacks, because they are of a newer
 * version, are invalid, or have been evicted. Those are copied as they are into an extra bundle. */
struct lacking_records {
    const Pretune__Comparison *comparison; /* with ascending fingerprints, each once */
    bool *is_found;
    size_t found_count;
    struct bundle_writer *writer; /* NULL to count them only */
};

static bool take_if_lacking(void *context, ProtobufCBinaryData record, struct error *error)
{
    struct lacking_records *records = context;
    const uint64_t *lacking = records->comparison->lacking;
    uint64_t fingerprint = bundle_fingerprint(record);
    const uint64_t *found = bsearch(&fingerprint, lacking, records->comparison->n_lacking,
                                    sizeof fingerprint, filter_compare_hashes);

    (void)error;
    if (!found || records->is_found[found - lacking])
        return true;
    records->is_found[found - lacking] = true;
    records->found_count++;
    if (records->writer)
        bundle_add(records->writer, record);
    return true;
}

/* Finds the lacking records in the files, and copies them if `writer` is not NULL. Fails unless the
 * files hold all of them. */
static bool read_lacking(const Pretune__Comparison *comparison, const struct bundle_paths *files,
                         struct bundle_writer *writer, struct error *error)
{
    struct lacking_records records = {comparison, NEW_ARRAY(bool, comparison->n_lacking), 0,
                                      writer};
    bool ok = true;

    for (size_t i = 0; ok && i < files->count; i++)
        ok = bundle_read_file(files->items[i], take_if_lacking, &records, error);
    free(records.is_found);
    return ok && (records.found_count == comparison->n_lacking ||
                  fail(error, STATUS_FAILED, "a bundle has changed meanwhile"));
}

static void sort_without_repeats(Pretune__Comparison *comparison)
{
    uint64_t *lacking = comparison->lacking;
    size_t distinct = 1;

    qsort(lacking, comparison->n_lacking, sizeof *lacking, filter_compare_hashes);
    for (size_t i = 1; i < comparison->n_lacking; i++)
        if (lacking[i] != lacking[distinct - 1])
            lacking[distinct++] = lacking[i];
    comparison->n_lacking = distinct;
}

/* Writes the lacking records to a new bundle, whose name it puts into `path`, and reads that
 * back. */
static bool save_lacking(const char *folder, Pretune__Comparison *comparison,
                         const struct bundle_paths *files, char *path, struct error *error)
{
    struct atomic_file file;

    if (!open_in(&file, folder, error))
        return false;
    struct bundle_writer writer = bundle_begin(file.stream);
    sort_without_repeats(comparison);
    if (!read_lacking(comparison, files, &writer, error)) {
        bundle_abandon(&writer);
        atomic_file_discard(&file);
        return false;
    }
    return commit_in(&file, folder, bundle_end(&writer), path, error) &&
           read_lacking(comparison, &(struct bundle_paths){&path, 1}, NULL, error);
}

/* ---- Joining ---- */

/* `files` are the joined bundle and then the old ones. The daemon reads them all back and compares
 * them, and the old ones are deleted once what only they hold has been saved. */
static bool replace_old(const char *folder, const struct bundle_paths *files,
                        pretune_client *daemon, struct error *error)
{
    Pretune__Response *response = bundle_transfer_compare(daemon, files, error);
    Pretune__Comparison *comparison = response ? response->imported->comparison : NULL;
    char extra[PATH_MAX] = "";
    bool ok = comparison &&
              (comparison->n_lacking == 0 || save_lacking(folder, comparison, files, extra, error));

    for (size_t i = 1; ok && i < files->count; i++)
        if (strcmp(files->items[i], files->items[0]) != 0 && strcmp(files->items[i], extra) != 0)
            unlink(files->items[i]);
    message_free(response);
    return ok;
}

/* Appends the saved bundles among `loaded`, whose paths stay borrowed. It leaves out those that
 * another job has joined since they were loaded. */
static void add_saved(struct bundle_paths *files, const struct bundle_paths *loaded)
{
    for (size_t i = 0; i < loaded->count && files->count < MAX_IMPORT_BUNDLES; i++)
        if (fnmatch(SAVED_PATTERN, loaded->items[i], 0) == 0 && access(loaded->items[i], F_OK) == 0)
            APPEND(files->items, files->count) = loaded->items[i];
}

static bool has_many_saved(const struct bundle_paths *loaded)
{
    struct bundle_paths saved = {0};

    add_saved(&saved, loaded);
    free(saved.items);
    return saved.count > MOST_SAVED;
}

static bool join(const char *folder, const struct bundle_paths *loaded, pretune_client *daemon,
                 struct error *error)
{
    struct bundle_paths files = {0};
    char joined[PATH_MAX];

    APPEND(files.items, files.count) = joined;
    add_saved(&files, loaded);
    bool ok = saved_bundles_export(folder, daemon, &(struct bundle_transfer){0}, joined, error) &&
              (!*joined || replace_old(folder, &files, daemon, error));
    free(files.items);
    return ok;
}

/* The lock is a folder, which every shared file system makes atomically. */
bool saved_bundles_join(const char *folder, const struct bundle_paths *loaded,
                        pretune_client *daemon, struct error *error)
{
    char lock[PATH_MAX];
    struct stat status;

    if (!has_many_saved(loaded) || !path_format(lock, "%s/" JOIN_LOCK, folder))
        return true;
    if (stat(lock, &status) == 0 && time(NULL) - status.st_mtime > STALE_LOCK_S)
        rmdir(lock);
    if (mkdir(lock, 0777) != 0)
        return true;
    bool ok = !has_many_saved(loaded) || join(folder, loaded, daemon, error);
    rmdir(lock);
    return ok;
}
