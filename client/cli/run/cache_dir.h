/* This module implements `pretune run --cache-dir`, a folder of bundles through which many jobs
 * share their results. A run imports the folder's bundles into its daemon before the program
 * starts, and afterwards adds one bundle with what is new.
 *
 * A bundle is written under a temporary name and is then named for its content, so readers and
 * writers need no lock. Another job may replace bundles with a joined one at any time, as
 * saved_bundles.h describes, so a file that vanishes is no error. */
#pragma once

#include "client/lib/client.h"
#include "proto/storage/bundle.h"

/* It owns its arrays and paths. It starts as all zeros, and can be freed in that state. */
struct cache_dir {
    char path[PATH_MAX];
    struct bundle_paths loaded;  /* imported or saved by this run */
    struct bundle_paths refused; /* invalid, and warned of once */
    uint64_t *known;             /* the fingerprints of the loaded bundles' records */
    size_t known_count;
    uint64_t taken; /* entries that the daemon took from the folder */
    uint64_t saved; /* records that this run wrote to it */
};

/* Makes the folder if it is not there, and checks that it can be read. */
bool cache_dir_open(struct cache_dir *dir, const char *path, struct error *error);
void cache_dir_free(struct cache_dir *dir);

/* Imports the bundles that this run has not imported yet. An invalid one is skipped with a
 * warning. */
bool cache_dir_load(struct cache_dir *dir, pretune_client *daemon, struct error *error);

/* Imports what other jobs have added meanwhile, and then adds a bundle of what the daemon has and
 * the folder lacks. It does nothing if the folder is read-only. */
bool cache_dir_save(struct cache_dir *dir, pretune_client *daemon, struct error *error);
