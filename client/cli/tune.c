/* pretune tune and pretune get. */
#include "client/cli/commands.h"
#include "client/cli/output.h"
#include "client/lib/answer.h"
#include "proto/candidate.h"
#include "proto/key.h"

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
    table_print(table);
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
    printf("  result     %s; %s effort; %s\n", output_quality(entry), effort_name(entry->effort),
           answer->cached ? "from the cache" : "new");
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

/* The problem may be one argument or several. It is read here too, so that a mistake in it is
 * reported whether or not a daemon runs. */
static bool read_problem(const struct options *options, struct problem_key *key,
                         struct error *error)
{
    char line[MAX_GRAPH_BYTES + 2];
    struct text text = text_on(line, sizeof line);

    for (int i = 0; i < options->argument_count; i++)
        text_add(&text, "%s%s", i ? " " : "", options->arguments[i]);
    return key_read(line, key, error);
}

static int ask(const struct options *options, const pretune_request *request)
{
    struct problem_key key;
    pretune_answer *answer;
    struct error error;
    pretune_client *client = read_problem(options, &key, &error) ? cli_open(options, &error) : NULL;

    if (!client) {
        key_free(&key);
        return cli_fail(options, &error);
    }
    pretune_status status = pretune_ask(client, key_line(&key), request, &answer);
    key_free(&key);
    if (status != PRETUNE_OK)
        error = cli_error(status);
    else if (options->json)
        print_json(answer);
    else
        print_text(answer, client);
    pretune_answer_free(answer);
    pretune_client_close(client);
    return status == PRETUNE_OK ? EXIT_DONE : cli_fail(options, &error);
}

int command_tune(const struct options *options)
{
    return ask(options, &options->request);
}

int command_get(const struct options *options)
{
    pretune_request request = options->request;

    request.mode = PRETUNE_MODE_LOOKUP;
    return ask(options, &request);
}
