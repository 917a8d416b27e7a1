/* `pretune explain` shows why each candidate of a problem is served or not, and where the time of
 * its search went. For a problem that has no entry, it shows how the nearest entry differs. The
 * daemon sends the entry and says which candidate it serves; the reasons are worked out here. */
#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <sys/param.h>

#include "client/cli/base/output.h"
#include "client/cli/base/table.h"
#include "client/cli/commands/commands.h"
#include "client/lib/call.h"
#include "proto/base/limits.h"
#include "proto/base/text.h"
#include "proto/problem/similar.h"
#include "proto/result/candidate.h"
#include "proto/result/replacement.h"
#include "proto/wire/message.h"

#define BAR_COLUMNS 24
#define LONGEST_BAR 3 /* times the fastest; a slower candidate's bar is cut off */

/* ---- Why each candidate is served or not ---- */

/* Returns the candidate that the request would get, or NULL if it would get none. */
static const Pretune__Candidate *served_candidate(const Pretune__Explanation *explanation)
{
    const Pretune__Entry *entry = explanation->entry;

    return entry && explanation->served > 0 && explanation->served <= entry->n_candidates
               ? entry->candidates[explanation->served - 1]
               : NULL;
}

/* Returns the time of the libraries' own choice over that of the served candidate, or 0 if either
 * was not timed. */
static double gain_of(const Pretune__Explanation *explanation)
{
    const Pretune__Candidate *served = served_candidate(explanation);
    const Pretune__Candidate *first =
        served ? entry_heuristic(explanation->entry, explanation->constraints) : NULL;

    return first && served->time_us > 0 ? first->time_us / served->time_us : 0;
}

/* A call that a program makes for the problem, and what the preload runs for it. */
struct program_call {
    const char *library;
    const Pretune__Candidate *original;
    const Pretune__Candidate *replacement; /* NULL if the call stays */
};

#define PROGRAM_CALLS 3

/* Lists the calls that PyTorch could make, with its workspaces on Hopper, and returns how many. */
static size_t list_program_calls(const Pretune__Explanation *explanation,
                                 struct program_call *calls)
{
    static const struct {
        const char *name;
        Pretune__Library library;
        uint64_t workspace_bytes;
    } kinds[PROGRAM_CALLS] = {{"cuBLAS", PRETUNE__LIBRARY__CUBLAS, 32 * MIB},
                              {"cuBLASLt", PRETUNE__LIBRARY__CUBLASLT, MIB},
                              {"cuDNN", PRETUNE__LIBRARY__CUDNN, UINT64_MAX}};
    const Pretune__Entry *entry = explanation->entry;
    bool is_product = strcmp(entry->type, "matmul") == 0;
    bool is_conv = strncmp(entry->type, "conv_", 5) == 0;
    Pretune__Constraints allowed = *explanation->constraints;
    size_t count = 0;

    if (is_product) {
        allowed.excluded_notes |= NOTE_NONDETERMINISTIC | NOTE_REDUCED_PRECISION;
        allowed.workspace_limit_bytes = MIN(allowed.workspace_limit_bytes, DEFAULT_SCRATCH_BYTES);
    }
    for (size_t i = 0; entry->measured && i < PROGRAM_CALLS; i++) {
        Pretune__Constraints of_call = *explanation->constraints;
        of_call.libraries = kinds[i].library;
        of_call.workspace_limit_bytes =
            MIN(of_call.workspace_limit_bytes, kinds[i].workspace_bytes);
        const Pretune__Candidate *original = entry_best(entry, &of_call);
        if (!original || !(kinds[i].library == PRETUNE__LIBRARY__CUDNN ? is_conv : is_product))
            continue;
        size_t place = replacement_find(entry, original,
                                        &(struct replacement_terms){&of_call, &allowed, NULL});
        calls[count++] = (struct program_call){kinds[i].name, original,
                                               place ? entry->candidates[place - 1] : NULL};
    }
    return count;
}

static void write_not_allowed(const Pretune__Constraints *constraints, const Pretune__Candidate *c,
                              struct text *why)
{
    uint32_t excluded =
        constraints->excluded_notes | (constraints->allow_down_convert ? 0 : NOTE_DOWN_CONVERT);

    if (c->notes & excluded)
        text_add(why, "the request excludes %s", note_name(c->notes & excluded));
    else if (c->workspace_bytes > constraints->workspace_limit_bytes)
        text_add(why, "over the workspace limit of %s",
                 text_size(constraints->workspace_limit_bytes).text);
    else
        text_add(why, "the request excludes its library");
}

/* Says why a candidate that the request allows has lost to the served one. */
static void write_loss(const Pretune__Candidate *c, const Pretune__Candidate *served,
                       struct text *why)
{
    double ratio = served->time_us > 0 ? c->time_us / served->time_us : 0;

    if (ratio >= 2)
        text_add(why, "%.1f times as slow", ratio);
    else if (ratio > 1)
        text_add(why, "%.1f%% slower", 100 * (ratio - 1));
    else if (served->pinned)
        text_add(why, "passed over for the pin");
    else if (ratio == 0)
        text_add(why, "later in the library's order");
    else if (served->library_rank == 1)
        text_add(why, "a tie, which the library's first choice wins");
    else
        text_add(why, "a tie, which the smaller workspace wins");
}

static struct long_text reason_for(const Pretune__Explanation *explanation,
                                   const Pretune__Candidate *candidate)
{
    const Pretune__Candidate *served = served_candidate(explanation);
    struct long_text result;
    struct text why = text_on(result.text, sizeof result.text);

    if (candidate->outcome == OUTCOME_DEFERRED)
        text_add(&why, "not tried until a request needs it");
    else if (candidate->outcome == OUTCOME_NO_MEMORY)
        text_add(&why, "not tried: %s", candidate->reason);
    else if (candidate->outcome != OUTCOME_RANKED)
        text_add(&why, "%s: %s", outcome_name(candidate->outcome), candidate->reason);
    else if (candidate == served)
        text_add(&why, "served");
    else if (candidate->library == PRETUNE__LIBRARY__CUBLAS)
        text_add(&why, "what a plain cuBLAS call runs; timed for comparison");
    else if (!served || !constraints_allow_candidate(explanation->constraints, candidate))
        write_not_allowed(explanation->constraints, candidate, &why);
    else
        write_loss(candidate, served, &why);
    if (candidate->pinned)
        text_add(&why, "; pinned");
    return result;
}

/* ---- How the nearest entry differs ---- */

/* Returns the item to fill in. If the list is full, that is its first item. */
static struct difference *add_difference(struct differences *differences, const char *name)
{
    struct difference *item =
        &differences->items[differences->count < MAX_DIFFERENCES ? differences->count++ : 0];

    snprintf(item->name, sizeof item->name, "%s", name);
    return item;
}

/* Our build is named by its id alone. Only a worker knows the version of a build, and none may ever
 * have loaded ours. */
static void compare_builds(struct differences *differences, const char *name, const char *our_id,
                           const char *their_id, const char *their_version)
{
    if (strcmp(our_id, their_id) == 0)
        return;
    struct difference *item = add_difference(differences, name);
    snprintf(item->ours, sizeof item->ours, "build %.8s", our_id);
    snprintf(item->theirs, sizeof item->theirs, "build %.8s (%s)", their_id, their_version);
}

static void write_gpu(const Pretune__Environment *e, char *text, size_t size)
{
    snprintf(text, size, "%s%s with %u SMs", e->profile ? "a profile of " : "", e->gpu,
             e->sm_count);
}

/* Lists the differences in the problems' words, and then those in the GPU and the libraries. */
static void compare_nearest(const Pretune__Explanation *explanation,
                            struct differences *differences)
{
    const Pretune__Environment *ours = explanation->environment;
    const Pretune__Environment *theirs = explanation->nearest->environment;

    similar_compare(explanation->problem, explanation->nearest->problem, differences);
    if (strcmp(ours->gpu, theirs->gpu) != 0 || ours->sm_count != theirs->sm_count ||
        ours->profile != theirs->profile) {
        struct difference *item = add_difference(differences, "gpu");
        write_gpu(ours, item->ours, sizeof item->ours);
        write_gpu(theirs, item->theirs, sizeof item->theirs);
    }
    compare_builds(differences, "cudnn", ours->cudnn_id, theirs->cudnn_id, theirs->cudnn_version);
    compare_builds(differences, "cublaslt", ours->cublaslt_id, theirs->cublaslt_id,
                   theirs->cublaslt_version);
}

/* ---- The phases of the search ---- */

struct phase_row {
    const char *field;
    const char *label;
    double ms;
};

#define PHASE_ROWS 7

/* The last row gets what is left of the tuning time after the phases that the worker has timed. */
static void list_phases(const Pretune__Entry *entry, struct phase_row *phase_rows)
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

    memcpy(phase_rows, listed, sizeof listed);
    for (int i = 0; i < PHASE_ROWS - 1; i++)
        phase_rows[PHASE_ROWS - 1].ms = fmax(phase_rows[PHASE_ROWS - 1].ms - phase_rows[i].ms, 0);
}

/* ---- JSON ---- */

static json_t *calls_json(const Pretune__Explanation *explanation)
{
    struct program_call calls[PROGRAM_CALLS];
    size_t count = list_program_calls(explanation, calls);
    json_t *list = json_array();

    for (size_t i = 0; i < count; i++)
        json_array_append_new(list, json_pack("{ss so so}", "library", calls[i].library, "original",
                                              output_choice_json(calls[i].original), "replacement",
                                              calls[i].replacement
                                                  ? output_choice_json(calls[i].replacement)
                                                  : json_null()));
    return list;
}

static json_t *entry_json(const Pretune__Explanation *explanation)
{
    const Pretune__Entry *entry = explanation->entry;
    json_t *object = output_entry_json(entry);
    json_t *candidates = json_object_get(object, "candidates");
    json_t *phases = entry->phases ? json_object() : json_null();
    struct phase_row phase_rows[PHASE_ROWS];

    for (size_t i = 0; i < entry->n_candidates; i++)
        json_object_set_new(json_array_get(candidates, i), "verdict",
                            json_string(reason_for(explanation, entry->candidates[i]).text));
    if (entry->phases) {
        list_phases(entry, phase_rows);
        for (int i = 0; i < PHASE_ROWS; i++)
            json_object_set_new(phases, phase_rows[i].field, json_real(phase_rows[i].ms));
        json_object_set_new(object, "candidates_run",
                            json_integer((json_int_t)entry->phases->candidates_run));
    }
    if (served_candidate(explanation))
        json_object_update_new(object, output_choice_json(served_candidate(explanation)));
    json_object_update_new(object,
                           json_pack("{so so so}", "gain", output_positive(gain_of(explanation)),
                                     "phases", phases, "calls", calls_json(explanation)));
    return object;
}

static json_t *nearest_json(const Pretune__Explanation *explanation)
{
    json_t *object = output_entry_json(explanation->nearest);
    json_t *list = json_array();
    struct differences differences;

    compare_nearest(explanation, &differences);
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

/* ---- Text ---- */

struct bar {
    char text[BAR_COLUMNS + 1];
};

/* A fraction above 1 gives a full bar that ends in '>'. */
static struct bar bar_of(double fraction)
{
    struct bar bar = {0};

    memset(bar.text, '#', (size_t)ceil(fmin(fmax(fraction, 0), 1) * BAR_COLUMNS));
    if (fraction > 1)
        bar.text[BAR_COLUMNS - 1] = '>';
    return bar;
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
                  output_notes(c).text, output_knobs(c).text, reason_for(explanation, c).text);
    }
    putchar('\n');
    table_print(table, stdout);
}

static void print_phases(const Pretune__Entry *entry)
{
    struct phase_row phase_rows[PHASE_ROWS];

    list_phases(entry, phase_rows);
    printf("\nTuning took %.2f s and ran %" PRIu64 " candidates\n", entry->tuning_ms / 1e3,
           entry->phases->candidates_run);
    for (int i = 0; i < PHASE_ROWS; i++)
        printf("  %-20s %9.1f ms  %s\n", phase_rows[i].label, phase_rows[i].ms,
               bar_of(fmin(phase_rows[i].ms / entry->tuning_ms, 1)).text);
}

static void print_calls(const Pretune__Explanation *explanation)
{
    struct program_call calls[PROGRAM_CALLS];
    size_t count = list_program_calls(explanation, calls);

    for (const struct program_call *call = calls; call < calls + count; call++) {
        printf("  %-10s a program's call ", call->library);
        if (call->replacement)
            printf("is replaced by %s: %s against ", call->replacement->algo,
                   output_time(call->replacement).text);
        else
            printf("stays: ");
        printf("%s for %s\n", output_time(call->original).text, call->original->algo);
    }
}

static void print_entry(const Pretune__Explanation *explanation, const pretune_client *client)
{
    const Pretune__Entry *entry = explanation->entry;
    const Pretune__Candidate *served = served_candidate(explanation);
    double gain = gain_of(explanation);

    if (served)
        printf("  served     %s %s\n", served->algo, output_knobs(served).text);
    if (gain > 0) {
        const Pretune__Candidate *first = entry_heuristic(entry, explanation->constraints);
        printf("  gain       %.2fx over the heuristic's choice: %s against %s for %s\n", gain,
               output_time(served).text, output_time(first).text, first->algo);
    }
    print_calls(explanation);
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

    compare_nearest(explanation, &differences);
    printf("  nearest    %s\n\n", explanation->nearest->problem);
    for (const struct difference *d = differences.items; d < differences.items + differences.count;
         d++)
        table_add(table, "%s\t%s\t%s", d->name, *d->ours ? d->ours : "(default)",
                  *d->theirs ? d->theirs : "(default)");
    table_print(table, stdout);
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

/* ---- The command ---- */

static bool is_whole(const Pretune__Explanation *explanation)
{
    return explanation->environment && explanation->constraints &&
           (!explanation->entry || explanation->entry->environment) &&
           (!explanation->nearest || explanation->nearest->environment);
}

/* explain() sets this, since a miss is explained without an error but has an exit code of its
 * own. */
static bool was_miss;

static pretune_status explain(const struct options *options, pretune_client *client,
                              const char *problem)
{
    struct error error = {0};
    Pretune__Response *response =
        call_act_once(client, PRETUNE__ACTION__EXPLAIN, problem, &options->request,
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
