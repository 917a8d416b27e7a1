#include "daemon/policy/pins_and_bans.h"

#include "daemon/policy/errata.h"
#include "daemon/policy/family_versions.h"
#include "proto/base/memory.h"
#include "proto/result/candidate.h"
#include "proto/wire/message.h"

/* A pinned candidate was timed apart from the others, so it must be this much faster than one of
 * them to get a better standing. */
#define CLEAR_SPEEDUP 1.02

struct candidates pins_and_bans_patterns(const struct candidates *bans, const char *problem,
                                         const Pretune__Environment *environment)
{
    struct candidates patterns = {0};

    for (size_t i = 0; i < bans->count; i++)
        if (bans->items[i]->outcome == OUTCOME_EXCLUDED)
            APPEND(patterns.items, patterns.count) = must(message_copy(&bans->items[i]->base));
    errata_add_patterns(problem, environment, &patterns);
    return patterns;
}

const Pretune__Candidate *pins_and_bans_match(const struct candidates *patterns,
                                              const Pretune__Candidate *candidate)
{
    for (size_t i = 0; i < patterns->count; i++)
        if (candidate_matches(candidate, patterns->items[i]))
            return patterns->items[i];
    return NULL;
}

static uint64_t sort_key(const Pretune__Candidate *candidate)
{
    return candidate->outcome != OUTCOME_RANKED ? UINT64_MAX
           : candidate->pinned                  ? 0
                                                : candidate->standing;
}

static void swap_with_previous(Pretune__Entry *entry, uint32_t place)
{
    Pretune__Candidate *moved = entry->candidates[place];

    entry->candidates[place] = entry->candidates[place - 1];
    entry->candidates[place - 1] = moved;
    for (size_t i = 0; i < entry->n_plans; i++) {
        uint32_t *owner = &entry->plans[i]->candidate;
        *owner = *owner == place ? place - 1 : *owner == place - 1 ? place : *owner;
    }
}

/* Puts the pin first, then the other ranked candidates by standing, and then the rest. The sort is
 * stable, and each plan follows its candidate. */
static void sort_candidates(Pretune__Entry *entry)
{
    Pretune__Candidate **candidates = entry->candidates;

    for (uint32_t next = 1; next < entry->n_candidates; next++)
        for (uint32_t i = next; i > 0 && sort_key(candidates[i]) < sort_key(candidates[i - 1]); i--)
            swap_with_previous(entry, i);
}

static void set_outcome(Pretune__Candidate *candidate, Pretune__Outcome outcome, const char *reason)
{
    if (candidate->reason != protobuf_c_empty_string)
        free(candidate->reason);
    candidate->reason = must_strdup(reason);
    candidate->outcome = outcome;
}

static const Pretune__Candidate *find_fault(const struct candidates *bans,
                                            const Pretune__Candidate *candidate)
{
    for (size_t i = 0; i < bans->count; i++)
        if (candidate_same(bans->items[i], candidate))
            return bans->items[i];
    return NULL;
}

/* Sets the candidate's outcome. Returns true if the change calls for another search. */
static bool apply_to(Pretune__Candidate *candidate, const struct candidates *bans,
                     const struct candidates *patterns)
{
    Pretune__Outcome before = candidate->outcome;
    const Pretune__Candidate *fault = find_fault(bans, candidate);
    const Pretune__Candidate *pattern = pins_and_bans_match(patterns, candidate);

    if (fault && fault->outcome == OUTCOME_BANNED) {
        set_outcome(candidate, OUTCOME_BANNED, fault->reason);
        candidate->standing = 0;
        candidate->time_us = candidate->spread = 0;
        candidate->pinned = false;
    } else if (pattern && before != OUTCOME_REJECTED) {
        set_outcome(candidate, OUTCOME_EXCLUDED, pattern->reason);
    } else if (family_versions_invalidate_time(candidate)) {
        set_outcome(candidate, OUTCOME_EXCLUDED,
                    "it was measured with another version of pretune's kernel");
        return false;
    } else if (before == OUTCOME_EXCLUDED || before == OUTCOME_BANNED) {
        set_outcome(candidate, candidate->standing ? OUTCOME_RANKED : OUTCOME_DEFERRED, "");
    }
    return candidate->outcome != before &&
           (before == OUTCOME_RANKED || candidate->outcome == OUTCOME_DEFERRED);
}

void pins_and_bans_apply(Pretune__Entry *entry, const struct candidates *bans)
{
    if (!entry)
        return;
    struct candidates patterns = pins_and_bans_patterns(bans, entry->problem, entry->environment);
    for (size_t i = 0; i < entry->n_candidates; i++)
        entry->stale |= apply_to(entry->candidates[i], bans, &patterns);
    candidates_free(&patterns);
    /* A stale entry, such as one that a program has supplied, is due for a search as it is. */
    entry->outdated = !entry->stale && family_versions_are_outdated(entry);
    entry->exhaustive &= !entry->outdated;
    sort_candidates(entry);
}

const Pretune__Candidate *pins_and_bans_pinned(const Pretune__Entry *entry)
{
    for (size_t i = 0; entry && i < entry->n_candidates; i++)
        if (entry->candidates[i]->pinned)
            return entry->candidates[i];
    return NULL;
}

/* Returns the standing for a new candidate with that time, and moves the slower ones down by
 * one. */
static uint32_t insert_standing(Pretune__Entry *entry, double time_us)
{
    uint32_t standing = 1;

    for (size_t i = 0; i < entry->n_candidates; i++) {
        const Pretune__Candidate *other = entry->candidates[i];
        if (other->standing >= standing && other->time_us <= time_us * CLEAR_SPEEDUP)
            standing = other->standing + 1;
    }
    for (size_t i = 0; i < entry->n_candidates; i++)
        entry->candidates[i]->standing += entry->candidates[i]->standing >= standing;
    return standing;
}

/* Adds a copy of the candidate. `place` is the index of the untried candidate that it replaces, or
 * n_candidates if there is none. */
static void add_ranked(Pretune__Entry *entry, size_t place, const Pretune__Candidate *candidate)
{
    Pretune__Candidate *copy = must(message_copy(&candidate->base));

    copy->standing = insert_standing(entry, candidate->time_us);
    if (place == entry->n_candidates) {
        APPEND(entry->candidates, entry->n_candidates) = copy;
        return;
    }
    copy->library_rank = entry->candidates[place]->library_rank;
    message_free(entry->candidates[place]);
    entry->candidates[place] = copy;
}

void pins_and_bans_pin(Pretune__Entry *entry, const Pretune__Candidate *candidate)
{
    size_t place = entry->n_candidates;

    for (size_t i = 0; i < entry->n_candidates; i++) {
        entry->candidates[i]->pinned = false;
        if (candidate && candidate_same(entry->candidates[i], candidate))
            place = i;
    }
    const Pretune__Candidate *known = place < entry->n_candidates ? entry->candidates[place] : NULL;
    bool is_new = !known || known->outcome == OUTCOME_DEFERRED ||
                  known->outcome == OUTCOME_NO_MEMORY || family_versions_invalidate_time(known);
    if (candidate && is_new && !family_versions_differ(candidate) &&
        candidate->outcome == OUTCOME_RANKED && (candidate->time_us > 0) == entry->measured)
        add_ranked(entry, place, candidate);
    if (place < entry->n_candidates)
        entry->candidates[place]->pinned = true;
    sort_candidates(entry);
}
