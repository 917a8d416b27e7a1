/* pretune explain. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "client/cli/base/cli.h"
#include "client/cli/commands/explain_reasons.h"
#include "client/lib/call.h"
#include "proto/base/text.h"
#include "proto/result/candidate.h"
#include "proto/wire/message.h"

#define BAR_COLUMNS 24
#define LONGEST_BAR 3 /* times the fastest; a slower candidate's bar is cut off */

struct bar {
    char text[BAR_COLUMNS + 1];
};

static struct bar bar_of(double share)
{
    struct bar bar = {0};

    memset(bar.text, '#', (size_t)ceil(fmin(fmax(share, 0), 1) * BAR_COLUMNS));
    if (share > 1)
        bar.text[BAR_COLUMNS - 1] = '>';
    return bar;
}

struct phase_row {
    const char *field;
    const char *label;
    double ms;
};

#define PHASE_ROWS 7

static void list_phases(const Pretune__Entry *entry, struct phase_row *rows)
{
    const Pretune__Phases *p = entry->phases;
    const struct phase_row listed[PHASE_ROWS] = {
        {"graph_ms", "graph", p->graph_ms},
        {"heuristics_ms", "heuristics", p->heuristics_ms},
        {"plan_building_ms", "plan building", p->building_ms},
        {"verification_ms", "verification", p->verifying_ms},
        {"timing_ms", "timing", p->timing_ms},
        {"waiting_ms", "waiting for the GPU", p->waiting_ms},
        {"starting_ms", "starting workers", entry->tuning_ms},
    };

    memcpy(rows, listed, sizeof listed);
    for (int i = 0; i < PHASE_ROWS - 1; i++)
        rows[PHASE_ROWS - 1].ms = fmax(rows[PHASE_ROWS - 1].ms - rows[i].ms, 0);
}

/* 0 if nothing was timed. */
static double gain_of(const Pretune__Explanation *explanation)
{
    const Pretune__Candidate *served = verdict_served(explanation);
    const Pretune__Candidate *first = served ? verdict_heuristic(explanation) : NULL;

    return first && served->time_us > 0 ? first->time_us / served->time_us : 0;
}

static json_t *entry_json(const Pretune__Explanation *explanation)
{
    const Pretune__Entry *entry = explanation->entry;
    json_t *object = output_entry_json(entry);
    json_t *candidates = json_object_get(object, "candidates");
    json_t *phases = entry->phases ? json_object() : json_null();
    double gain = gain_of(explanation);
    struct phase_row rows[PHASE_ROWS];

    for (size_t i = 0; i < entry->n_candidates; i++)
        json_object_set_new(json_array_get(candidates, i), "verdict",
                            json_string(verdict_of(explanation, entry->candidates[i]).text));
    if (entry->phases) {
        list_phases(entry, rows);
        for (int i = 0; i < PHASE_ROWS; i++)
            json_object_set_new(phases, rows[i].field, json_real(rows[i].ms));
        json_object_set_new(object, "candidates_run",
                            json_integer((json_int_t)entry->phases->candidates_run));
    }
    if (verdict_served(explanation))
        json_object_update_new(object, output_choice_json(verdict_served(explanation)));
    json_object_update_new(
        object,
        json_pack("{so so}", "gain", gain > 0 ? json_real(gain) : json_null(), "phases", phases));
    return object;
}

static json_t *nearest_json(const Pretune__Explanation *explanation)
{
    json_t *object = output_entry_json(explanation->nearest);
    json_t *list = json_array();
    struct differences differences;

    verdict_compare_nearest(explanation, &differences);
    for (const struct difference *d = differences.items; d < differences.items + differences.count;
         d++)
        json_array_append_new(list, json_pack("{ss ss* ss*}", "name", d->name, "asked",
                                              *d->ours ? d->ours : NULL, "nearest",
                                              *d->theirs ? d->theirs : NULL));
    json_object_del(object, "candidates");
    json_object_set_new(object, "differences", list);
    return object;
}

static void print_json(const Pretune__Explanation *explanation)
{
    json_t *object =
        json_pack("{ss ss ss*}", "status", *explanation->miss ? "miss" : "ok", "problem",
                  explanation->problem, "error", *explanation->miss ? explanation->miss : NULL);

    if (explanation->entry)
        json_object_update_new(object, entry_json(explanation));
    else
        json_object_set_new(object, "nearest",
                            explanation->nearest ? nearest_json(explanation) : json_null());
    output_json(object);
}

static void print_candidates(const Pretune__Explanation *explanation)
{
    const Pretune__Entry *entry = explanation->entry;
    struct libscols_table *table = table_new((const char *[]){
        "ALGO", ">TIME", "", ">WORKSPACE", ">RANK", "NOTES", "KNOBS", "VERDICT", NULL});
    double fastest_us = INFINITY;
    double slowest_us = 0;

    for (size_t i = 0; i < entry->n_candidates; i++) {
        double time_us = entry->candidates[i]->time_us;
        fastest_us = time_us > 0 ? fmin(fastest_us, time_us) : fastest_us;
        slowest_us = fmax(slowest_us, time_us);
    }
    double full_us = entry->measured ? fmin(slowest_us, LONGEST_BAR * fastest_us) : 1;
    for (size_t i = 0; i < entry->n_candidates; i++) {
        const Pretune__Candidate *c = entry->candidates[i];
        char rank[16] = "-";
        if (c->library_rank)
            snprintf(rank, sizeof rank, "%u", c->library_rank);
        table_add(table, "%s\t%s\t%s\t%s\t%s\t%s\t%s\t%s", c->algo, output_time(c).text,
                  bar_of(c->time_us / full_us).text, text_size(c->workspace_bytes).text, rank,
                  output_notes(c).text, output_knobs(c).text, verdict_of(explanation, c).text);
    }
    putchar('\n');
    table_print(table);
}

static void print_phases(const Pretune__Entry *entry)
{
    struct phase_row rows[PHASE_ROWS];

    list_phases(entry, rows);
    printf("\nTuning took %.2f s and ran %" PRIu64 " candidates\n", entry->tuning_ms / 1e3,
           entry->phases->candidates_run);
    for (int i = 0; i < PHASE_ROWS; i++)
        printf("  %-20s %9.1f ms  %s\n", rows[i].label, rows[i].ms,
               bar_of(fmin(rows[i].ms / entry->tuning_ms, 1)).text);
}

static void print_entry(const Pretune__Explanation *explanation, const pretune_client *client)
{
    const Pretune__Entry *entry = explanation->entry;
    const Pretune__Candidate *served = verdict_served(explanation);
    double gain = gain_of(explanation);

    if (served)
        printf("  served     %s %s\n", served->algo, output_knobs(served).text);
    if (gain > 0) {
        const Pretune__Candidate *first = verdict_heuristic(explanation);
        printf("  gain       %.2fx over the heuristic's choice: %s against %s for %s\n", gain,
               output_time(served).text, output_time(first).text, first->algo);
    }
    if (*entry->refusal)
        printf("  refusal    %s\n", entry->refusal);
    printf("  result     %s; %s effort%s\n", output_quality(entry).text, effort_name(entry->effort),
           !entry->measured  ? ""
           : entry->rotating ? "; timed on rotating buffers"
                             : "; timed with a warm L2 cache");
    printf("  for        %s\n", output_environment(entry->environment, client).text);
    if (entry->n_candidates > 0)
        print_candidates(explanation);
    if (entry->phases)
        print_phases(entry);
}

static void print_nearest(const Pretune__Explanation *explanation)
{
    struct libscols_table *table =
        table_new((const char *[]){"DIFFERS IN", "ASKED", "NEAREST", NULL});
    struct differences differences;

    verdict_compare_nearest(explanation, &differences);
    printf("  nearest    %s\n\n", explanation->nearest->problem);
    for (const struct difference *d = differences.items; d < differences.items + differences.count;
         d++)
        table_add(table, "%s\t%s\t%s", d->name, *d->ours ? d->ours : "(default)",
                  *d->theirs ? d->theirs : "(default)");
    table_print(table);
}

static void print_text(const Pretune__Explanation *explanation, const pretune_client *client)
{
    puts(explanation->problem);
    if (*explanation->miss)
        printf("  miss       %s\n", explanation->miss);
    if (explanation->entry)
        print_entry(explanation, client);
    else if (explanation->nearest)
        print_nearest(explanation);
    else
        puts("  nearest    none; the cache holds nothing like it");
}

static bool is_whole(const Pretune__Explanation *explanation)
{
    return explanation->environment && explanation->constraints &&
           (!explanation->entry || explanation->entry->environment) &&
           (!explanation->nearest || explanation->nearest->environment);
}

static bool was_miss;

static pretune_status explain(const struct options *options, pretune_client *client,
                              const char *problem)
{
    struct error error = {0};
    Pretune__Response *response =
        client_act(client, PRETUNE__ACTION__EXPLAIN, problem, &options->request,
                   PRETUNE__RESPONSE__BODY_EXPLANATION, &error);
    bool ok = response && (is_whole(response->explanation) ||
                           fail(&error, STATUS_FAILED, "the daemon's explanation is incomplete"));

    if (ok && options->json)
        print_json(response->explanation);
    else if (ok)
        print_text(response->explanation, client);
    was_miss = ok && *response->explanation->miss;
    message_free(response);
    return ok ? PRETUNE_OK : client_report(&error);
}

int command_explain(const struct options *options)
{
    int code = cli_with_problem(options, explain);

    return was_miss ? EXIT_MISS : code;
}
