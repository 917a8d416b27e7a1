#include "client/cli/run/cache_dir.h"

#include <unistd.h>

#include "client/cli/run/saved_bundles.h"
#include "proto/base/memory.h"
#include "proto/base/paths.h"
#include "proto/result/filter.h"
#include "proto/wire/message.h"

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

/* Imports one bundle and notes its records. Bundles are imported singly, so that an invalid one
 * does not keep the others out. */
static bool load_one(struct cache_dir *dir, pretune_client *daemon, char *path, struct error *error)
{
    size_t known_before = dir->known_count;
    Pretune__Response *response =
        bundle_read_file(path, note_record, dir, error)
            ? bundle_transfer_import(daemon, &(struct bundle_paths){&path, 1}, NULL, false, error)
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

/* Lists the folder once, and imports what is new. If a bundle has vanished meanwhile, it has been
 * joined into one that the listing may lack, and `is_outdated` is set. */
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

/* Saves the records that are not known. It then reads the new bundle back to note them, unless
 * another job has already joined it. */
static bool save_new(struct cache_dir *dir, pretune_client *daemon, struct error *error)
{
    char path[PATH_MAX];

    if (dir->known)
        qsort(dir->known, dir->known_count, sizeof *dir->known, filter_compare_hashes);
    struct bundle_transfer transfer = {.known = dir->known, .known_count = dir->known_count};
    if (!saved_bundles_export(dir->path, daemon, &transfer, path, error))
        return false;
    dir->saved += transfer.records;
    if (!*path)
        return true;
    APPEND(dir->loaded.items, dir->loaded.count) = must_strdup(path);
    return bundle_read_file(path, note_record, dir, error) || access(path, F_OK) != 0;
}

bool cache_dir_save(struct cache_dir *dir, pretune_client *daemon, struct error *error)
{
    if (access(dir->path, W_OK) != 0)
        return true;
    if (!cache_dir_load(dir, daemon, error) || !save_new(dir, daemon, error))
        return false;
    if (!saved_bundles_join(dir->path, &dir->loaded, daemon, error))
        fprintf(stderr, "pretune: --cache-dir: the bundles are not joined, and all stay: %s\n",
                error->message);
    return true;
}
