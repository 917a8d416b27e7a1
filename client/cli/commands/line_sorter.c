#include "client/cli/commands/line_sorter.h"

#include "proto/base/memory.h"

/* True if nothing has failed so far. */
static bool check(struct line_sorter *sorter, int code)
{
    if (sorter->failure.status == STATUS_OK && code != SQLITE_OK && code != SQLITE_ROW &&
        code != SQLITE_DONE)
        error_set(
            &sorter->failure, STATUS_FAILED,
            "cannot sort in a temporary file: %s; set TMPDIR to a folder with room, or give a "
            "small --limit",
            sqlite3_errstr(code));
    return sorter->failure.status == STATUS_OK;
}

/* Each name is stored with its terminating zero. */
static int compare_names(void *unused, int a_bytes, const void *a, int b_bytes, const void *b)
{
    (void)unused;
    (void)a_bytes;
    (void)b_bytes;
    return strverscmp(a, b);
}

void line_sorter_start(struct line_sorter *sorter)
{
    *sorter = (struct line_sorter){0};
    check(sorter, sqlite3_open("", &sorter->db));
    check(sorter,
          sqlite3_create_collation(must(sorter->db), "names", SQLITE_UTF8, NULL, compare_names));
    check(sorter,
          sqlite3_exec(sorter->db, "CREATE TABLE lines (number, name COLLATE names, line); BEGIN",
                       NULL, NULL, NULL));
    check(sorter, sqlite3_prepare_v2(sorter->db, "INSERT INTO lines VALUES (?, ?, ?)", -1,
                                     &sorter->insert, NULL));
}

void line_sorter_add(struct line_sorter *sorter, double number, const char *name, const char *line)
{
    if (sorter->failure.status != STATUS_OK)
        return;
    sqlite3_bind_double(sorter->insert, 1, number);
    sqlite3_bind_text(sorter->insert, 2, name, (int)strlen(name) + 1, SQLITE_STATIC);
    sqlite3_bind_text(sorter->insert, 3, line, -1, SQLITE_STATIC);
    check(sorter, sqlite3_step(sorter->insert));
    sqlite3_reset(sorter->insert);
}

bool line_sorter_end(struct line_sorter *sorter, bool reverses_names, size_t limit,
                     void (*visit)(void *context, const char *line), void *context,
                     struct error *error)
{
    const char *sql = reverses_names ? "SELECT line FROM lines ORDER BY number, name DESC, rowid"
                                     : "SELECT line FROM lines ORDER BY number, name, rowid";
    sqlite3_stmt *row = NULL;

    if (visit && check(sorter, sqlite3_prepare_v2(sorter->db, sql, -1, &row, NULL))) {
        int code = SQLITE_OK;
        for (size_t i = 0; (!limit || i < limit) && (code = sqlite3_step(row)) == SQLITE_ROW; i++)
            visit(context, (const char *)sqlite3_column_text(row, 0));
        check(sorter, code);
    }
    sqlite3_finalize(row);
    sqlite3_finalize(sorter->insert);
    sqlite3_close(sorter->db);
    if (sorter->failure.status != STATUS_OK)
        *error = sorter->failure;
    return sorter->failure.status == STATUS_OK;
}
