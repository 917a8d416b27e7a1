/* `pretune tune`, `get` and `pin` each ask the daemon about one problem and print its answer. `get`
 * never tunes, and `pin` makes the daemon keep serving that answer. */
#include "client/cli/base/output.h"
#include "client/cli/base/table.h"
#include "client/cli/commands/commands.h"
#include "client/lib/answer.h"
#include "proto/base/text.h"
#include "proto/result/candidate.h"

static void print_ranking(const Pretune__Entry *entry)
{
    struct libscols_table *table =
        table_new((const char *[]){"ALGO", ">TIME", ">WORKSPACE", "NOTES", "KNOBS", NULL});

    for (size_t i = 0; i < entry->n_candidates; i++) {
        const Pretune__Candidate *c = entry->candidates[i];
        table_add(table, "%s\t%s\t%s\t%s\t%s", c->algo, output_time(c).text,
                  text_size(c->workspace_bytes).text, output_notes(c).text, output_knobs(c).text);
    }
    putchar('\n');
    table_print(table, stdout);
}

static void print_text(const pretune_answer *answer, const pretune_client *client)
{
    const Pretune__Entry *entry = answer_entry(answer);
    const Pretune__Candidate *best = entry->candidates[0];

    printf("%s\n  algo       %s %s\n", entry->problem, best->algo, output_knobs(best).text);
    if (!*entry->environment->gpu) {
        puts("  result     a tensor is empty, so there is nothing to tune");
        return;
    }
    if (entry->measured)
        printf("  time       %s, +-%.1f%%\n", output_time(best).text, 100 * best->spread);
    printf("  workspace  %s\n", text_size(best->workspace_bytes).text);
    if (best->notes)
        printf("  notes      %s\n", output_notes(best).text);
    printf("  result     %s; %s effort; %s%s\n", output_quality(entry).text,
           effort_name(entry->effort), answer->cached ? "from the cache" : "new",
           best->pinned ? "; pinned" : "");
    printf("  for        %s\n", output_environment(entry->environment, client).text);
    if (entry->n_candidates > 1)
        print_ranking(entry);
}

static void print_json(const pretune_answer *answer)
{
    json_t *object = json_pack("{ss}", "status", "ok");

    json_object_update_new(object, output_entry_json(answer_entry(answer)));
    json_object_set_new(object, "cached", json_boolean(answer->cached));
    output_json(object);
}

/* Prints and frees the answer, which may be NULL. Returns `status`. */
static pretune_status show(const struct options *options, const pretune_client *client,
                           pretune_status status, pretune_answer *answer)
{
    if (answer && options->json)
        print_json(answer);
    else if (answer)
        print_text(answer, client);
    pretune_answer_free(answer);
    return status;
}

static pretune_status ask(const struct options *options, pretune_client *client,
                          const char *problem)
{
    pretune_answer *answer;
    pretune_status status = pretune_ask(client, problem, &options->request, &answer);

    return show(options, client, status, answer);
}

static pretune_status pin(const struct options *options, pretune_client *client,
                          const char *problem)
{
    pretune_answer *answer;
    pretune_status status = pretune_pin(client, problem, &options->request, &answer);

    return show(options, client, status, answer);
}

int command_tune(const struct options *options)
{
    return cli_with_problem(options, ask);
}

int command_get(const struct options *options)
{
    struct options looking = *options;

    looking.request.mode = PRETUNE_MODE_LOOKUP;
    return cli_with_problem(&looking, ask);
}

int command_pin(const struct options *options)
{
    return cli_with_problem(options, pin);
}
