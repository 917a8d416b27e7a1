/* pretune list. */
#include <inttypes.h>

#include "client/cli/base/cli.h"
#include "client/cli/base/entry_filter.h"
#include "client/cli/base/filter_options.h"
#include "client/cli/commands/line_sorter.h"
#include "client/cli/base/output.h"
#include "client/cli/base/top_entries.h"
#include "proto/base/memory.h"
#include "proto/base/text.h"
#include "proto/result/candidate.h"
#include "proto/wire/message.h"

/* A cache can be larger than is worth holding. A longer table is printed in parts, each with its
 * own widths, and past the second limit the sorting is done in temporary files. */
#define ROWS_AT_ONCE 10000
#define MAX_LIMIT_IN_MEMORY 1000

/* Its cells are separated by tabs. The caller frees it. */
static char *row_of(const Pretune__ListedEntry *listed)
{
    const Pretune__Entry *entry = listed->entry;
    const Pretune__Environment *environment = entry->environment;
    const Pretune__Candidate *best = ranking_winner(entry);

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

bool list_each(const struct options *options,
               bool (*visit)(void *context, Pretune__ListedEntry *listed), void *context,
               struct error *error)
{
    Pretune__ListRequest body = PRETUNE__LIST_REQUEST__INIT;
    Pretune__Request request = PRETUNE__REQUEST__INIT;

    body.type = (char *)options->type;
    request.body_case = PRETUNE__REQUEST__BODY_LIST;
    request.list = &body;
    for (bool goes_on = true; goes_on;) {
        Pretune__Response *response =
            cli_call(options, &request, PRETUNE__RESPONSE__BODY_LISTING, error);
        if (!response)
            return false;
        goes_on = response->listing->n_entries > 0;
        for (size_t i = 0; goes_on && i < response->listing->n_entries; i++) {
            Pretune__ListedEntry *listed = response->listing->entries[i];
            body.after_id = listed->id;
            if (listed->entry && listed->entry->environment)
                goes_on = visit(context, listed);
        }
        message_free(response);
    }
    return true;
}

struct listing {
    struct libscols_table *table; /* NULL for JSON */
    size_t count;
    struct ranking ranking;
    struct line_sorter sorter;
};

static struct libscols_table *new_table(void)
{
    return table_new((const char *[]){"ALGO", ">TIME", ">GAIN", ">WORKSPACE", "RESULT", ">HITS",
                                      "GPU", "CUDNN", "PROBLEM", NULL});
}

/* The entry as a row or as JSON, which the caller frees. */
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

static void show_line(void *context, const char *line)
{
    struct listing *listing = context;

    if (listing->table && listing->count > 0 && listing->count % ROWS_AT_ONCE == 0) {
        table_print(listing->table);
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

static void rank(void *ranking, Pretune__ListedEntry *listed)
{
    ranking_add(ranking, listed);
}

static bool sort_in_memory(const struct options *options, const Pretune__Filter *filter,
                           struct listing *listing, struct error *error)
{
    struct ranking *ranking = &listing->ranking;
    bool ok = sieve_each(options, filter, rank, ranking, error);

    ranking_settle(ranking);
    for (size_t i = 0; ok && i < ranking->count; i++)
        show(listing, ranking->items[i]);
    ranking_free(ranking);
    return ok;
}

static void add_to_sorter(void *context, Pretune__ListedEntry *listed)
{
    struct listing *listing = context;
    char *line = line_of(listing, listed);

    line_sorter_add(&listing->sorter, ranking_number(&listing->ranking, listed),
                    ranking_name(&listing->ranking, listed), line);
    free(line);
}

static bool show_sorted(const struct options *options, const Pretune__Filter *filter,
                        struct listing *listing, struct error *error)
{
    if (!ranking_start(&listing->ranking, options->sort, options->reverse, options->limit, error))
        return false;
    if (options->limit > 0 && options->limit <= MAX_LIMIT_IN_MEMORY)
        return sort_in_memory(options, filter, listing, error);
    line_sorter_start(&listing->sorter);
    bool ok = sieve_each(options, filter, add_to_sorter, listing, error);
    return line_sorter_end(&listing->sorter, options->reverse, options->limit,
                           ok ? show_line : NULL, listing, error) &&
           ok;
}

static bool show_all(const struct options *options, struct listing *listing, struct error *error)
{
    struct selection selection = {0};

    if (options->reverse && !options->sort)
        return fail(error, STATUS_INVALID, "--reverse needs --sort");
    bool ok = selection_resolve(&selection, options, error) &&
              (options->sort
                   ? show_sorted(options, &selection.filter, listing, error)
                   : sieve_first(options, &selection.filter, options->limit, show, listing, error));
    selection_free(&selection);
    return ok;
}

int command_list(const struct options *options)
{
    struct listing listing = {.table = options->json ? NULL : new_table()};
    struct error error;
    bool ok = show_all(options, &listing, &error);

    if (listing.table)
        table_print(listing.table);
    if (!ok)
        return cli_fail(options, &error);
    if (options->json)
        puts(listing.count ? "]" : "[]");
    else if (listing.count == 0)
        fputs("pretune: no entries\n", stderr);
    return EXIT_DONE;
}
