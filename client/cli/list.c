/* pretune list. */
#include <inttypes.h>

#include "client/cli/commands.h"
#include "client/cli/output.h"
#include "client/cli/ranking.h"
#include "client/cli/selection.h"
#include "client/cli/sieve.h"
#include "proto/candidate.h"
#include "proto/text.h"

static void add_row(struct libscols_table *table, const Pretune__ListedEntry *listed)
{
    const Pretune__Entry *entry = listed->entry;
    const Pretune__Environment *environment = entry->environment;
    const Pretune__Candidate *best = ranking_winner(entry);

    table_add(table, "%s\t%s\t%s\t%s\t%s%s%s\t%" PRIu64 "\t%s%s\t%s\t%s",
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
               void (*visit)(void *context, Pretune__ListedEntry *listed), void *context,
               struct error *error)
{
    Pretune__ListRequest body = PRETUNE__LIST_REQUEST__INIT;
    Pretune__Request request = PRETUNE__REQUEST__INIT;

    body.type = (char *)options->type;
    request.body_case = PRETUNE__REQUEST__BODY_LIST;
    request.list = &body;
    for (size_t on_page = 1; on_page > 0;) {
        Pretune__Response *response =
            cli_call(options, &request, PRETUNE__RESPONSE__BODY_LISTING, error);
        if (!response)
            return false;
        on_page = response->listing->n_entries;
        for (size_t i = 0; i < on_page; i++) {
            Pretune__ListedEntry *listed = response->listing->entries[i];
            body.after_id = listed->id;
            if (listed->entry && listed->entry->environment)
                visit(context, listed);
        }
        message_free(response);
    }
    return true;
}

struct listing {
    struct libscols_table *table; /* NULL for JSON */
    size_t count, limit;
};

/* JSON goes out as it comes, since a cache can be larger than is worth holding. */
static void show(void *context, Pretune__ListedEntry *listed)
{
    struct listing *listing = context;

    if (listing->limit && listing->count == listing->limit)
        return;
    if (listing->table) {
        add_row(listing->table, listed);
    } else {
        putchar(listing->count ? ',' : '[');
        output_json(output_listed_json(listed));
    }
    listing->count++;
}

static void rank(void *ranking, Pretune__ListedEntry *listed)
{
    ranking_add(ranking, listed);
}

static bool show_sorted(const struct options *options, const Pretune__Filter *filter,
                        struct listing *listing, struct error *error)
{
    struct ranking ranking;
    bool ok = ranking_start(&ranking, options->sort, options->reverse, options->limit, error) &&
              sieve_each(options, filter, rank, &ranking, error);

    ranking_settle(&ranking);
    for (size_t i = 0; ok && i < ranking.count; i++)
        show(listing, ranking.items[i]);
    ranking_free(&ranking);
    return ok;
}

static bool show_all(const struct options *options, struct listing *listing, struct error *error)
{
    struct selection selection = {0};

    if (options->reverse && !options->sort)
        return fail(error, STATUS_INVALID, "--reverse needs --sort");
    bool ok = selection_resolve(&selection, options, error) &&
              (options->sort ? show_sorted(options, &selection.filter, listing, error)
                             : sieve_each(options, &selection.filter, show, listing, error));
    selection_free(&selection);
    return ok;
}

int command_list(const struct options *options)
{
    static const char *const headings[] = {"ALGO",  ">TIME", ">GAIN", ">WORKSPACE", "RESULT",
                                           ">HITS", "GPU",   "CUDNN", "PROBLEM",    NULL};
    struct listing listing = {options->json ? NULL : table_new(headings), 0, options->limit};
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
