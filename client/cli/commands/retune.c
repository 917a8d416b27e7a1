/* `pretune retune` tunes the cache's problems again, and reports which have become faster or
 * slower. With --from it takes the problems of an old build of the libraries and tunes them with
 * the present build. Without it, it tunes the present build's problems afresh. */
#include <inttypes.h>
#include <math.h>

#include "client/cli/base/entry_filter.h"
#include "client/cli/base/filter_options.h"
#include "client/cli/base/output.h"
#include "client/cli/base/progress_bar.h"
#include "client/cli/base/table.h"
#include "client/cli/commands/commands.h"
#include "client/formats/lists.h"
#include "client/lib/answer.h"
#include "client/lib/call.h"
#include "proto/base/clock.h"
#include "proto/base/memory.h"
#include "proto/base/text.h"
#include "proto/result/candidate.h"
#include "proto/result/filter.h"
#include "proto/wire/message.h"

struct winner {
    char algo[48];  /* empty if there is none */
    double time_us; /* 0 if it was not measured */
};

/* One problem, with its winner before and after. */
struct retuned {
    Pretune__ListedEntry *old; /* the entry that was listed, without its candidates */
    struct winner before, after;
    Pretune__Status status;
    char *error; /* NULL with STATUS_OK */
    bool cached, noisy;
};

struct retuning {
    const struct options *options;
    struct filter_options narrowing;
    struct call call;
    Pretune__Environment *environment; /* the GPU and the libraries that are tuned for */
    double started_us;

    /* What reading the cache's entries has found. */
    struct retuned *items; /* list_lines() puts the most used first */
    size_t count;
    char builds[400];   /* those that the cache has for this GPU, for an error message */
    bool names_present; /* --from fits the build that is tuned for */
    struct error failure;

    /* The lines to ask: each problem, and then its exact graphs, so that they get plans again. */
    struct problem_list lines;
    size_t *owners; /* for each line, the index of its item */
    size_t answered;
};

/* ---- Choosing the entries ---- */

/* Returns the best candidate that the constraints allow. */
static struct winner winner_of(const Pretune__Entry *entry, const Pretune__Constraints *constraints)
{
    struct winner winner = {0};

    for (size_t i = 0; i < entry->n_candidates && !*winner.algo; i++) {
        const Pretune__Candidate *candidate = entry->candidates[i];
        if (candidate->outcome != OUTCOME_RANKED ||
            !constraints_allow_candidate(constraints, candidate))
            continue;
        snprintf(winner.algo, sizeof winner.algo, "%s", candidate->algo);
        winner.time_us = candidate->time_us;
    }
    return winner;
}

/* Asks which GPU and libraries this client's requests are for, which the explanation of any problem
 * says. */
static bool learn_environment(struct retuning *retuning, const char *problem)
{
    Pretune__Response *response = call_act(&retuning->call, PRETUNE__ACTION__EXPLAIN, problem,
                                           PRETUNE__RESPONSE__BODY_EXPLANATION, &retuning->failure);

    if (!response)
        return false;
    retuning->environment = response->explanation->environment;
    response->explanation->environment = NULL;
    message_free(response);
    return retuning->environment;
}

static bool is_present_build(const struct retuning *retuning, const Pretune__Environment *e)
{
    const Pretune__Environment *present = retuning->environment;

    return strcmp(e->cudnn_id, present->cudnn_id) == 0 &&
           strcmp(e->cublaslt_id, present->cublaslt_id) == 0;
}

static void note_build(struct retuning *retuning, const Pretune__Environment *e)
{
    size_t length = strlen(retuning->builds);
    char name[128];

    snprintf(name, sizeof name, "cuDNN %s (%.8s) with cuBLASLt %s", e->cudnn_version, e->cudnn_id,
             e->cublaslt_version);
    if (!strstr(retuning->builds, name))
        snprintf(retuning->builds + length, sizeof retuning->builds - length, "%s%s",
                 length ? "; " : "", name);
}

/* Adds the entry to the items if it is for this GPU and of the wanted build and problems. Returns
 * false after a failure, which it leaves in `failure`. */
static bool consider(void *context, Pretune__ListedEntry *listed)
{
    struct retuning *retuning = context;
    Pretune__Entry *entry = listed->entry;
    const Pretune__Environment *e = entry->environment;

    if (retuning->failure.status ||
        (!retuning->environment && !learn_environment(retuning, entry->problem)))
        return false;
    if (strcmp(e->gpu, retuning->environment->gpu) != 0 ||
        e->sm_count != retuning->environment->sm_count ||
        e->profile != retuning->environment->profile)
        return true;
    note_build(retuning, e);
    bool is_present = is_present_build(retuning, e);
    bool is_named = filter_allows_environment(&retuning->narrowing.filter, e);
    retuning->names_present |= is_named && is_present;
    if (!(retuning->options->from ? is_named && !is_present : is_present) ||
        !filter_allows_problem(&retuning->narrowing.filter, entry->type, entry->problem))
        return true;
    struct winner before = winner_of(entry, &retuning->call.constraints);
    while (entry->n_candidates > 0)
        message_free(entry->candidates[--entry->n_candidates]);
    APPEND(retuning->items, retuning->count) =
        (struct retuned){must(message_copy(&listed->base)), .before = before};
    return true;
}

static int compare_use(const void *left, const void *right)
{
    const Pretune__ListedEntry *a = ((const struct retuned *)left)->old;
    const Pretune__ListedEntry *b = ((const struct retuned *)right)->old;

    return a->hits != b->hits ? (a->hits < b->hits) - (a->hits > b->hits)
                              : (a->id > b->id) - (a->id < b->id);
}

static void add_line(struct retuning *retuning, size_t owner, const char *text)
{
    size_t count = retuning->lines.count;

    problem_list_add(&retuning->lines, "", 0, text);
    if (retuning->lines.count > count)
        APPEND(retuning->owners, count) = owner;
}

/* Sorts the items and lists their lines. --from may fit several builds that have the same problem,
 * and then only the most used of those entries stays. */
static void list_lines(struct retuning *retuning)
{
    size_t distinct = 0;

    qsort(retuning->items, retuning->count, sizeof *retuning->items, compare_use);
    for (size_t i = 0; i < retuning->count; i++) {
        Pretune__ListedEntry *old = retuning->items[i].old;
        size_t before = retuning->lines.count;
        add_line(retuning, distinct, old->entry->problem);
        if (retuning->lines.count == before) {
            message_free(old);
            continue;
        }
        for (size_t graph = 0; graph < old->n_graphs; graph++)
            add_line(retuning, distinct, old->graphs[graph]);
        retuning->items[distinct++] = retuning->items[i];
    }
    retuning->count = distinct;
}

/* ---- Tuning them ---- */

static void on_answer(void *context, size_t index, pretune_status status, pretune_answer *answer)
{
    struct retuning *retuning = context;
    struct retuned *item = &retuning->items[retuning->owners[index]];

    if (!answer && !item->error) {
        item->status = (Pretune__Status)status;
        item->error = must_strdup(pretune_error());
    }
    if (answer && strcmp(retuning->lines.items[index]->text, item->old->entry->problem) == 0) {
        item->after = winner_of(answer_entry(answer), &retuning->call.constraints);
        item->cached = answer->cached;
        item->noisy = answer->noisy;
        /* Unlike an explanation's, an answer's environment always has the libraries' versions. */
        message_free(retuning->environment);
        retuning->environment = must(message_copy(&answer_entry(answer)->environment->base));
    }
    pretune_answer_free(answer);
    progress_bar_draw(++retuning->answered, retuning->lines.count,
                      (clock_us() - retuning->started_us) / 1e6);
}

/* Each problem is tuned at its old effort, unless --effort is given. Without --from, asking for the
 * next generation makes the present entry a miss. */
static bool tune_all(struct retuning *retuning, struct error *error)
{
    size_t count = retuning->lines.count;
    const char **problems = NEW_ARRAY(const char *, count);
    Pretune__Query *query = &retuning->call.query;

    query->efforts = NEW_ARRAY(Pretune__Effort, count);
    query->generations = NEW_ARRAY(uint32_t, count);
    for (size_t i = 0; i < count; i++) {
        const Pretune__Entry *old = retuning->items[retuning->owners[i]].old->entry;
        problems[i] = retuning->lines.items[i]->text;
        query->efforts[i] = query->effort ? query->effort : old->effort;
        query->generations[i] = retuning->options->from ? 0 : old->generation + 1;
    }
    bool ok = call_ask(&retuning->call, problems, count, on_answer, retuning, error);
    progress_bar_erase();
    free(query->efforts);
    free(query->generations);
    free(problems);
    return ok;
}

/* ---- The report ---- */

/* Two timings of one kernel differ by up to this factor. */
#define NOISE 1.02

enum change {
    FASTER,
    SLOWER,
    SAME,
    UNCOMPARED, /* one of the two is unmeasured, or neither build has a candidate */
    QUEUED,
    FAILED,
    CHANGE_COUNT
};

static const char *const change_names[] = {"faster",     "slower", "same",
                                           "uncompared", "queued", "failed"};

/* Returns 0 unless both winners were measured. */
static double speedup_of(const struct retuned *item)
{
    return item->after.time_us > 0 ? item->before.time_us / item->after.time_us : 0;
}

static enum change change_of(const struct retuned *item)
{
    double speedup = speedup_of(item);

    if (item->status == STATUS_PENDING)
        return QUEUED;
    if (item->error && (*item->before.algo || item->status != STATUS_UNSUPPORTED))
        return FAILED;
    return speedup == 0          ? UNCOMPARED
           : speedup > NOISE     ? FASTER
           : speedup < 1 / NOISE ? SLOWER
                                 : SAME;
}

struct totals {
    size_t counts[CHANGE_COUNT];
    size_t noisy;
    double speedup; /* the geometric mean; 0 if nothing was compared */
};

static struct totals add_up(const struct retuning *retuning)
{
    struct totals totals = {0};
    size_t compared = 0;
    double logs = 0;

    for (size_t i = 0; i < retuning->count; i++) {
        const struct retuned *item = &retuning->items[i];
        totals.counts[change_of(item)]++;
        totals.noisy += item->noisy || item->old->entry->noisy;
        if (change_of(item) <= SAME) {
            logs += log(speedup_of(item));
            compared++;
        }
    }
    totals.speedup = compared ? exp(logs / (double)compared) : 0;
    return totals;
}

static json_t *winner_json(const struct winner *winner)
{
    return json_pack("{ss? so}", "algo", *winner->algo ? winner->algo : NULL, "time_us",
                     output_positive(winner->time_us));
}

static void print_json(const struct retuning *retuning, const struct totals *totals)
{
    json_t *results = json_array();
    json_t *object = json_pack("{sI so sf so so}", "problems", (json_int_t)retuning->count,
                               "speedup", output_positive(totals->speedup), "seconds",
                               (clock_us() - retuning->started_us) / 1e6, "from",
                               output_environment_json(retuning->items[0].old->entry->environment),
                               "environment", output_environment_json(retuning->environment));

    for (int change = 0; change < CHANGE_COUNT; change++)
        json_object_set_new(object, change_names[change],
                            json_integer((json_int_t)totals->counts[change]));
    for (const struct retuned *item = retuning->items; item < retuning->items + retuning->count;
         item++)
        json_array_append_new(
            results,
            json_pack("{ss sI ss so so so sb ss*}", "problem", item->old->entry->problem, "hits",
                      (json_int_t)item->old->hits, "change", change_names[change_of(item)],
                      "speedup", output_positive(speedup_of(item)), "old",
                      winner_json(&item->before), "new", winner_json(&item->after), "cached",
                      item->cached, "error", item->error));
    json_object_set_new(object, "results", results);
    output_json(object);
}

static void print_changes(const struct retuning *retuning)
{
    struct libscols_table *table =
        table_new((const char *[]){"CHANGE", ">SPEED", ">OLD US", ">NEW US", ">HITS", "OLD ALGO",
                                   "NEW ALGO", "PROBLEM", NULL});

    for (enum change change = FASTER; change <= SLOWER; change++) {
        for (size_t i = 0; i < retuning->count; i++) {
            const struct retuned *item = &retuning->items[i];
            if (change_of(item) == change)
                table_add(table, "%s\t%.2fx\t%.1f\t%.1f\t%" PRIu64 "\t%s\t%s\t%s",
                          change_names[change], speedup_of(item), item->before.time_us,
                          item->after.time_us, item->old->hits, item->before.algo, item->after.algo,
                          item->old->entry->problem);
        }
    }
    table_print(table, stdout);
}

static void print_text(const struct retuning *retuning, const struct totals *totals)
{
    const Pretune__Environment *from = retuning->items[0].old->entry->environment;

    printf("From cuDNN %s, cuBLASLt %s\nFor %s\n", from->cudnn_version, from->cublaslt_version,
           output_environment(retuning->environment, retuning->call.client).text);
    if (totals->counts[FASTER] || totals->counts[SLOWER])
        print_changes(retuning);
    printf("%zu problem%s in %.2f s", retuning->count, retuning->count == 1 ? "" : "s",
           (clock_us() - retuning->started_us) / 1e6);
    for (int change = 0; change < CHANGE_COUNT; change++)
        if (change <= SAME || totals->counts[change])
            printf("%s %zu %s", change ? "," : ":", totals->counts[change], change_names[change]);
    if (totals->speedup > 0)
        printf("; %.3fx as a geometric mean", totals->speedup);
    putchar('\n');
    if (totals->noisy)
        printf("%zu of the comparisons are noisy: other work was on the GPU\n", totals->noisy);
}

/* Prints the failures and the comparison. Returns how many problems failed. */
static size_t report(const struct retuning *retuning, bool as_json)
{
    struct totals totals = add_up(retuning);

    for (size_t i = 0; i < retuning->count; i++)
        if (change_of(&retuning->items[i]) == FAILED)
            fprintf(stderr, "%.300s: %s\n", retuning->items[i].old->entry->problem,
                    retuning->items[i].error);
    (as_json ? print_json : print_text)(retuning, &totals);
    return totals.counts[FAILED];
}

/* ---- The command ---- */

static bool retune(struct retuning *retuning, pretune_client *client, struct error *error)
{
    const struct options *options = retuning->options;

    if (!filter_options_read(&retuning->narrowing, options, options->from, error) ||
        !call_set_up(&retuning->call, client, &options->request, error) ||
        !entry_filter_each_of_type(options, consider, retuning, error))
        return false;
    if (retuning->failure.status) {
        *error = retuning->failure;
        return false;
    }
    if (retuning->count == 0 && options->from && retuning->names_present)
        return fail(error, STATUS_INVALID,
                    "%.100s is the build that would be tuned for; name the new one with --libs or "
                    "--python, or leave --from out to tune this one afresh",
                    options->from);
    if (retuning->count == 0)
        return fail(error, STATUS_INVALID,
                    "the cache has no such entry of %.100s for this GPU; --from can name: %s",
                    options->from ? options->from : "the present build",
                    *retuning->builds ? retuning->builds : "nothing yet");
    list_lines(retuning);
    return tune_all(retuning, error);
}

int command_retune(const struct options *options)
{
    struct error error;
    pretune_client *client = cli_open(options, &error);
    struct retuning retuning = {.options = options, .started_us = clock_us()};
    int code = !client || !retune(&retuning, client, &error) ? cli_fail(options, &error)
               : report(&retuning, options->json)            ? EXIT_FAILED
                                                             : EXIT_DONE;

    for (size_t i = 0; i < retuning.count; i++) {
        message_free(retuning.items[i].old);
        free(retuning.items[i].error);
    }
    free(retuning.items);
    message_free(retuning.environment);
    problem_list_free(&retuning.lines);
    free(retuning.owners);
    filter_options_free(&retuning.narrowing);
    pretune_client_close(client);
    return code;
}
