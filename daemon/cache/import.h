/* This module merges bundles into the database, for `pretune import` and for the setting `bundle`.
 *
 * An import is one transaction, so a damaged bundle or any other failure leaves the database as it
 * was. A record that this version cannot use is not a failure: it is skipped, or reduced to its
 * valid bans and lifts, and is named in the result.
 *
 * Call these functions on the loop. The bundles are read on the writer's thread, so the caller
 * leaves a struct import and its spool alone from import_begin() until `done`. */
#pragma once

#include <stdio.h>

#include "daemon/db/db_tasks.h"

/* One bundle of an import. */
struct import_source {
    char *name;     /* for messages, and its path if there is no spool */
    uint64_t bytes; /* its length in the spool */
};

struct import {
    struct db_task task;

    /* The caller zeroes the struct and sets these. It owns what they point to. */
    struct import_source *sources;
    size_t source_count;
    FILE *spool;                   /* a file with the bundles one after another, or NULL */
    const Pretune__Filter *filter; /* which records to take; NULL for all */
    bool dry_run;   /* the transaction is rolled back, and only the result is reported */
    bool compares;  /* it changes nothing, and finds what the first bundle lacks of the others */
    bool is_common; /* every node loads these bundles, so they are not published to the tier */
    void (*done)(struct import *import, const struct error *error);

    /* The result, for `done`. It is valid until import_free(), and points to the next two. */
    Pretune__Imported imported;
    Pretune__Contents added;
    Pretune__Comparison comparison;

    /* The rest is private to import.c. */
    struct error failure;
    size_t source; /* the index of the one that is being read */
    struct db *db;
    uint64_t limit_bytes, bytes_before;
    uint64_t record_count;
    uint32_t *changed; /* the key_hash() of each problem that has changed */
    size_t changed_count;
};

/* Begins the import. `done` is called later, once the index shows the result. */
void import_begin(struct import *import);

/* Frees what the result holds. It is harmless if the import has not begun. */
void import_free(struct import *import);

/* Imports the bundles at these paths, each a file or a folder, and logs the result. It runs the
 * loop until that is done, so it is only for the daemon's start. */
bool import_at_start(const char *const *paths, size_t count, struct error *error);
