/* pretune retune. */
#include "client/cli/commands/retune.h"

#include "client/cli/base/filter_options.h"
#include "client/cli/base/output.h"
#include "client/cli/base/progress_bar.h"
#include "client/formats/lists.h"
#include "client/lib/answer.h"
#include "client/lib/call.h"
#include "proto/base/clock.h"
#include "proto/base/memory.h"
#include "proto/base/text.h"
#include "proto/result/candidate.h"
#include "proto/result/filter.h"
#include "proto/wire/message.h"

struct plan {
    struct retuning retuning;
    const struct options *options;
    struct selection selection;
    struct call call;
    char builds[400]; /* those that the cache has for this GPU, for a refusal */
    bool names_present;
    struct error failure;

    /* The lines to ask: each problem, and its exact graphs for their plans. */
    struct problem_list lines;
    size_t *owners;
    size_t answered;
};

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

/* Any problem's explanation says which GPU and libraries this client's requests are for. */
static bool learn_environment(struct plan *plan, const char *problem)
{
    Pretune__Response *response = call_act(&plan->call, PRETUNE__ACTION__EXPLAIN, problem,
                                           PRETUNE__RESPONSE__BODY_EXPLANATION, &plan->failure);

    if (!response)
        return false;
    plan->retuning.environment = response->explanation->environment;
    response->explanation->environment = NULL;
    message_free(response);
    return plan->retuning.environment;
}

static bool is_present_build(const struct plan *plan, const Pretune__Environment *e)
{
    const Pretune__Environment *present = plan->retuning.environment;

    return strcmp(e->cudnn_id, present->cudnn_id) == 0 &&
           strcmp(e->cublaslt_id, present->cublaslt_id) == 0;
}

static void note_build(struct plan *plan, const Pretune__Environment *e)
{
    size_t length = strlen(plan->builds);
    char name[128];

    snprintf(name, sizeof name, "cuDNN %s (%.8s) with cuBLASLt %s", e->cudnn_version, e->cudnn_id,
             e->cublaslt_version);
    if (!strstr(plan->builds, name))
        snprintf(plan->builds + length, sizeof plan->builds - length, "%s%s", length ? "; " : "",
                 name);
}

static bool consider(void *context, Pretune__ListedEntry *listed)
{
    struct plan *plan = context;
    struct retuning *retuning = &plan->retuning;
    Pretune__Entry *entry = listed->entry;
    const Pretune__Environment *e = entry->environment;

    if (plan->failure.status ||
        (!retuning->environment && !learn_environment(plan, entry->problem)))
        return false;
    if (strcmp(e->gpu, retuning->environment->gpu) != 0 ||
        e->sm_count != retuning->environment->sm_count ||
        e->profile != retuning->environment->profile)
        return true;
    note_build(plan, e);
    bool is_present = is_present_build(plan, e);
    bool is_named = filter_allows_environment(&plan->selection.filter, e);
    plan->names_present |= is_named && is_present;
    if (!(plan->options->from ? is_named && !is_present : is_present) ||
        !filter_allows_problem(&plan->selection.filter, entry->type, entry->problem))
        return true;
    struct winner before = winner_of(entry, &plan->call.constraints);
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

static void add_line(struct plan *plan, size_t owner, const char *text)
{
    size_t count = plan->lines.count;

    lists_add(&plan->lines, "", 0, text);
    if (plan->lines.count > count)
        APPEND(plan->owners, count) = owner;
}

/* A name may fit several builds, and a problem comes once. */
static void list_lines(struct plan *plan)
{
    struct retuning *retuning = &plan->retuning;
    size_t kept = 0;

    qsort(retuning->items, retuning->count, sizeof *retuning->items, compare_use);
    for (size_t i = 0; i < retuning->count; i++) {
        Pretune__ListedEntry *old = retuning->items[i].old;
        size_t before = plan->lines.count;
        add_line(plan, kept, old->entry->problem);
        if (plan->lines.count == before) {
            message_free(old);
            continue;
        }
        for (size_t graph = 0; graph < old->n_graphs; graph++)
            add_line(plan, kept, old->graphs[graph]);
        retuning->items[kept++] = retuning->items[i];
    }
    retuning->count = kept;
}

static void on_answer(void *context, size_t index, pretune_status status, pretune_answer *answer)
{
    struct plan *plan = context;
    struct retuning *retuning = &plan->retuning;
    struct retuned *item = &retuning->items[plan->owners[index]];

    if (!answer && !item->error) {
        item->status = (Pretune__Status)status;
        item->error = must_strdup(pretune_error());
    }
    if (answer && strcmp(plan->lines.items[index]->text, item->old->entry->problem) == 0) {
        item->after = winner_of(answer_entry(answer), &plan->call.constraints);
        item->cached = answer->cached;
        item->noisy = answer->noisy;
        /* This one has the versions. */
        message_free(retuning->environment);
        retuning->environment = must(message_copy(&answer_entry(answer)->environment->base));
    }
    pretune_answer_free(answer);
    progress_draw(++plan->answered, plan->lines.count, (clock_us() - retuning->started_us) / 1e6);
}

static bool tune_all(struct plan *plan, struct error *error)
{
    size_t count = plan->lines.count;
    const char **problems = NEW_ARRAY(const char *, count);
    Pretune__Query *query = &plan->call.query;

    query->efforts = NEW_ARRAY(Pretune__Effort, count);
    query->generations = NEW_ARRAY(uint32_t, count);
    for (size_t i = 0; i < count; i++) {
        const Pretune__Entry *old = plan->retuning.items[plan->owners[i]].old->entry;
        problems[i] = plan->lines.items[i]->text;
        query->efforts[i] = query->effort ? query->effort : old->effort;
        query->generations[i] = plan->options->from ? 0 : old->generation + 1;
    }
    bool ok = call_ask(&plan->call, problems, count, on_answer, plan, error);
    progress_erase();
    free(query->efforts);
    free(query->generations);
    free(problems);
    return ok;
}

static bool retune(struct plan *plan, pretune_client *client, struct error *error)
{
    const struct options *options = plan->options;

    if (!selection_read(&plan->selection, options, options->from, error) ||
        !call_set_up(&plan->call, client, &options->request, error) ||
        !list_each(options, consider, plan, error))
        return false;
    if (plan->failure.status) {
        *error = plan->failure;
        return false;
    }
    if (plan->retuning.count == 0 && options->from && plan->names_present)
        return fail(error, STATUS_INVALID,
                    "%.100s is the build that would be tuned for; name the new one with --libs or "
                    "--python, or leave --from out to tune this one afresh",
                    options->from);
    if (plan->retuning.count == 0)
        return fail(error, STATUS_INVALID,
                    "the cache has no such entry of %.100s for this GPU; --from can name: %s",
                    options->from ? options->from : "the present build",
                    *plan->builds ? plan->builds : "nothing yet");
    list_lines(plan);
    return tune_all(plan, error);
}

int command_retune(const struct options *options)
{
    struct error error;
    pretune_client *client = cli_open(options, &error);
    struct plan plan = {{.client = client, .started_us = clock_us()}, .options = options};
    int code = !client || !retune(&plan, client, &error)      ? cli_fail(options, &error)
               : retune_report(&plan.retuning, options->json) ? EXIT_FAILED
                                                              : EXIT_DONE;

    for (size_t i = 0; i < plan.retuning.count; i++) {
        message_free(plan.retuning.items[i].old);
        free(plan.retuning.items[i].error);
    }
    free(plan.retuning.items);
    message_free(plan.retuning.environment);
    lists_free(&plan.lines);
    free(plan.owners);
    selection_free(&plan.selection);
    pretune_client_close(client);
    return code;
}
