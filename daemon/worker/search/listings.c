#include "daemon/worker/search/listings.h"

#include "daemon/worker/base/resources.h"
#include "proto/base/memory.h"
#include "proto/wire/message.h"

/* If the error only says that the family refuses the problem, adds it to search->refusal and
 * returns true. Any other error ends the job. */
static bool note_refusal(struct search *search, const struct lister *lister,
                         const struct error *error)
{
    struct error *refusal = &search->refusal;

    if (error->status != STATUS_UNSUPPORTED)
        return false;
    error_set(refusal, STATUS_UNSUPPORTED, "%s%s%s: %s", refusal->message,
              *refusal->message ? "; " : "", lister->backend->family->name, error->message);
    return true;
}

static void close_listing(struct listing *listing)
{
    if (listing->lister->close)
        listing->lister->close(listing);
    free(listing->state);
}

static bool open_listing(struct search *search, const struct lister *lister, struct error *error)
{
    const Pretune__Job *job = search->job;
    struct listing *listing = &search->listings[search->listing_count];

    if (lister->needs_gpu && search->worker->gpu->profile)
        return fail(error, STATUS_UNSUPPORTED, "a device profile is not enough; it needs a GPU");
    if (lister->needs_compiler && !resources_check_compiler(search->worker->gpu, error))
        return false;
    *listing = (struct listing){
        .gpu = search->worker->gpu,
        .graph = &search->problem.graph,
        .exhaustive = job->effort == EFFORT_EXHAUSTIVE || job->lists_engines,
        .first_only = job->first_only,
        .workspace_cap_bytes = job->workspace_cap_bytes,
        .inner_entries = job->inner_entries,
        .inner_count = job->n_inner_entries,
        .lister = lister,
        .state = NEW_ARRAY(char, lister->state_bytes),
        .trials = &search->trials,
    };
    if (lister->open && !lister->open(listing, error)) {
        close_listing(listing);
        return false;
    }
    search->listing_count++;
    return true;
}

bool listings_open(struct search *search, struct error *error)
{
    size_t count = 0;

    while (search->worker->listers[count])
        count++;
    search->listings = NEW_ARRAY(struct listing, count);
    for (const struct lister *const *each = search->worker->listers; *each; each++) {
        if (!(*each)->backend->family->supports(&search->problem))
            continue;
        const struct lister *lister = (*each)->adapt ? (*each)->adapt(&search->problem) : *each;
        if (!open_listing(search, lister, error) && !note_refusal(search, lister, error))
            return false;
    }
    return true;
}

void listings_close(struct search *search)
{
    while (search->listing_count > 0)
        close_listing(&search->listings[--search->listing_count]);
    free(search->listings);
}

struct listing *listings_find(struct search *search, const char *family)
{
    for (size_t i = 0; i < search->listing_count; i++)
        if (strcmp(search->listings[i].lister->backend->family->name, family) == 0)
            return &search->listings[i];
    return NULL;
}

struct trial *listings_adopt(struct search *search, const Pretune__Candidate *candidate)
{
    struct listing *listing = listings_find(search, candidate->family);
    struct choice choice;

    if (!listing || !choice_from_message(candidate, &choice))
        return NULL;
    struct trial *trial = trials_find(&search->trials, listing->lister, &choice);
    if (!trial)
        return trial_new(&search->trials, listing->lister, &choice);
    /* A ban holds only what identifies its candidate. */
    if (candidate->outcome != OUTCOME_BANNED)
        trial->choice = choice;
    return trial;
}

static void apply_exclusions(const struct search *search, struct trial *trial)
{
    const Pretune__Job *job = search->job;

    if (job->n_excluded == 0 || trial->outcome == OUTCOME_BANNED)
        return;
    Pretune__Candidate *candidate = trial_to_message(trial, &search->problem.graph);
    for (size_t i = 0; i < job->n_excluded && trial->outcome != OUTCOME_EXCLUDED; i++)
        if (candidate_matches(candidate, job->excluded[i]))
            trial_settle(trial, OUTCOME_EXCLUDED, job->excluded[i]->reason);
    message_free(candidate);
}

/* Returns the trial for a candidate that is still to be tried. What another version of its family
 * has said of it no longer counts, so this version's lister has to list it or accept it. */
static struct trial *adopt_untried(struct search *search, const Pretune__Candidate *known)
{
    struct listing *listing = listings_find(search, known->family);
    struct error error = {STATUS_UNSUPPORTED, "this version does not list it"};
    struct choice choice;

    if (!listing || !choice_from_message(known, &choice) ||
        family_version_of(known) == listing->lister->backend->family->version)
        return listings_adopt(search, known);
    struct trial *trial = trials_find(&search->trials, listing->lister, &choice);
    if (!trial && listing->lister->configure)
        trial = listings_propose(search, listing, choice, &error);
    if (!trial) {
        trial = trial_new(&search->trials, listing->lister, &choice);
        trial_settle(trial, error.status == STATUS_SHORTAGE ? OUTCOME_NO_MEMORY : OUTCOME_REJECTED,
                     error.message);
    }
    return trial;
}

/* Gives a trial the outcome that the daemon knows. A rank without a time means nothing in a
 * measured search, nor a timed one in a heuristic search, so such a trial stays deferred. */
static void adopt_settled(struct search *search, const Pretune__Candidate *known)
{
    struct trial *trial =
        (known->outcome == OUTCOME_DEFERRED ? adopt_untried : listings_adopt)(search, known);
    bool was_ranked = known->outcome == OUTCOME_RANKED ||
                      (known->outcome == OUTCOME_EXCLUDED && known->standing > 0);

    if (!trial)
        return;
    trial->pinned = known->pinned && trial->outcome != OUTCOME_REJECTED;
    trial->overdue |= known->pinned && known->outcome == OUTCOME_DEFERRED;
    /* An entry records a guess that it rejected only if that did harm. */
    trial->distrusted |= known->outcome == OUTCOME_REJECTED && known->library_rank == 0;
    if (known->outcome == OUTCOME_DEFERRED ||
        (was_ranked && (known->time_us > 0) != (search->job->effort != EFFORT_HEURISTIC)))
        return;
    trial->time_us = known->time_us;
    trial->spread = known->spread;
    trial->host_us = known->host_us;
    trial->error = known->error;
    trial_settle(trial, was_ranked ? OUTCOME_RANKED : known->outcome, known->reason);
}

/* Marks a candidate that an earlier search has left to be tried again. This search need not have
 * listed it. */
static void adopt_retried(struct search *search, const Pretune__Candidate *known)
{
    struct trial *trial = adopt_untried(search, known);

    if (!trial)
        return;
    trial->overdue = true;
    if (trial->library_rank == 0)
        trial->library_rank = known->library_rank;
}

void listings_adopt_history(struct search *search)
{
    const Pretune__Job *job = search->job;

    for (size_t i = 0; i < job->n_distrusted; i++) {
        struct trial *trial = listings_adopt(search, job->distrusted[i]);
        if (trial)
            trial->distrusted = trial->faulted = true;
    }
    for (size_t i = 0; i < job->n_retried; i++)
        adopt_retried(search, job->retried[i]);
    for (size_t i = 0; i < job->n_settled; i++)
        adopt_settled(search, job->settled[i]);
    for (size_t i = 0; i < search->trials.count; i++)
        apply_exclusions(search, search->trials.items[i]);
}

bool listings_fill(struct search *search, struct error *error)
{
    phases_enter(PHASE_HEURISTICS);
    for (size_t i = 0; i < search->listing_count; i++) {
        struct listing *listing = &search->listings[i];
        if (!listing->lister->list(listing, error) && !note_refusal(search, listing->lister, error))
            return false;
        if (listing->shortage.status != STATUS_OK) {
            *error = listing->shortage;
            return false;
        }
    }
    listings_adopt_history(search);
    /* cuDNN's heuristics leave out an engine whose check ran out of memory, and do not say so. */
    return resources_check(search->worker->gpu, false, error);
}

struct trial *listings_propose(struct search *search, struct listing *listing, struct choice choice,
                               struct error *error)
{
    const struct lister *lister = listing->lister;
    struct trial *trial = trials_find(&search->trials, lister, &choice);

    if (trial)
        return trial;
    if (lister->configure && !lister->configure(listing, &choice, error))
        return NULL;
    trial = trials_find(&search->trials, lister, &choice);
    if (!trial) {
        trial = trial_new(&search->trials, lister, &choice);
        apply_exclusions(search, trial);
    }
    return trial;
}

Pretune__Engine *listings_describe_engine(struct search *search, const struct trial *trial)
{
    Pretune__Engine *engine = NEW(Pretune__Engine);

    pretune__engine__init(engine);
    if (trial->lister->ranges)
        trial->lister->ranges(listings_find(search, trial_family(trial)->name), &trial->choice,
                              engine);
    return engine;
}
