#include "client/cli/cache_dir.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "client/cli/staged.h"
#include "client/cli/transfer.h"
#include "proto/filter.h"
#include "proto/memory.h"
#include "proto/paths.h"

#define SAVED_PATTERN "*/run-????????????????" BUNDLE_SUFFIX
#define MOST_SAVED 8 /* past which they are joined into one */
#define JOIN_LOCK ".joining"
#define STALE_LOCK_S 3600
#define MAX_LISTINGS 4

bool cache_dir_open(struct cache_dir *dir, const char *path, struct error *error)
{
    char inside[PATH_MAX];

    if (!path_format(dir->path, "%s", path) || !path_format(inside, "%s/.", path))
        return fail(error, STATUS_INVALID, "--cache-dir's path is too long");
    if (!path_make_parents(inside, 0777, error))
        return fail(error, STATUS_INVALID, "--cache-dir: %s", error->message);
    return access(inside, R_OK) == 0 ||
           fail(error, STATUS_INVALID, "--cache-dir cannot be %.400s: %m", path);
}

void cache_dir_free(struct cache_dir *dir)
{
    bundle_paths_free(&dir->loaded);
    bundle_paths_free(&dir->refused);
    free(dir->known);
}

static bool is_among(const struct bundle_paths *paths, const char *path)
{
    for (size_t i = 0; i < paths->count; i++)
        if (strcmp(paths->items[i], path) == 0)
            return true;
    return false;
}

static bool note_record(void *context, ProtobufCBinaryData record, struct error *error)
{
    struct cache_dir *dir = context;

    (void)error;
    APPEND(dir->known, dir->known_count) = bundle_fingerprint(record);
    return true;
}

/* One at a time, so that a bad one costs only itself. */
static bool load_one(struct cache_dir *dir, pretune_client *daemon, char *path, struct error *error)
{
    size_t known_before = dir->known_count;
    Pretune__Response *response =
        bundle_read_file(path, note_record, dir, error)
            ? transfer_import(daemon, &(struct bundle_paths){&path, 1}, NULL, false, error)
            : NULL;

    if (!response) {
        dir->known_count = known_before;
        return false;
    }
    const Pretune__Imported *imported = response->imported;
    dir->taken += imported->replaced + (imported->added ? imported->added->entries : 0);
    APPEND(dir->loaded.items, dir->loaded.count) = must_strdup(path);
    message_free(response);
    return true;
}

/* A bundle that has vanished is part of one that the listing may lack. */
static bool load_listing(struct cache_dir *dir, pretune_client *daemon, bool *is_outdated,
                         struct error *error)
{
    struct bundle_paths found = {0};
    bool ok = bundle_find(dir->path, &found, error);

    *is_outdated = false;
    for (size_t i = 0; ok && i < found.count; i++) {
        char *path = found.items[i];
        if (is_among(&dir->loaded, path) || is_among(&dir->refused, path) ||
            load_one(dir, daemon, path, error))
            continue;
        ok = error->status == STATUS_INVALID;
        if (ok && access(path, F_OK) != 0) {
            *is_outdated = true;
        } else if (ok) {
            fprintf(stderr, "pretune: --cache-dir: %s\n", error->message);
            APPEND(dir->refused.items, dir->refused.count) = must_strdup(path);
        }
    }
    bundle_paths_free(&found);
    return ok;
}

bool cache_dir_load(struct cache_dir *dir, pretune_client *daemon, struct error *error)
{
    bool is_outdated = true;

    for (int i = 0; is_outdated && i < MAX_LISTINGS; i++)
        if (!load_listing(dir, daemon, &is_outdated, error))
            return false;
    return true;
}

/* `path` becomes the bundle's, or empty if there was nothing to write. */
static bool write_bundle(const struct cache_dir *dir, pretune_client *daemon,
                         struct exporting *exporting, char *path, struct error *error)
{
    struct staged staged;

    path_format(path, "%s/", dir->path);
    if (!staged_open(&staged, path, error))
        return false;
    bool ok = transfer_export(daemon, staged.stream, dir->path, exporting, error);
    *path = '\0';
    if (ok && exporting->records > 0 &&
        path_format(path, "%s/run-%016" PRIx64 BUNDLE_SUFFIX, dir->path, exporting->checksum))
        return staged_commit(&staged, path, error);
    staged_discard(&staged);
    return ok;
}

static size_t count_saved(const struct cache_dir *dir)
{
    size_t count = 0;

    for (size_t i = 0; i < dir->loaded.count; i++)
        count += fnmatch(SAVED_PATTERN, dir->loaded.items[i], 0) == 0;
    return count;
}

/* They are loaded again first, since the cache may have been cleared meanwhile. */
static bool join(struct cache_dir *dir, pretune_client *daemon, struct error *error)
{
    struct exporting exporting = {0};
    char joined[PATH_MAX];

    bundle_paths_free(&dir->loaded);
    if (!cache_dir_load(dir, daemon, error) ||
        !write_bundle(dir, daemon, &exporting, joined, error))
        return false;
    for (size_t i = 0; *joined && i < dir->loaded.count; i++)
        if (fnmatch(SAVED_PATTERN, dir->loaded.items[i], 0) == 0 &&
            strcmp(dir->loaded.items[i], joined) != 0)
            unlink(dir->loaded.items[i]);
    return true;
}

/* The lock is a folder, which every shared file system makes atomically. */
static bool join_if_many(struct cache_dir *dir, pretune_client *daemon, struct error *error)
{
    char lock[PATH_MAX];
    struct stat status;

    if (count_saved(dir) <= MOST_SAVED || !path_format(lock, "%s/" JOIN_LOCK, dir->path))
        return true;
    if (stat(lock, &status) == 0 && time(NULL) - status.st_mtime > STALE_LOCK_S)
        rmdir(lock);
    if (mkdir(lock, 0777) != 0)
        return true;
    bool ok = join(dir, daemon, error);
    rmdir(lock);
    return ok;
}

bool cache_dir_save(struct cache_dir *dir, pretune_client *daemon, struct error *error)
{
    char path[PATH_MAX];

    if (access(dir->path, W_OK) != 0)
        return true;
    if (!cache_dir_load(dir, daemon, error))
        return false;
    if (dir->known)
        qsort(dir->known, dir->known_count, sizeof *dir->known, filter_compare_hashes);
    struct exporting exporting = {.known = dir->known, .known_count = dir->known_count};
    if (!write_bundle(dir, daemon, &exporting, path, error))
        return false;
    dir->saved += exporting.records;
    return join_if_many(dir, daemon, error);
}
