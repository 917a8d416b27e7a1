/* `pretune list` prints the cache's entries as a table or as JSON. A cache can be too large to hold
 * in memory, so without --sort the entries are printed as they arrive. With it, top_entries.c sorts
 * them if --limit is small, and otherwise SQLite does so in temporary files. */
#include <inttypes.h>
#include <sqlite3.h>

#include "client/cli/base/entry_filter.h"
#include "client/cli/base/filter_options.h"
#include "client/cli/base/output.h"
#include "client/cli/base/table.h"
#include "client/cli/base/top_entries.h"
#include "client/cli/commands/commands.h"
#include "proto/base/memory.h"
#include "proto/base/text.h"
#include "proto/result/candidate.h"

/* A longer table is printed in parts, each with its own column widths. */
#define ROWS_AT_ONCE 10000

#define MAX_LIMIT_IN_MEMORY 1000

/* Returns the entry's cells, separated by tabs. The caller frees the text. */
static char *row_of(const Pretune__ListedEntry *listed)
{
    const Pretune__Entry *entry = listed->entry;
    const Pretune__Environment *environment = entry->environment;
    const Pretune__Candidate *best = output_winner(entry);

    return must_format("%s\t%s\t%s\t%s\t%s%s%s\t%" PRIu64 "\t%s%s\t%s\t%s",
                       *best->algo ? best->algo : "(refused)", output_time(best).text,
                       output_gain(entry_gain(entry)).text, text_size(best->workspace_bytes).text,
                       entry->exhaustive ? "exhaustive"
                       : entry->measured ? "measured"
                                         : "unmeasured",
                       entry->noisy ? ",noisy" : "", best->pinned ? ",pinned" : "", listed->hits,
                       environment->gpu, environment->profile ? " (profile)" : "",
                       environment->cudnn_version, entry->problem);
}

struct listing {
    struct libscols_table *table; /* NULL for JSON */
    size_t count;                 /* of the lines shown so far */
    struct top_entries top;
    sqlite3 *db; /* the temporary database that sorts the lines */
    sqlite3_stmt *insert;
    struct error failure; /* SQLite's first, after which further lines are ignored */
};

static struct libscols_table *new_table(void)
{
    return table_new((const char *[]){"ALGO", ">TIME", ">GAIN", ">WORKSPACE", "RESULT", ">HITS",
                                      "GPU", "CUDNN", "PROBLEM", NULL});
}

/* Returns the entry as a row of the table or as JSON. The caller frees the text. */
static char *line_of(const struct listing *listing, const Pretune__ListedEntry *listed)
{
    char *line = NULL;
    size_t bytes;

    if (listing->table)
        return row_of(listed);
    FILE *stream = must(open_memstream(&line, &bytes));
    output_json_to(stream, output_listed_json(listed));
    fclose(stream);
    return must(line);
}

static void show_line(struct listing *listing, const char *line)
{
    if (listing->table && listing->count > 0 && listing->count % ROWS_AT_ONCE == 0) {
        table_print(listing->table, stdout);
        listing->table = new_table();
        scols_table_enable_noheadings(listing->table, true);
    }
    if (listing->table)
        table_add(listing->table, "%s", line);
    else
        printf("%c%s", listing->count ? ',' : '[', line);
    listing->count++;
}

static void show(void *listing, Pretune__ListedEntry *listed)
{
    char *line = line_of(listing, listed);

    show_line(listing, line);
    free(line);
}

/* ---- Sorting in memory ---- */

static void add_to_top(void *top, Pretune__ListedEntry *listed)
{
    top_entries_add(top, listed);
}

static bool sort_in_memory(const struct options *options, const Pretune__Filter *filter,
                           struct listing *listing, struct error *error)
{
    struct top_entries *top = &listing->top;
    bool ok = entry_filter_each(options, filter, 0, add_to_top, top, error);

    top_entries_sort(top);
    for (size_t i = 0; ok && i < top->count; i++)
        show(listing, top->items[i]);
    top_entries_free(top);
    return ok;
}

/* ---- Sorting in temporary files, which SQLite makes and removes ---- */

/* Records SQLite's result code if it is the first failure. Returns true if nothing has failed so
 * far. */
static bool check(struct listing *listing, int code)
{
    if (listing->failure.status == STATUS_OK && code != SQLITE_OK && code != SQLITE_ROW &&
        code != SQLITE_DONE)
        error_set(
            &listing->failure, STATUS_FAILED,
            "cannot sort in a temporary file: %s; set TMPDIR to a folder with room, or give a "
            "small --limit",
            sqlite3_errstr(code));
    return listing->failure.status == STATUS_OK;
}

/* Each name is stored with its terminating zero. */
static int compare_names(void *unused, int a_bytes, const void *a, int b_bytes, const void *b)
{
    (void)unused;
    (void)a_bytes;
    (void)b_bytes;
    return strverscmp(a, b);
}

static void open_database(struct listing *listing)
{
    check(listing, sqlite3_open("", &listing->db));
    check(listing,
          sqlite3_create_collation(must(listing->db), "names", SQLITE_UTF8, NULL, compare_names));
    check(listing,
          sqlite3_exec(listing->db, "CREATE TABLE lines (number, name COLLATE names, line); BEGIN",
                       NULL, NULL, NULL));
    check(listing, sqlite3_prepare_v2(listing->db, "INSERT INTO lines VALUES (?, ?, ?)", -1,
                                      &listing->insert, NULL));
}

static void insert_line(void *context, Pretune__ListedEntry *listed)
{
    struct listing *listing = context;

    if (listing->failure.status != STATUS_OK)
        return;
    const char *name = top_entries_name(&listing->top, listed);
    sqlite3_bind_double(listing->insert, 1, top_entries_number(&listing->top, listed));
    sqlite3_bind_text(listing->insert, 2, name, (int)strlen(name) + 1, SQLITE_TRANSIENT);
    sqlite3_bind_text(listing->insert, 3, line_of(listing, listed), -1, free);
    check(listing, sqlite3_step(listing->insert));
    sqlite3_reset(listing->insert);
}

/* The order is that of top_entries.h, since the lines were inserted in the order of their ids. */
static void show_inserted(const struct options *options, struct listing *listing)
{
    const char *sql = options->reverse ? "SELECT line FROM lines ORDER BY number, name DESC, rowid"
                                       : "SELECT line FROM lines ORDER BY number, name, rowid";
    sqlite3_stmt *row = NULL;
    int code = sqlite3_prepare_v2(listing->db, sql, -1, &row, NULL);

    while (check(listing, code) && listing->count < listing->top.limit &&
           (code = sqlite3_step(row)) == SQLITE_ROW)
        show_line(listing, (const char *)sqlite3_column_text(row, 0));
    check(listing, code);
    sqlite3_finalize(row);
}

static bool sort_in_files(const struct options *options, const Pretune__Filter *filter,
                          struct listing *listing, struct error *error)
{
    open_database(listing);
    bool ok = entry_filter_each(options, filter, 0, insert_line, listing, error);
    if (ok)
        show_inserted(options, listing);
    sqlite3_finalize(listing->insert);
    sqlite3_close(listing->db);
    if (listing->failure.status != STATUS_OK)
        *error = listing->failure;
    return ok && listing->failure.status == STATUS_OK;
}

/* ---- The command ---- */

static bool show_sorted(const struct options *options, const Pretune__Filter *filter,
                        struct listing *listing, struct error *error)
{
    if (!top_entries_start(&listing->top, options->sort, options->reverse, options->limit, error))
        return false;
    if (options->limit > 0 && options->limit <= MAX_LIMIT_IN_MEMORY)
        return sort_in_memory(options, filter, listing, error);
    return sort_in_files(options, filter, listing, error);
}

static bool show_all(const struct options *options, struct listing *listing, struct error *error)
{
    struct filter_options narrowing = {0};

    if (options->reverse && !options->sort)
        return fail(error, STATUS_INVALID, "--reverse needs --sort");
    bool ok = filter_options_resolve(&narrowing, options, error) &&
              (options->sort ? show_sorted(options, &narrowing.filter, listing, error)
                             : entry_filter_each(options, &narrowing.filter, options->limit, show,
                                                 listing, error));
    filter_options_free(&narrowing);
    return ok;
}

int command_list(const struct options *options)
{
    struct listing listing = {.table = options->json ? NULL : new_table()};
    struct error error;
    bool ok = show_all(options, &listing, &error);

    if (listing.table)
        table_print(listing.table, stdout);
    if (!ok)
        return cli_fail(options, &error);
    if (options->json)
        puts(listing.count ? "]" : "[]");
    else if (listing.count == 0)
        fputs("pretune: no entries\n", stderr);
    return EXIT_DONE;
}
