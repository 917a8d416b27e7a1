#include "daemon/schedule/jobs/job_history.h"

#include "daemon/policy/family_versions.h"
#include "proto/base/memory.h"
#include "proto/result/candidate.h"
#include "proto/wire/message.h"

#define MAX_FAULTS 32
#define MAX_UNEXPLAINED_FAULTS 3

/* Puts a copy of the candidate into the list, in place of any that is the same choice, and returns
 * the copy. */
static Pretune__Candidate *put(struct candidates *list, const Pretune__Candidate *candidate)
{
    Pretune__Candidate *copy = must(message_copy(&candidate->base));

    candidates_remove(list, candidate);
    APPEND(list->items, list->count) = copy;
    return copy;
}

static bool is_settled(const Pretune__Entry *entry, const Pretune__Candidate *candidate)
{
    if (family_versions_differ(candidate))
        return false;
    if (candidate->outcome == OUTCOME_EXCLUDED)
        return candidate->standing > 0;
    return entry->measured &&
           (candidate->outcome == OUTCOME_RANKED || candidate->outcome == OUTCOME_REJECTED);
}

void job_history_begin(struct job_history *history, const struct candidates *progress,
                       const Pretune__Entry *entry, const struct candidates *bans, bool afresh)
{
    for (size_t i = 0; i < progress->count; i++)
        if (!family_versions_differ(progress->items[i]))
            put(&history->settled, progress->items[i]);
    for (size_t i = 0; entry && i < entry->n_candidates; i++) {
        const Pretune__Candidate *candidate = entry->candidates[i];
        if (!afresh && is_settled(entry, candidate))
            put(&history->inherited, put(&history->settled, candidate));
        else if (candidate->pinned)
            put(&history->settled, candidate)->outcome = OUTCOME_DEFERRED;
    }
    for (size_t i = 0; i < bans->count; i++)
        if (bans->items[i]->outcome == OUTCOME_BANNED)
            put(&history->settled, bans->items[i]);
}

void job_history_free(struct job_history *history)
{
    candidates_free(&history->settled);
    candidates_free(&history->inherited);
    candidates_free(&history->suspects);
    candidates_free(&history->distrusted);
    job_history_step(history, NULL);
}

void job_history_step(struct job_history *history, const Pretune__Candidate *candidate)
{
    message_free(history->current);
    history->current = candidate ? must(message_copy(&candidate->base)) : NULL;
}

void job_history_settle(struct job_history *history, const Pretune__Candidate *candidate)
{
    candidates_remove(&history->inherited, candidate);
    put(&history->settled, candidate);
    job_history_step(history, NULL);
}

Pretune__Candidate *job_history_fault(struct job_history *history, const char *cause,
                                      bool wrong_result)
{
    Pretune__Candidate *culprit = history->current;
    Pretune__Candidate *banned = NULL;

    history->faults++;
    if (!culprit) {
        history->unexplained_faults++;
    } else if (history->prescreening) {
        Pretune__Candidate judged = *culprit;
        judged.outcome = OUTCOME_REJECTED;
        judged.reason = (char *)cause;
        put(&history->settled, &judged);
        put(&history->distrusted, culprit);
    } else if (candidates_remove(&history->suspects, culprit)) {
        Pretune__Candidate judged = *culprit;
        judged.outcome = OUTCOME_BANNED;
        judged.reason = (char *)cause;
        judged.time_us = judged.spread = 0;
        judged.standing = 0;
        judged.pinned = false;
        banned = put(&history->settled, &judged);
    } else {
        put(&history->suspects, culprit);
        candidates_remove(&history->settled, culprit);
        if (wrong_result)
            put(&history->distrusted, culprit);
    }
    job_history_step(history, NULL);
    return banned;
}

bool job_history_is_hopeless(const struct job_history *history)
{
    return history->faults >= MAX_FAULTS || history->unexplained_faults >= MAX_UNEXPLAINED_FAULTS;
}

/* Times that were taken beside a program are left out. So are candidates that lacked memory, which
 * says nothing about them, and guesses that were only slow, which an entry has no room for. */
void job_history_add_progress(const struct job_history *history, struct candidates *progress)
{
    for (size_t i = 0; !history->was_shared && i < history->settled.count; i++) {
        const Pretune__Candidate *candidate = history->settled.items[i];
        if (candidate->outcome == OUTCOME_RANKED ||
            (candidate->outcome == OUTCOME_REJECTED && candidate->library_rank > 0))
            put(progress, candidate)->pinned = false;
    }
    for (size_t i = 0; i < history->inherited.count; i++)
        candidates_remove(progress, history->inherited.items[i]);
}
