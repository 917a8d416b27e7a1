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

    json_object_update_new(object,
                           json_pack("{sI sI sI}", "hits", (json_int_t)listed->hits, "plan_bytes",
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

/* Without a table, prints JSON. */
static bool list_all(const struct options *options, struct libscols_table *table, size_t *count,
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
            const Pretune__ListedEntry *listed = response->listing->entries[i];
            body.after_id = listed->id;
            if (!listed->entry || !listed->entry->environment)
                continue;
            if (table)
                add_row(table, listed);
            else
                print_json_item(listed, *count == 0);
            ++*count;
        }
        message_free(response);
    }
    return true;
}

int command_list(const struct options *options)
{
    static const char *const headings[] = {"ALGO", ">TIME", ">WORKSPACE", "RESULT", ">HITS",
                                           "GPU",  "CUDNN", "PROBLEM",    NULL};
    struct libscols_table *table = options->json ? NULL : table_new(headings);
    struct error error;
    size_t count = 0;
    bool ok = list_all(options, table, &count, &error);

    if (table)
        table_print(table);
    if (!ok)
        return cli_fail(options, &error);
    if (options->json)
        puts(count ? "]" : "[]");
    else if (count == 0)
        fputs("pretune: no entries\n", stderr);
    return EXIT_DONE;
}
