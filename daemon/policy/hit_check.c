#include "daemon/policy/hit_check.h"

#include <inttypes.h>

#include "daemon/policy/family_versions.h"
#include "daemon/policy/stored_plans.h"
#include "proto/base/text.h"

/* Returns the allowed candidate with that outcome that needs the least workspace, or NULL. */
static const Pretune__Candidate *smallest(const Pretune__Entry *entry, Pretune__Outcome outcome,
                                          const Pretune__Constraints *constraints)
{
    const Pretune__Candidate *found = NULL;

    for (size_t i = 0; i < entry->n_candidates; i++) {
        const Pretune__Candidate *candidate = entry->candidates[i];
        if (candidate->outcome == outcome && constraints_allow_candidate(constraints, candidate) &&
            (!found || candidate->workspace_bytes < found->workspace_bytes))
            found = candidate;
    }
    return found;
}

static bool is_thorough(const Pretune__Entry *entry, const struct requirements *requirements)
{
    return entry->effort >= requirements->effort && entry->generation >= requirements->generation;
}

/* Says whether a once ranked candidate was measured with another version of one of our kernels. */
static bool has_changed_kernel(const Pretune__Entry *entry)
{
    for (size_t i = 0; i < entry->n_candidates; i++)
        if (family_versions_invalidate_time(entry->candidates[i]))
            return true;
    return false;
}

/* Whether a search might find something for a request that no ranked candidate serves. */
static bool may_have_more(const Pretune__Entry *entry, const Pretune__Constraints *constraints)
{
    return smallest(entry, OUTCOME_DEFERRED, constraints) || has_changed_kernel(entry);
}

bool hit_check_holds(const Pretune__Entry *entry, const struct requirements *requirements)
{
    const Pretune__Constraints *constraints = &requirements->constraints;

    return entry && is_thorough(entry, requirements) && !entry->stale &&
           !(requirements->clean && (entry->noisy || entry->outdated)) &&
           !smallest(entry, OUTCOME_NO_MEMORY, constraints) &&
           (smallest(entry, OUTCOME_RANKED, constraints) || !may_have_more(entry, constraints));
}

bool hit_check_is_complete(const Pretune__Entry *entry, const struct requirements *requirements)
{
    return hit_check_holds(entry, requirements) &&
           (!requirements->graph ||
            stored_plans_missing(entry, &requirements->constraints, requirements->graph).count ==
                0);
}

bool hit_check_has_answer(const Pretune__Entry *entry, const struct requirements *requirements)
{
    return entry && is_thorough(entry, requirements) &&
           smallest(entry, OUTCOME_RANKED, &requirements->constraints);
}

bool hit_check_is_provisional(const Pretune__Entry *entry, const struct requirements *requirements)
{
    return entry && entry->effort == EFFORT_HEURISTIC && !entry->pinned_unix_ms &&
           (entry->stale || requirements->effort > EFFORT_HEURISTIC);
}

size_t hit_check_served_place(const Pretune__Entry *entry, const Pretune__Constraints *constraints)
{
    for (size_t i = 0; i < entry->n_candidates; i++)
        if (entry->candidates[i]->outcome == OUTCOME_RANKED &&
            constraints_allow_candidate(constraints, entry->candidates[i]))
            return i + 1;
    return 0;
}

void hit_check_explain_miss(const Pretune__Entry *entry, const struct requirements *requirements,
                            struct error *error)
{
    if (hit_check_holds(entry, requirements) ||
        (entry && entry->stale && hit_check_has_answer(entry, requirements)))
        return;
    const Pretune__Candidate *skipped =
        entry ? smallest(entry, OUTCOME_NO_MEMORY, &requirements->constraints) : NULL;
    if (!entry)
        error_set(error, STATUS_MISS, "not in the cache");
    else if (entry->effort < requirements->effort)
        error_set(error, STATUS_MISS,
                  "the cached search had less effort (%s) than is asked for (%s)",
                  effort_name(entry->effort), effort_name(requirements->effort));
    else if (entry->generation < requirements->generation)
        error_set(error, STATUS_MISS, "the cached search is of an earlier generation");
    else if (skipped)
        error_set(error, STATUS_MISS,
                  "the cached search skipped %s, whose workspace of %s this request allows",
                  skipped->algo, text_size(skipped->workspace_bytes).text);
    else if (has_changed_kernel(entry))
        error_set(error, STATUS_MISS, "the cached search was made with another version's kernels");
    else
        error_set(error, STATUS_MISS, "the cached search skipped all that this request allows");
}

static bool explain_workspace(const Pretune__Entry *entry, const Pretune__Constraints *constraints,
                              struct error *error)
{
    static const Pretune__Outcome usable[] = {OUTCOME_RANKED, OUTCOME_DEFERRED, OUTCOME_NO_MEMORY};
    Pretune__Constraints unlimited = *constraints;
    uint64_t least = UINT64_MAX;

    unlimited.has_workspace_limit = false;
    for (size_t i = 0; i < COUNT_OF(usable); i++) {
        const Pretune__Candidate *candidate = smallest(entry, usable[i], &unlimited);
        if (candidate && candidate->workspace_bytes < least)
            least = candidate->workspace_bytes;
    }
    if (least == UINT64_MAX)
        return false;
    error_set(error, STATUS_UNSUPPORTED,
              "no candidate fits the workspace limit of %s; the smallest needs %s (%" PRIu64
              " bytes)",
              text_size(constraints->workspace_limit_bytes).text, text_size(least).text, least);
    return true;
}

static void explain_exclusions(const Pretune__Constraints *constraints, struct error *error)
{
    uint32_t excluded =
        constraints->excluded_notes | (constraints->allow_down_convert ? 0 : NOTE_DOWN_CONVERT);
    char list[256];
    struct text names = text_on(list, sizeof list);

    for (uint32_t bit = 1; bit <= NOTE_RUNTIME_COMPILED; bit *= 2)
        if (excluded & bit)
            text_add(&names, "%s%s", names.length ? ", " : "", note_name(bit));
    if (constraints->libraries)
        text_add(&names, "%sother libraries than those named", names.length ? ", " : "");
    error_set(error, STATUS_UNSUPPORTED, "every candidate is one that the request excludes (%s)",
              list);
}

void hit_check_explain_refusal(const Pretune__Entry *entry, const Pretune__Constraints *constraints,
                               struct error *error)
{
    const Pretune__Candidate *skipped = smallest(entry, OUTCOME_NO_MEMORY, constraints);
    const Pretune__Candidate *failed = smallest(entry, OUTCOME_BANNED, constraints);

    if (!failed)
        failed = smallest(entry, OUTCOME_EXCLUDED, constraints);
    if (!failed)
        failed = smallest(entry, OUTCOME_REJECTED, constraints);
    if (entry->n_candidates == 0)
        error_set(error, STATUS_UNSUPPORTED, "there is no candidate: %s", entry->refusal);
    else if (skipped)
        error_set(error, STATUS_SHORTAGE, "no candidate could be tried: %s", skipped->reason);
    else if (explain_workspace(entry, constraints, error))
        return;
    else if (failed)
        error_set(error, STATUS_UNSUPPORTED, "%s%s is %s: %s",
                  entry->n_candidates > 1 ? "every candidate failed; " : "", failed->algo,
                  outcome_name(failed->outcome), failed->reason);
    else
        explain_exclusions(constraints, error);
}
