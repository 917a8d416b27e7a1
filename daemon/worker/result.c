/* A finished search as an entry: its ranking, what was left out, and the winners' plans. */
#include "daemon/worker/search.h"
#include "daemon/worker_link.h"
#include "proto/graph_json.h"
#include "proto/memory.h"

/* Past this place, a candidate is kept only if some request would get it. */
#define KEPT_PLACES 24

/* Whether any request that allows `trial` allows one of the first `count` too. */
static bool is_redundant(const struct trial *trial, const struct trials *others, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const struct trial *other = others->items[i];
        if (trial_covers(other, trial) && !(other->choice.notes & ~trial->choice.notes))
            return true;
    }
    return false;
}

static struct trials keep_ranking(const struct search *search)
{
    struct trials ranking = select_ranking(&search->trials);
    size_t kept = 0;

    for (size_t i = 0; i < ranking.count; i++) {
        struct trial *trial = ranking.items[i];
        if (i < KEPT_PLACES || trial->library_rank == 1 || !is_redundant(trial, &ranking, kept))
            ranking.items[kept++] = trial;
    }
    ranking.count = kept;
    return ranking;
}

static bool is_worth_recording(const struct trial *trial, const struct trials *ranking)
{
    if (trial->outcome == OUTCOME_BANNED || trial->distrusted)
        return true;
    if (trial->outcome == OUTCOME_RANKED || trial->library_rank == 0)
        return false;
    return trial->outcome != OUTCOME_DEFERRED || !is_redundant(trial, ranking, ranking->count);
}

static bool tried_everything(const struct search *search)
{
    for (size_t i = 0; i < search->trials.count; i++) {
        const struct trial *trial = search->trials.items[i];
        if (trial->library_rank > 0 &&
            (trial->outcome == OUTCOME_DEFERRED || trial->outcome == OUTCOME_NO_MEMORY))
            return false;
    }
    return true;
}

/* Clients run what the plan loads as, so that is checked like any candidate. */
static bool plan_works(struct search *search, struct trial *trial, const ProtobufCBinaryData *data)
{
    struct error error;
    pretune_op *loaded = op_prepare(search->worker->gpu, trial->family->backend,
                                    &search->problem.graph, &trial->choice, data, &error);
    bool works = loaded && loaded->workspace_bytes == trial->choice.workspace_bytes &&
                 (!search->measuring || measure_accepts(search, trial, loaded));

    pretune_op_destroy(loaded);
    return works;
}

/* A winner with no plan is still a good answer; clients then build it themselves. */
static void store_plan(struct search *search, struct trial *trial, size_t place,
                       Pretune__Entry *entry)
{
    const struct backend *backend = trial->family->backend;
    ProtobufCBinaryData data;
    struct error error;

    for (size_t i = 0; i < entry->n_plans; i++)
        if (entry->plans[i]->candidate == place)
            return;
    progress_step(search, trial, WORKER_SLOW_STEP_MS);
    if (!trial->op)
        trial->op = op_prepare(search->worker->gpu, backend, &search->problem.graph, &trial->choice,
                               NULL, &error);
    if (!trial->op || !backend->save(trial->op, &data, &error))
        return;
    if (data.len > MAX_PLAN_BYTES || !plan_works(search, trial, &data)) {
        free(data.data);
        return;
    }
    Pretune__Plan *plan = NEW(Pretune__Plan);
    pretune__plan__init(plan);
    plan->candidate = (uint32_t)place;
    plan->graph = must(graph_to_json(&search->problem.graph));
    plan->data = data;
    APPEND(entry->plans, entry->n_plans) = plan;
}

static void store_winner_plan(struct search *search, const struct trials *ranking,
                              const Pretune__Constraints *constraints, Pretune__Entry *entry)
{
    for (size_t place = 0; place < ranking->count; place++) {
        if (!trial_allowed(ranking->items[place], constraints))
            continue;
        if (ranking->items[place]->family->backend->save)
            store_plan(search, ranking->items[place], place, entry);
        return;
    }
}

static void store_plans(struct search *search, const struct trials *ranking, Pretune__Entry *entry)
{
    static const uint32_t common_exclusions[] = {0, NOTE_NONDETERMINISTIC, NOTE_TF32,
                                                 NOTE_NONDETERMINISTIC | NOTE_TF32};
    Pretune__Constraints common = PRETUNE__CONSTRAINTS__INIT;

    store_winner_plan(search, ranking, search->job->constraints, entry);
    for (size_t i = 0; i < COUNT_OF(common_exclusions); i++) {
        common.excluded_notes = common_exclusions[i];
        store_winner_plan(search, ranking, &common, entry);
    }
}

Pretune__Entry *result_of(struct search *search)
{
    const struct graph *graph = &search->problem.graph;
    struct trials ranking = keep_ranking(search);
    Pretune__Entry *entry = NEW(Pretune__Entry);

    pretune__entry__init(entry);
    entry->effort = search->job->effort;
    entry->measured = entry->verified = search->measuring && ranking.count > 0;
    entry->exhaustive =
        entry->measured && entry->effort == EFFORT_EXHAUSTIVE && tried_everything(search);
    if (search->trials.count == 0)
        entry->refusal = must_strdup(search->refusal.message);
    for (size_t i = 0; i < ranking.count; i++)
        APPEND(entry->candidates, entry->n_candidates) = trial_to_message(ranking.items[i], graph);
    for (size_t i = 0; i < search->trials.count; i++)
        if (is_worth_recording(search->trials.items[i], &ranking))
            APPEND(entry->candidates, entry->n_candidates) =
                trial_to_message(search->trials.items[i], graph);
    store_plans(search, &ranking, entry);
    free(ranking.items);
    return entry;
}
