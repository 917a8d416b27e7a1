/* This module sends bundle files to a daemon, and writes a daemon's results as a bundle. A bundle
 * is the file format in which tuning results move between machines. The daemon never opens these
 * files: their bytes travel over the socket in pieces.
 *
 * Every function borrows the client and blocks, for up to an hour on each request. */
#pragma once

#include "client/lib/client.h"
#include "proto/storage/bundle.h"

/* Appends the bundles that an argument names: a file, a folder that has some, or "-". */
bool bundle_transfer_find(const char *argument, struct bundle_paths *paths, struct error *error);

/* Has the daemon merge all of the files or none. "-" is standard input, and `filter` may be NULL.
 * Records that the daemon skips are named on standard error. The caller frees the response, whose
 * body is `imported`. */
Pretune__Response *bundle_transfer_import(pretune_client *client, const struct bundle_paths *paths,
                                          const Pretune__Filter *filter, bool dry_run,
                                          struct error *error);

/* Asks the daemon which records of the other files the first file lacks, and changes nothing. The
 * caller frees the response, which has the answer in `imported->comparison`. */
Pretune__Response *bundle_transfer_compare(pretune_client *client, const struct bundle_paths *paths,
                                           struct error *error);

/* What to export, and what was exported. All zeros asks for everything. */
struct bundle_transfer {
    const Pretune__Filter *filter;
    const uint64_t *known; /* the fingerprints of records to leave out, in ascending order */
    size_t known_count;

    Pretune__Contents contents; /* what the daemon sent, including the known records */
    uint64_t records;           /* how many were written */
    uint64_t checksum;          /* of the bundle */
};

/* Writes a bundle to `stream`, which error messages call `name`. Results that the daemon leaves out
 * as invalid are named on standard error. After a failure the stream may hold part of a bundle. */
bool bundle_transfer_export(pretune_client *client, FILE *stream, const char *name,
                            struct bundle_transfer *transfer, struct error *error);
