/* A finished search as an entry: its ranking, what was left out, and the winners' plans. */
#include "daemon/worker/search.h"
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
    plans_store_winners(search, &ranking, entry);
    free(ranking.items);
    return entry;
}
