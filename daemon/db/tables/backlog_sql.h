/* The table `backlog`, which holds what is still to be tuned. A row is one problem together with
 * what its entry has to cover, and it goes when the entry does cover that. Call the functions that
 * take a `db` inside a transaction. */
#pragma once

#include <sys/types.h>

#include "daemon/db/sqlite/db.h"
#include "daemon/policy/hit_check.h"

/* As the column `state` has them. */
enum backlog_state {
    BACKLOG_DUE,
    BACKLOG_FAILED,
    BACKLOG_FROZEN
};

/* It owns all that it points to. */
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

/* Adds the row, or its calls to the one that is there. */
void backlog_sql_write(struct db *db, const struct backlog_row *row);

/* How much of the limit on requested rows is left for the user, and how much that row would take.
 */
int64_t backlog_sql_read_room(struct db *db, uid_t uid);
int64_t backlog_sql_size_of(const struct backlog_row *row);
bool backlog_sql_has(struct db *db, const struct backlog_row *row);

/* Drops the least valuable rows that were not requested, until they are within their limit. */
void backlog_sql_trim(struct db *db);

/* The first due rows of each GPU and user, in the order in which they are to be tuned: the less
 * effort first, then what was requested, then what recurs, and then the costliest. It leaves
 * out those of the GPUs that are left to other daemons. */
struct backlog_rows backlog_sql_read_due(struct db *db, size_t most_of_each);

/* The time of a call, if an exhaustive search might shorten it, and otherwise 0. `entry` may be
 * NULL. */
double backlog_sql_improvable_us(const Pretune__Entry *entry,
                                 const struct requirements *requirements);

/* Whether that many calls of that time are worth an exhaustive search. */
bool backlog_sql_is_costly(uint64_t calls, double call_us);

/* Removes the row. A row for an exhaustive search takes its place if its calls are costly. */
void backlog_sql_close(struct db *db, int64_t id, double improvable_us);

/* Closes the rows that the entry, which has just been written, covers. */
void backlog_sql_settle(struct db *db, const Pretune__Entry *entry);

void backlog_sql_mark_failed(struct db *db, int64_t id);
void backlog_sql_retry_failed(struct db *db);
void backlog_sql_write_progress(struct db *db, int64_t id, const Pretune__Entry *progress);

/* Adds the rows of another database. */
void backlog_sql_absorb(struct db *db, struct db *from);

/* The caller frees both. The page leaves out the exhaustive searches that nobody requested, and the
 * counts leave out the due rows that are left to other daemons. */
Pretune__MissedListing *backlog_sql_list(struct db *db, int64_t after_id);
Pretune__BacklogStats *backlog_sql_count(struct db *db);

/* `type` is empty for all. */
void backlog_sql_clear(struct db *db, const char *type);
