/* A dynamic problem's search starts from the kernels that other sizes have compiled, and leaves its
 * own for the next. */
#include "daemon/worker/search.h"
#include "proto/memory.h"
#include "proto/short_list.h"

/* Nothing is compiled as long as the best of the other sizes serves this one too. */
void topology_adopt(struct search *search)
{
    const Pretune__Entry *ranking = search->job->topology;
    bool has_answer = false;
    struct error ignored;

    for (size_t i = 0; ranking && i < ranking->n_candidates; i++) {
        const Pretune__Candidate *known = ranking->candidates[i];
        struct listing *listing = listings_find(search, known->family);
        struct choice choice;
        struct trial *trial = listing && choice_from_message(known, &choice)
                                  ? listings_propose(search, listing, choice, &ignored)
                                  : NULL;
        if (!trial)
            continue;
        trial->kernels = known->kernel_cache;
        trial->inherited = !trial_is_compiled(trial) ||
                           listing->family->is_cached(listing, &trial->choice, trial->kernels);
        has_answer |= i == 0 && trial->inherited &&
                      (trial->outcome == OUTCOME_DEFERRED || trial->outcome == OUTCOME_RANKED);
    }
    for (size_t i = 0; has_answer && i < search->trials.count; i++) {
        struct trial *trial = search->trials.items[i];
        trial->postponed = trial_is_compiled(trial) && !trial->inherited;
    }
}

static bool leads_a_class(const struct short_list *list, size_t place)
{
    for (size_t i = 0; i < list->count; i++)
        if (list->items[i].place == place && list->items[i].has_use_for_plan)
            return true;
    return false;
}

static void add_candidate(struct search *search, const struct trial *trial,
                          Pretune__Entry *topology)
{
    ProtobufCBinaryData kernels = {0};
    struct error ignored;

    if (trial_is_compiled(trial) &&
        (!trial->op || !trial->family->backend->save_kernels(trial->op, &kernels, &ignored)))
        return;
    Pretune__Candidate *candidate = trial_to_message(trial, &search->problem.graph);
    candidate->time_us = candidate->spread = candidate->error = 0;
    candidate->library_rank = 0;
    candidate->standing = 1; /* their order is that in which they are stored */
    candidate->pinned = false;
    candidate->kernel_cache = kernels;
    APPEND(topology->candidates, topology->n_candidates) = candidate;
}

void topology_store(struct search *search, const struct trials *ranking, Pretune__Entry *entry)
{
    Pretune__Constraints common = PRETUNE__CONSTRAINTS__INIT;
    struct short_list list = short_list_of(entry, &common);

    entry->topology = NEW(Pretune__Entry);
    pretune__entry__init(entry->topology);
    for (size_t i = 0; i < ranking->count && entry->topology->n_candidates < MAX_CACHED_KERNELS;
         i++) {
        const struct trial *trial = ranking->items[i];
        if (leads_a_class(&list, i) ||
            (trial_is_compiled(trial) &&
             trial->time_us <= HOPELESS_FACTOR * ranking->items[0]->time_us))
            add_candidate(search, trial, entry->topology);
    }
}
