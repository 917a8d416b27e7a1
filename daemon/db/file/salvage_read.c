#include "daemon/db/file/salvage_read.h"

#include "daemon/db/tables/environment_sql.h"
#include "proto/base/memory.h"

#define MAX_KEY (INT64_C(1) << 40)
#define MAX_SCHEMA_ROWS 1000
#define SINGLE_STEPS 256 /* past a damaged page, before the steps start to double */

/* The copying of one table or index. The first column of `select` is a key from which reading can
 * resume, and the other columns are inserted. */
struct copying {
    struct db *from, *to;
    const char *table; /* of `to` */
    sqlite3_stmt *select, *insert;
    int64_t last_key;
    bool is_incomplete;
};

static sqlite3_stmt *prepare(const struct db *db, char *sql)
{
    sqlite3_stmt *statement = NULL;

    sqlite3_prepare_v2(db->handle, must(sql), -1, &statement, NULL);
    sqlite3_free(sql);
    return statement;
}

static sqlite3_stmt *prepare_insert(const struct db *to, const char *table, int columns)
{
    sqlite3_str *sql = sqlite3_str_new(NULL);

    sqlite3_str_appendf(sql, "INSERT OR IGNORE INTO \"%w\" VALUES (?", table);
    while (--columns > 0)
        sqlite3_str_appendall(sql, ", ?");
    sqlite3_str_appendall(sql, ")");
    return prepare(to, sqlite3_str_finish(sql));
}

/* Prepares the query, and frees its text. Returns false if the old file's schema lacks a name in
 * it. */
static bool set_source(struct copying *copying, char *select_sql)
{
    sqlite3_finalize(copying->select);
    copying->select = prepare(copying->from, select_sql);
    if (copying->select && !copying->insert)
        copying->insert =
            prepare_insert(copying->to, copying->table, sqlite3_column_count(copying->select) - 1);
    return copying->select && copying->insert;
}

/* Returns false if the reading ended at damage. */
static bool copy_rows(struct copying *copying)
{
    sqlite3_stmt *select = copying->select;
    int code;

    while ((code = sqlite3_step(select)) == SQLITE_ROW && !copying->to->failed) {
        for (int i = 1; i < sqlite3_column_count(select); i++)
            sqlite3_bind_value(copying->insert, i, sqlite3_column_value(select, i));
        int written = sqlite3_step(copying->insert);
        db_check(copying->to, written == SQLITE_MISMATCH ? SQLITE_OK : written);
        copying->is_incomplete |= written != SQLITE_DONE || !db_changed(copying->to);
        sqlite3_reset(copying->insert);
        copying->last_key = sqlite3_column_int64(select, 0);
    }
    sqlite3_reset(select);
    copying->is_incomplete |= code != SQLITE_DONE;
    return code == SQLITE_DONE;
}

/* Copies rows that are ordered by a number. After damage it tries ever higher numbers, until it
 * finds a readable row. */
static void copy_by_key(struct copying *copying)
{
    int64_t failures = 0;

    for (int64_t key = 0; key < MAX_KEY && !copying->to->failed;) {
        copying->last_key = -1;
        sqlite3_bind_int64(copying->select, 1, key);
        if (copy_rows(copying))
            return;
        /* Some of that entry's candidates may be in the damaged page. */
        if (strcmp(copying->table, "candidates") == 0)
            DB_RUN(copying->to, "INSERT INTO cut_entries VALUES (?)", DB_INT(copying->last_key));
        failures = copying->last_key >= key ? 0 : failures + 1;
        key = failures == 0 && copying->last_key < MAX_KEY ? copying->last_key + 1
              : failures < SINGLE_STEPS                    ? key + 1
                                        : key + (INT64_C(1) << (failures - SINGLE_STEPS));
    }
}

/* Copies rows that have no such number: from the start up to the damage, and then from the end. */
static void copy_from_both_ends(struct copying *copying, const char *select_sql,
                                const char *first_key_column)
{
    if (!set_source(copying, sqlite3_mprintf("%s", select_sql)))
        copying->is_incomplete = true;
    else if (!copy_rows(copying) &&
             set_source(copying,
                        sqlite3_mprintf("%s ORDER BY \"%w\" DESC", select_sql, first_key_column)))
        copy_rows(copying);
}

static void end(struct copying *copying)
{
    sqlite3_finalize(copying->select);
    sqlite3_finalize(copying->insert);
    if (copying->is_incomplete)
        DB_RUN(copying->to, "INSERT INTO incomplete VALUES (?)", DB_TEXT(copying->table));
}

/* Returns 0 if the table's row in the schema cannot be read. Each row is looked up alone, to get
 * past damaged ones. */
static int find_root_page(const struct db *from, const char *table)
{
    sqlite3_stmt *row = prepare(
        from,
        sqlite3_mprintf("SELECT rootpage FROM sqlite_master WHERE rowid = ? AND name = %Q", table));
    int page = 0;

    for (int id = 1; row && page <= 0 && id <= MAX_SCHEMA_ROWS; id++) {
        sqlite3_bind_int(row, 1, id);
        page = sqlite3_step(row) == SQLITE_ROW ? sqlite3_column_int(row, 0) : 0;
        sqlite3_reset(row);
    }
    sqlite3_finalize(row);
    return page;
}

/* SQLite stops loading a schema at its first unreadable row, and then knows none of the tables
 * after it. This declares one to the old file's connection, with the new file's columns, as what
 * SQLite calls an imposter table. Nothing is written. */
static void declare_table(struct db *from, struct db *to, const char *table, bool has_rowid)
{
    int page = find_root_page(from, table);
    sqlite3_stmt *definition =
        DB_QUERY(to,
                 "SELECT printf('CREATE TABLE \"%w\" (%s%s)%s', ?1, group_concat(printf('\"%w\" "
                 "%s%s%s', name, "
                 "type, ' DEFAULT ' || dflt_value, iif(?2 AND pk AND type = 'INTEGER' AND "
                 "(SELECT max(pk) FROM pragma_table_info(?1)) = 1, ' PRIMARY KEY', ''))), "
                 "iif(?2, '', (SELECT ', PRIMARY KEY (' || group_concat(name) || ')' FROM "
                 "(SELECT name FROM pragma_table_info(?1) WHERE pk ORDER BY pk))), "
                 "iif(?2, '', ' WITHOUT ROWID')) FROM pragma_table_info(?1)",
                 DB_TEXT(table), DB_INT(has_rowid));

    if (page > 1 && db_step(to, definition)) {
        sqlite3_test_control(SQLITE_TESTCTRL_IMPOSTER, from->handle, "main", 1, page);
        sqlite3_exec(from->handle, db_peek(definition, 0), NULL, NULL, NULL);
        sqlite3_test_control(SQLITE_TESTCTRL_IMPOSTER, from->handle, "main", 0, 0);
    }
    sqlite3_reset(definition);
}

/* `key` is "rowid", or the first column of the primary key of a table that has none. A row that a
 * migration has put into the table gives way to the old file's. */
static void copy_table(struct db *from, struct db *to, const char *table, const char *key)
{
    struct copying copying = {from, to, table, .is_incomplete = false};
    char *select_all = must(sqlite3_mprintf("SELECT 0, * FROM \"%w\" NOT INDEXED", table));

    if (!set_source(&copying, sqlite3_mprintf("%s", select_all)))
        declare_table(from, to, table, strcmp(key, "rowid") == 0);
    if (set_source(&copying, sqlite3_mprintf("%s", select_all)) &&
        sqlite3_step(copying.select) == SQLITE_ROW)
        db_execute_and_free(to, sqlite3_mprintf("DELETE FROM \"%w\"", table));
    if ((strcmp(key, "rowid") == 0 || strcmp(key, "entry") == 0) &&
        set_source(&copying, sqlite3_mprintf("SELECT %s, * FROM \"%w\" WHERE %s >= ? ORDER BY 1",
                                             key, table, key)))
        copy_by_key(&copying);
    else
        copy_from_both_ends(&copying, select_all, key);
    sqlite3_free(select_all);
    end(&copying);
}

/* A query for nothing but an index's columns never reads the table. */
static void copy_index(struct db *from, struct db *to, const char *table, const char *columns)
{
    char *name = must_format("indexed_%s", table);
    char *first_column = must(strndup(columns, strcspn(columns, ",")));
    char *select_sql = must_format("SELECT 0, rowid, %s FROM %s INDEXED BY sqlite_autoindex_%s_1",
                                   columns, table, table);
    struct copying copying = {from, to, name, .is_incomplete = false};

    copy_from_both_ends(&copying, select_sql, first_column);
    end(&copying);
    free(select_sql);
    free(first_column);
    free(name);
}

bool salvage_read_is_incomplete(struct db *to, const char *name)
{
    return DB_RUN(to, "SELECT 1 FROM incomplete WHERE name = ?", DB_TEXT(name));
}

#define BAN_KEY "environment, problem, family, algo_id, knobs"

void salvage_read(struct db *from, struct db *to)
{
    db_execute(to,
               "CREATE TEMP TABLE incomplete (name);"
               "CREATE TEMP TABLE cut_entries (id);"
               "CREATE TEMP TABLE indexed_environments (id, " ENVIRONMENT_KEY ");"
               "CREATE TEMP TABLE indexed_kernel_caches (id, environment, topology);"
               "CREATE TEMP TABLE indexed_bans (id, " BAN_KEY ");"
               "CREATE TEMP TABLE indexed_entries (id INTEGER PRIMARY KEY, environment, problem)");
    if (DB_ASK(to, "PRAGMA user_version") == 0)
        return;
    sqlite3_stmt *row =
        db_bind(to,
                "SELECT name, iif(sql LIKE '%WITHOUT ROWID%', "
                "(SELECT name FROM pragma_table_info(m.name) WHERE pk = 1), 'rowid') "
                "FROM main.sqlite_master m WHERE type = 'table' AND name NOT LIKE 'sqlite%'",
                NULL, 0);
    while (db_step(to, row))
        copy_table(from, to, db_peek(row, 0), db_peek(row, 1));
    copy_index(from, to, "environments", ENVIRONMENT_KEY);
    copy_index(from, to, "bans", BAN_KEY);
    copy_index(from, to, "kernel_caches", "environment, topology");
    if (salvage_read_is_incomplete(to, "entries"))
        copy_index(from, to, "entries", "environment, problem");
}
