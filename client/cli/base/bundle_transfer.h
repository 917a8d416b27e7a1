/* Bundles between files and a daemon. */
#pragma once

#include "client/lib/client.h"
#include "proto/storage/bundle.h"

/* All of the files or none. "-" is standard input, and `filter` may be NULL. The caller frees the
 * response, which has `imported`. Records that the daemon skips are named on standard error. */
Pretune__Response *transfer_import(pretune_client *client, const struct bundle_paths *paths,
                                   const Pretune__Filter *filter, bool dry_run,
                                   struct error *error);

/* The same, but it changes nothing, and the response also has `imported->comparison`: what the
 * first file lacks of the others. */
Pretune__Response *transfer_compare(pretune_client *client, const struct bundle_paths *paths,
                                    struct error *error);

struct exporting {
    /* Both optional. Records with one of the ascending fingerprints are left out. */
    const Pretune__Filter *filter;
    const uint64_t *known;
    size_t known_count;

    Pretune__Contents contents; /* with those that are left out */
    uint64_t records;           /* without them */
    uint64_t checksum;
};

/* `name` is for messages. What the daemon leaves out as invalid is named on standard error. */
bool transfer_export(pretune_client *client, FILE *stream, const char *name,
                     struct exporting *exporting, struct error *error);
