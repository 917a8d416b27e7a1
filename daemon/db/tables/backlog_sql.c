#include "daemon/db/tables/backlog_sql.h"

#include <sys/param.h>

#include "daemon/base/quotas.h"
#include "daemon/db/peers/gpu_marks.h"
#include "daemon/policy/family_versions.h"
#include "daemon/policy/stored_plans.h"
#include "proto/base/limits.h"
#include "proto/base/memory.h"
#include "proto/wire/message.h"

/* The GPU time that programs must have spent in a problem before it is searched exhaustively. */
#define COSTLY_US 10000

#define PROBLEM_COLUMNS "problem, gpu, cudnn_id, cublaslt_id"
#define REQUIREMENT_COLUMNS                                                           \
    "graph, wants_plans, workspace_limit_bytes, excluded_notes, allow_down_convert, " \
    "libraries"
#define KEY_COLUMNS PROBLEM_COLUMNS ", " REQUIREMENT_COLUMNS ", effort, generation, clean"
#define PLACEMENT_COLUMNS "type, cudnn_path, cublaslt_path, uid, device, other_devices, size_kib"
#define ROW_COLUMNS KEY_COLUMNS ", " PLACEMENT_COLUMNS ", state, requested, calls, call_cost"

#define KEY_VALUES(r)                                                                      \
    DB_TEXT((r)->problem), DB_TEXT((r)->gpu), DB_TEXT((r)->libraries->cudnn_id),           \
        DB_TEXT((r)->libraries->cublaslt_id),                                              \
        DB_TEXT((r)->requirements.graph ? (r)->requirements.graph : ""),                   \
        DB_INT((r)->requirements.graph != NULL),                                           \
        DB_INT((r)->requirements.constraints.workspace_limit_bytes),                       \
        DB_INT((r)->requirements.constraints.excluded_notes),                              \
        DB_INT((r)->requirements.constraints.allow_down_convert),                          \
        DB_INT((r)->requirements.constraints.libraries), DB_INT((r)->requirements.effort), \
        DB_INT((r)->requirements.generation), DB_INT((r)->requirements.clean)

#define OR_ADD_CALLS                                                                              \
    " ON CONFLICT (" KEY_COLUMNS ") DO UPDATE SET cudnn_path = excluded.cudnn_path, "             \
    "cublaslt_path = excluded.cublaslt_path, uid = excluded.uid, device = excluded.device, "      \
    "other_devices = excluded.other_devices, state = min(state, excluded.state), "                \
    "requested = max(requested, excluded.requested), calls = min(calls + excluded.calls, 1e15), " \
    "call_cost = max(call_cost, excluded.call_cost)"

void backlog_row_free(struct backlog_row *row)
{
    free(row->type);
    free(row->problem);
    free(row->gpu);
    message_free(row->libraries);
    requirements_free(&row->requirements);
    free(row->device);
    free(row->other_devices);
    message_free(row->progress);
}

int64_t backlog_sql_size_of(const struct backlog_row *row)
{
    return (int64_t)howmany(strlen(row->problem), KIB);
}

void backlog_sql_write(struct db *db, const struct backlog_row *row)
{
    DB_RUN(db,
           "INSERT INTO backlog (" ROW_COLUMNS ") VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, "
           "?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)" OR_ADD_CALLS,
           KEY_VALUES(row), DB_TEXT(row->type), DB_TEXT(row->libraries->cudnn_path),
           DB_TEXT(row->libraries->cublaslt_path), DB_INT(row->uid), DB_TEXT(row->device),
           DB_TEXT(row->other_devices), DB_INT(backlog_sql_size_of(row)), DB_INT(row->state),
           DB_INT(row->requested), DB_INT(row->calls), DB_REAL(row->call_cost));
}

bool backlog_sql_has_requested(struct db *db, const struct backlog_row *row)
{
    return DB_RUN(db,
                  "SELECT requested FROM backlog WHERE (" KEY_COLUMNS
                  ") = (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                  KEY_VALUES(row));
}

int64_t backlog_sql_read_room(struct db *db, uid_t uid)
{
    return DB_RUN(db,
                  "SELECT min(?1 - total(size_kib), ?2 - total(size_kib * (uid = ?3))) "
                  "FROM backlog WHERE requested = 1",
                  DB_INT(MAX_BACKGROUND_PROBLEMS), DB_INT(USER_QUOTA(MAX_BACKGROUND_PROBLEMS)),
                  DB_INT(uid));
}

/* Rows are taken from the user who has the most, so that one job cannot push out all others. */
void backlog_sql_trim(struct db *db)
{
    for (int64_t excess; (excess = DB_RUN(db,
                                          "SELECT total(size_kib) - ? FROM backlog "
                                          "WHERE requested = 0",
                                          DB_INT(MAX_MISSED_PROBLEMS))) > 0;)
        DB_RUN(db,
               "DELETE FROM backlog WHERE id IN (SELECT id FROM (SELECT id, total(size_kib) OVER "
               "(ORDER BY calls > 1, id) - size_kib AS before FROM backlog WHERE requested = 0 AND "
               "uid = (SELECT uid FROM backlog WHERE requested = 0 GROUP BY uid "
               "ORDER BY total(size_kib) DESC LIMIT 1)) WHERE before < ?)",
               DB_INT(excess));
}

/* Reads a row that starts with KEY_COLUMNS. The caller calls requirements_free(). */
static struct requirements read_requirements(sqlite3_stmt *row)
{
    struct requirements requirements = {(Pretune__Effort)sqlite3_column_int(row, 10),
                                        .constraints = PRETUNE__CONSTRAINTS__INIT};

    requirements.graph = sqlite3_column_int(row, 5) ? db_text(row, 4) : NULL;
    requirements.constraints.has_workspace_limit = true;
    requirements.constraints.workspace_limit_bytes = (uint64_t)sqlite3_column_int64(row, 6);
    requirements.constraints.excluded_notes = (uint32_t)sqlite3_column_int64(row, 7);
    requirements.constraints.allow_down_convert = sqlite3_column_int(row, 8);
    requirements.constraints.libraries = (uint32_t)sqlite3_column_int64(row, 9);
    requirements.generation = (uint32_t)sqlite3_column_int64(row, 11);
    requirements.clean = sqlite3_column_int(row, 12);
    return requirements;
}

/* Reads a row that starts with KEY_COLUMNS and PLACEMENT_COLUMNS. */
static Pretune__LibrarySet *read_libraries(sqlite3_stmt *row)
{
    Pretune__LibrarySet *set = NEW(Pretune__LibrarySet);

    pretune__library_set__init(set);
    set->cudnn_id = db_text(row, 2);
    set->cublaslt_id = db_text(row, 3);
    set->cudnn_path = db_text(row, 14);
    set->cublaslt_path = db_text(row, 15);
    return set;
}

#define READ_COLUMNS \
    KEY_COLUMNS ", " PLACEMENT_COLUMNS ", id, state, progress, requested, calls, call_cost"
#define ID_COLUMN 20

static struct backlog_row read_row(sqlite3_stmt *row)
{
    return (struct backlog_row){
        .id = sqlite3_column_int64(row, ID_COLUMN),
        .requested = sqlite3_column_int(row, ID_COLUMN + 3),
        .calls = (uint64_t)sqlite3_column_int64(row, ID_COLUMN + 4),
        .call_cost = sqlite3_column_double(row, ID_COLUMN + 5),
        .type = db_text(row, 13),
        .problem = db_text(row, 0),
        .gpu = db_text(row, 1),
        .libraries = read_libraries(row),
        .requirements = read_requirements(row),
        .uid = (uid_t)sqlite3_column_int64(row, 16),
        .device = db_text(row, 17),
        .other_devices = db_text(row, 18),
        .state = (enum backlog_state)sqlite3_column_int(row, ID_COLUMN + 1),
        .progress = db_message(row, ID_COLUMN + 2, &pretune__entry__descriptor),
    };
}

static void read_rows(struct db *db, sqlite3_stmt *row, struct backlog_rows *rows)
{
    while (db_step(db, row))
        APPEND(rows->items, rows->count) = read_row(row);
}

struct backlog_rows backlog_sql_read_due(struct db *db, size_t most_of_each)
{
    sqlite3_stmt *owner =
        db_bind(db, "SELECT DISTINCT gpu, device, uid FROM backlog WHERE state = 0", NULL, 0);
    struct backlog_rows rows = {0};

    while (db_step(db, owner))
        if (!gpu_marks_leave_to_others(db_peek(owner, 0), db_peek(owner, 1)))
            read_rows(db,
                      DB_QUERY(db,
                               "SELECT " READ_COLUMNS
                               " FROM backlog WHERE state = 0 AND gpu = ? AND "
                               "device = ? AND uid = ? ORDER BY effort, requested DESC, "
                               "calls > 1 DESC, calls * call_cost DESC, id LIMIT ?",
                               DB_TEXT(db_peek(owner, 0)), DB_TEXT(db_peek(owner, 1)),
                               DB_INT(sqlite3_column_int64(owner, 2)), DB_INT(most_of_each)),
                      &rows);
    return rows;
}

struct backlog_rows backlog_sql_read_problem(struct db *db, const char *problem)
{
    struct backlog_rows rows = {0};

    read_rows(
        db,
        DB_QUERY(db, "SELECT " READ_COLUMNS " FROM backlog WHERE problem = ?", DB_TEXT(problem)),
        &rows);
    return rows;
}

double backlog_sql_improvable_us(const Pretune__Entry *entry,
                                 const struct requirements *requirements)
{
    size_t place = entry && entry->effort == EFFORT_QUICK
                       ? hit_check_served_place(entry, &requirements->constraints)
                       : 0;

    return place && !entry->candidates[place - 1]->pinned ? entry->candidates[place - 1]->time_us
                                                          : 0;
}

bool backlog_sql_is_costly(uint64_t calls, double call_us)
{
    return (double)calls * call_us >= COSTLY_US;
}

void backlog_sql_close(struct db *db, int64_t id, double improvable_us)
{
    if (improvable_us > 0)
        DB_RUN(db,
               "INSERT INTO backlog (" ROW_COLUMNS ") SELECT " PROBLEM_COLUMNS
               ", " REQUIREMENT_COLUMNS ", ?2, 0, 0, " PLACEMENT_COLUMNS
               ", 0, 0, calls, ?3 FROM backlog "
               "WHERE id = ?1 AND state = 0 AND calls > 1 AND calls * ?3 >= ?4" OR_ADD_CALLS,
               DB_INT(id), DB_INT(EFFORT_EXHAUSTIVE), DB_REAL(improvable_us), DB_INT(COSTLY_US));
    DB_RUN(db, "DELETE FROM backlog WHERE id = ?", DB_INT(id));
}

/* A miss that is set aside waits for `warm --missed`, which tunes with other constraints than the
 * row has. So the row's own constraints are not tested for it. */
static bool is_covered(const struct backlog_row *row, const Pretune__Entry *entry)
{
    return row->state == BACKLOG_DUE || row->requested
               ? hit_check_is_complete(entry, &row->requirements)
               : !entry->stale && !(row->requirements.clean && entry->outdated) &&
                     (!row->requirements.graph || !*row->requirements.graph ||
                      entry->n_plans == 0 ||
                      stored_plans_have_graph(entry, row->requirements.graph));
}

void backlog_sql_close_covered(struct db *db, const Pretune__Entry *entry)
{
    const Pretune__Environment *e = entry->environment;
    struct backlog_rows rows = {0};

    read_rows(db,
              DB_QUERY(db,
                       "SELECT " READ_COLUMNS " FROM backlog WHERE (" PROBLEM_COLUMNS
                       ") = (?, ?, ?, ?)",
                       DB_TEXT(entry->problem), DB_TEXT(e->gpu), DB_TEXT(e->cudnn_id),
                       DB_TEXT(e->cublaslt_id)),
              &rows);
    Pretune__Entry checked = *entry;
    checked.outdated = rows.count > 0 && family_versions_are_outdated(entry);
    for (struct backlog_row *row = rows.items; row && row < rows.items + rows.count; row++) {
        if (is_covered(row, &checked))
            backlog_sql_close(db, row->id, backlog_sql_improvable_us(entry, &row->requirements));
        backlog_row_free(row);
    }
    free(rows.items);
}

void backlog_sql_mark_failed(struct db *db, int64_t id)
{
    DB_RUN(db, "UPDATE backlog SET state = ? WHERE id = ?", DB_INT(BACKLOG_FAILED), DB_INT(id));
}

void backlog_sql_retry_failed(struct db *db)
{
    DB_RUN(db, "UPDATE backlog SET state = ? WHERE state = ?", DB_INT(BACKLOG_DUE),
           DB_INT(BACKLOG_FAILED));
}

void backlog_sql_write_progress(struct db *db, int64_t id, const Pretune__Entry *progress)
{
    ProtobufCBinaryData packed = message_pack(&progress->base);

    DB_RUN(db, "UPDATE backlog SET progress = ? WHERE id = ?", DB_BLOB(packed), DB_INT(id));
    free(packed.data);
}

void backlog_sql_merge(struct db *db, struct db *from)
{
    sqlite3_stmt *theirs =
        db_bind(from, "SELECT " READ_COLUMNS " FROM backlog ORDER BY id", NULL, 0);

    while (db_step(from, theirs)) {
        struct backlog_row row = read_row(theirs);
        backlog_sql_write(db, &row);
        backlog_row_free(&row);
    }
    backlog_sql_trim(db);
}

Pretune__MissedListing *backlog_sql_list(struct db *db, const Pretune__MissedRequest *asked)
{
    Pretune__MissedListing *listing = NEW(Pretune__MissedListing);
    sqlite3_stmt *row = DB_QUERY(db,
                                 "SELECT " READ_COLUMNS " FROM backlog WHERE id > ? AND "
                                 "(? OR requested OR effort < ?) ORDER BY id LIMIT ?",
                                 DB_INT(asked->after_id), DB_INT(asked->with_exhaustive),
                                 DB_INT(EFFORT_EXHAUSTIVE), DB_INT(LIST_PAGE_ENTRIES));

    pretune__missed_listing__init(listing);
    while (db_step(db, row)) {
        Pretune__Missed *missed = NEW(Pretune__Missed);
        pretune__missed__init(missed);
        missed->id = sqlite3_column_int64(row, ID_COLUMN);
        missed->problem = db_text(row, *db_peek(row, 4) ? 4 : 0);
        missed->libraries = read_libraries(row);
        missed->gpu = db_text(row, 1);
        APPEND(listing->problems, listing->n_problems) = missed;
    }
    return listing;
}

Pretune__BacklogStats *backlog_sql_count(struct db *db)
{
    Pretune__BacklogStats *counts = NEW(Pretune__BacklogStats);
    sqlite3_stmt *row =
        DB_QUERY(db,
                 "SELECT total(state = 0 AND effort < ?1), "
                 "total(state = 0 AND effort >= ?1), total(state != 0), gpu, device "
                 "FROM backlog GROUP BY state, gpu, device",
                 DB_INT(EFFORT_EXHAUSTIVE));

    pretune__backlog_stats__init(counts);
    while (db_step(db, row)) {
        bool is_ours = !gpu_marks_leave_to_others(db_peek(row, 3), db_peek(row, 4));
        counts->quick += is_ours ? (uint64_t)sqlite3_column_int64(row, 0) : 0;
        counts->exhaustive += is_ours ? (uint64_t)sqlite3_column_int64(row, 1) : 0;
        counts->set_aside += (uint64_t)sqlite3_column_int64(row, 2);
    }
    return counts;
}
