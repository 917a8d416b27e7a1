/* Merging bundles into the cache, all of them or nothing. A record that this version cannot use is
 * skipped and named, and costs only itself. */
#pragma once

#include <stdio.h>

#include "daemon/db/db_tasks.h"

struct import {
    struct db_task task;

    /* The caller sets these. It keeps what they point to until `done`. */
    struct import_source {
        char *name;
        uint64_t bytes; /* of the spool */
    } * sources;
    size_t source_count;
    FILE *spool; /* the bundles one after another; NULL if their names are their paths */
    const Pretune__Filter *filter;
    bool dry_run;
    bool compares;  /* as in ImportRequest */
    bool is_common; /* every node loads them, so the tier need not hear of them */
    void (*done)(struct import *import, const struct error *error);

    Pretune__Imported imported; /* it points into the import, until import_free() */

    /* The rest is the import's own. */
    Pretune__Contents added;
    Pretune__Comparison comparison;
    struct error refusal;
    size_t source; /* that is being read */
    struct db *db;
    uint64_t limit_bytes, bytes_before;
    uint64_t taken;
    uint32_t *changed; /* the key_hash() of each problem */
    size_t changed_count;
};

/* `done` is called later, when requests see the result. */
void import_begin(struct import *import);

/* Frees what the tally holds. It is harmless if the import has not begun. */
void import_free(struct import *import);

/* For starting: checks the stored lifts, merges the bundles at these paths, which may be folders,
 * and waits for that. */
bool import_at_start(const char *const *paths, size_t count, struct error *error);
