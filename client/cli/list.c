/* pretune list. */
#include <inttypes.h>

#include "client/cli/commands.h"
#include "client/cli/output.h"
#include "proto/candidate.h"
#include "proto/text.h"

/* JSON goes out as it comes, since a cache can be larger than is worth holding. */
static void print_json_item(const Pretune__ListedEntry *listed, bool first)
{
    json_t *object = output_entry_json(listed->entry);

    json_object_update_new(object, json_pack("{sI sI sI sI}", "generation",
                                             (json_int_t)listed->entry->generation, "hits",
                                             (json_int_t)listed->hits, "plan_bytes",
                                             (json_int_t)listed->plan_bytes, "created_unix_ms",
                                             (json_int_t)listed->created_unix_ms));
    putchar(first ? '[' : ',');
    output_json(object);
}

static void add_row(struct libscols_table *table, const Pretune__ListedEntry *listed)
{
    const Pretune__Entry *entry = listed->entry;
    const Pretune__Environment *environment = entry->environment;
    const Pretune__Candidate none = PRETUNE__CANDIDATE__INIT;
    bool has_winner = entry->n_candidates > 0 && entry->candidates[0]->outcome == OUTCOME_RANKED;
    const Pretune__Candidate *best = has_winner ? entry->candidates[0] : &none;

    table_add(table, "%s\t%s\t%s\t%s%s%s\t%" PRIu64 "\t%s%s\t%s\t%s",
              has_winner ? best->algo : "(refused)", output_time(best).text,
              text_size(best->workspace_bytes).text,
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
    size_t count;
};

static void show(void *context, Pretune__ListedEntry *listed)
{
    struct listing *listing = context;

    if (listing->table)
        add_row(listing->table, listed);
    else
        print_json_item(listed, listing->count == 0);
    listing->count++;
}

int command_list(const struct options *options)
{
    static const char *const headings[] = {"ALGO", ">TIME", ">WORKSPACE", "RESULT", ">HITS",
                                           "GPU",  "CUDNN", "PROBLEM",    NULL};
    struct listing listing = {options->json ? NULL : table_new(headings), 0};
    struct error error;
    bool ok = list_each(options, show, &listing, &error);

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
