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
#define MOST_SAVED 8 /* past which they are joined */
#define JOIN_LOCK ".joining"
#define STALE_LOCK_S 3600

static bool open_in(struct staged *staged, const char *folder, struct error *error)
{
    char inside[PATH_MAX];

    path_format(inside, "%s/", folder);
    return staged_open(staged, inside, error);
}

static bool commit_in(struct staged *staged, const char *folder, uint64_t checksum, char *path,
                      struct error *error)
{
    if (path_format(path, "%s/run-%016" PRIx64 BUNDLE_SUFFIX, folder, checksum))
        return staged_commit(staged, path, error);
    staged_discard(staged);
    return fail(error, STATUS_INVALID, "--cache-dir's path is too long");
}

bool saved_bundles_export(const char *folder, pretune_client *daemon, struct exporting *exporting,
                          char *path, struct error *error)
{
    struct staged staged;

    *path = '\0';
    if (!open_in(&staged, folder, error))
        return false;
    bool ok = transfer_export(daemon, staged.stream, folder, exporting, error);
    if (ok && exporting->records > 0)
        return commit_in(&staged, folder, exporting->checksum, path, error);
    staged_discard(&staged);
    return ok;
}

/* ---- The rest: records that the daemon's export lacks, which are copied as they are. They are of
 * a newer version, or invalid, or the daemon has evicted them. ---- */

struct rest {
    const Pretune__Comparison *comparison; /* with ascending fingerprints, each once */
    bool *is_found;
    size_t found_count;
    struct bundle_writer *writer; /* NULL to count them only */
};

static bool take_if_lacking(void *context, ProtobufCBinaryData record, struct error *error)
{
    struct rest *rest = context;
    const uint64_t *lacking = rest->comparison->lacking;
    uint64_t fingerprint = bundle_fingerprint(record);
    const uint64_t *found = bsearch(&fingerprint, lacking, rest->comparison->n_lacking,
                                    sizeof fingerprint, filter_compare_hashes);

    (void)error;
    if (!found || rest->is_found[found - lacking])
        return true;
    rest->is_found[found - lacking] = true;
    rest->found_count++;
    if (rest->writer)
        bundle_add(rest->writer, record);
    return true;
}

/* Fails unless the files hold all of the rest. */
static bool read_rest(const Pretune__Comparison *comparison, const struct bundle_paths *files,
                      struct bundle_writer *writer, struct error *error)
{
    struct rest rest = {comparison, NEW_ARRAY(bool, comparison->n_lacking), 0, writer};
    bool ok = true;

    for (size_t i = 0; ok && i < files->count; i++)
        ok = bundle_read_file(files->items[i], take_if_lacking, &rest, error);
    free(rest.is_found);
    return ok && (rest.found_count == comparison->n_lacking ||
                  fail(error, STATUS_FAILED, "a bundle has changed meanwhile"));
}

static void sort_without_repeats(Pretune__Comparison *comparison)
{
    uint64_t *lacking = comparison->lacking;
    size_t kept = 1;

    qsort(lacking, comparison->n_lacking, sizeof *lacking, filter_compare_hashes);
    for (size_t i = 1; i < comparison->n_lacking; i++)
        if (lacking[i] != lacking[kept - 1])
            lacking[kept++] = lacking[i];
    comparison->n_lacking = kept;
}

/* Writes the rest to a bundle at `path`, and reads that back. */
static bool save_rest(const char *folder, Pretune__Comparison *comparison,
                      const struct bundle_paths *files, char *path, struct error *error)
{
    struct staged staged;

    if (!open_in(&staged, folder, error))
        return false;
    struct bundle_writer writer = bundle_begin(staged.stream);
    sort_without_repeats(comparison);
    if (!read_rest(comparison, files, &writer, error)) {
        bundle_abandon(&writer);
        staged_discard(&staged);
        return false;
    }
    return commit_in(&staged, folder, bundle_end(&writer), path, error) &&
           read_rest(comparison, &(struct bundle_paths){&path, 1}, NULL, error);
}

/* ---- Joining ---- */

/* `files` are the joined bundle, which the daemon reads back, and then the old ones. */
static bool replace_old(const char *folder, const struct bundle_paths *files,
                        pretune_client *daemon, struct error *error)
{
    Pretune__Response *response = transfer_compare(daemon, files, error);
    Pretune__Comparison *comparison = response ? response->imported->comparison : NULL;
    char rest[PATH_MAX] = "";
    bool ok = comparison &&
              (comparison->n_lacking == 0 || save_rest(folder, comparison, files, rest, error));

    for (size_t i = 1; ok && i < files->count; i++)
        if (strcmp(files->items[i], files->items[0]) != 0 && strcmp(files->items[i], rest) != 0)
            unlink(files->items[i]);
    message_free(response);
    return ok;
}

/* Another job may have joined some of them since they were loaded. */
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
    bool ok = saved_bundles_export(folder, daemon, &(struct exporting){0}, joined, error) &&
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
