/* `pretune run --cache-dir`: a folder of bundles that many jobs share. Each is written under
 * another name first and is named for its content, so readers and writers need no lock. */
#pragma once

#include "client/lib/client.h"
#include "proto/storage/bundle.h"

/* All zeros can be freed. */
struct cache_dir {
    char path[PATH_MAX];
    struct bundle_paths loaded, refused;
    uint64_t *known; /* the fingerprints of the loaded bundles' records */
    size_t known_count;
    uint64_t taken, saved; /* entries from the folder, and records to it */
};

/* Makes the folder. */
bool cache_dir_open(struct cache_dir *dir, const char *path, struct error *error);
void cache_dir_free(struct cache_dir *dir);

/* Imports the bundles that it has not yet. A bad one is passed over with a warning. */
bool cache_dir_load(struct cache_dir *dir, pretune_client *daemon, struct error *error);

/* Does that, and then adds a bundle of what the daemon has and the folder lacks. A read-only folder
 * is left alone. */
bool cache_dir_save(struct cache_dir *dir, pretune_client *daemon, struct error *error);
