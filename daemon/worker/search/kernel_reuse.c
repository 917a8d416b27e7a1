/* A dynamic problem's search starts from the kernels that other sizes have compiled, and leaves its
 * own for the next. */
#include "daemon/worker/search/search_state.h"
#include "proto/base/memory.h"
#include "proto/result/short_list.h"

/* Nothing is compiled as long as the best of the other sizes serves this one too. */
void kernel_reuse_adopt(struct search *search)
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
                           listing->lister->backend->holds_kernel(listing->gpu, listing->graph,
                                                                  &trial->choice, trial->kernels);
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

/* If the trial's kernel is new and is right at a second size, sets `kernels` to that and those that
 * it came with. False if its engine compiles for one size only. */
static bool gather_kernels(struct search *search, const struct trial *trial,
                           ProtobufCBinaryData *kernels)
{
    const struct backend *backend = trial->lister->backend;
    ProtobufCBinaryData own;
    struct error ignored;

    if (!trial->op || !backend->save_kernels(trial->op, (ProtobufCBinaryData){0}, &own, &ignored))
        return false;
    if (!trial->op->from_kernels && second_size_accepts(search, trial, own))
        backend->save_kernels(trial->op, trial->kernels, kernels, &ignored);
    free(own.data);
    return true;
}

/* Takes the kernels. */
static void add_candidate(struct search *search, const struct trial *trial,
                          ProtobufCBinaryData kernels, Pretune__Entry *topology)
{
    Pretune__Candidate *candidate = trial_to_message(trial, &search->problem.graph);

    candidate->time_us = candidate->spread = candidate->error = 0;
    candidate->library_rank = 0;
    candidate->standing = trial->outcome == OUTCOME_RANKED; /* their order is that of storing */
    candidate->pinned = false;
    candidate->kernel_cache = kernels;
    APPEND(topology->candidates, topology->n_candidates) = candidate;
}

/* A shared kernel that has gone wrong at this size is replaced by its verdict, with no kernel. */
static void withdraw_faulty(struct search *search, Pretune__Entry *topology)
{
    for (size_t i = 0; i < search->trials.count; i++) {
        const struct trial *trial = search->trials.items[i];
        if (trial->kernels.len > 0 && trial->outcome != OUTCOME_RANKED &&
            (trial->outcome == OUTCOME_BANNED || trial->distrusted))
            add_candidate(search, trial, (ProtobufCBinaryData){0}, topology);
    }
}

void kernel_reuse_store(struct search *search, const struct trials *ranking, Pretune__Entry *entry)
{
    Pretune__Constraints common = PRETUNE__CONSTRAINTS__INIT;
    struct short_list list = short_list_of(entry, &common);

    entry->topology = NEW(Pretune__Entry);
    pretune__entry__init(entry->topology);
    entry->topology->problem = must_strdup(search->line);
    for (size_t i = 0; i < ranking->count && entry->topology->n_candidates < MAX_CACHED_KERNELS;
         i++) {
        const struct trial *trial = ranking->items[i];
        ProtobufCBinaryData kernels = {0};
        bool is_compiled = trial_is_compiled(trial);
        bool is_useful =
            leads_a_class(&list, i) ||
            (is_compiled && trial->time_us <= HOPELESS_FACTOR * ranking->items[0]->time_us);
        if (is_useful && (!is_compiled || gather_kernels(search, trial, &kernels)))
            add_candidate(search, trial, kernels, entry->topology);
    }
    withdraw_faulty(search, entry->topology);
}
