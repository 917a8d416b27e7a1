/* This module reads and writes the table `backlog`, which holds the problems that are still to be
 * tuned. A row is one problem together with the requirements that its entry has to meet, and it is
 * removed once the entry meets them. Call the functions that take a `db` inside a transaction. */
#pragma once

#include <sys/types.h>

#include "daemon/db/sqlite/db.h"
#include "daemon/policy/hit_check.h"

/* The values of the column `state`. Only due rows are tuned. The others, whose job has failed or
 * that were missed under --frozen, are said to be set aside. */
enum backlog_state {
    BACKLOG_DUE,
    BACKLOG_FAILED,
    BACKLOG_FROZEN
};

/* A row owns all that it points to, and backlog_row_free() frees that. */
struct backlog_row {
    int64_t id;
    char *type;
    char *problem; /* canonical text */
    char *gpu;
    Pretune__LibrarySet *libraries;
    struct requirements requirements;

    uid_t uid;
    char *device;
    char *other_devices; /* UUIDs, each with a comma after it */

    enum backlog_state state;
    bool requested; /* a client is told that it is queued, so the row is never dropped for room */
    uint64_t calls;
    double call_cost;
    Pretune__Entry *progress; /* NULL unless a job was interrupted */
};

struct backlog_rows {
    struct backlog_row *items;
    size_t count;
};

void backlog_row_free(struct backlog_row *row);

/* Adds the row. If there is one with the same problem and requirements, adds its calls to that. */
void backlog_sql_write(struct db *db, const struct backlog_row *row);

/* Returns how many KiB of requested rows the user may still add. */
int64_t backlog_sql_read_room(struct db *db, uid_t uid);

/* Returns how many KiB the row counts for against the limits. */
int64_t backlog_sql_size_of(const struct backlog_row *row);

/* Says whether the table has this row already, as a requested one. */
bool backlog_sql_has_requested(struct db *db, const struct backlog_row *row);

/* Drops the least valuable rows that were not requested, until they are within their limit. */
void backlog_sql_trim(struct db *db);

/* Returns the first due rows of each GPU and user, in the order in which they are to be tuned:
 * lower effort first, then requested rows, then those with more than one call, and then the
 * costliest. It leaves out the GPUs that are left to other daemons. The caller frees each row, and
 * the array. */
struct backlog_rows backlog_sql_read_due(struct db *db, size_t most_of_each);

/* Returns all rows of that problem. The caller frees each row, and the array. */
struct backlog_rows backlog_sql_read_problem(struct db *db, const char *problem);

/* Returns the time of one call with the entry's choice, if an exhaustive search might shorten it,
 * and otherwise 0. `entry` may be NULL. */
double backlog_sql_improvable_us(const Pretune__Entry *entry,
                                 const struct requirements *requirements);

/* Says whether that many calls of that time are worth an exhaustive search. */
bool backlog_sql_is_costly(uint64_t calls, double call_us);

/* Removes the row. A row for an exhaustive search takes its place if its calls are costly. */
void backlog_sql_close(struct db *db, int64_t id, double improvable_us);

/* Closes the rows whose requirements the entry meets. Call it after writing the entry. */
void backlog_sql_close_covered(struct db *db, const Pretune__Entry *entry);

void backlog_sql_mark_failed(struct db *db, int64_t id);
void backlog_sql_retry_failed(struct db *db);

/* Saves what an interrupted job has measured, so that the next one can resume. */
void backlog_sql_write_progress(struct db *db, int64_t id, const Pretune__Entry *progress);

/* Adds the rows of another database. */
void backlog_sql_merge(struct db *db, struct db *from);

/* Returns the page of rows that is asked for. The caller frees it. */
Pretune__MissedListing *backlog_sql_list(struct db *db, const Pretune__MissedRequest *asked);

/* Counts the rows, except the due ones that are left to other daemons. The caller frees the
 * result. */
Pretune__BacklogStats *backlog_sql_count(struct db *db);
