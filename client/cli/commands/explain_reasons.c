#include "client/cli/commands/explain_reasons.h"

#include <string.h>

#include "proto/base/text.h"
#include "proto/result/candidate.h"

const Pretune__Candidate *verdict_served(const Pretune__Explanation *explanation)
{
    const Pretune__Entry *entry = explanation->entry;

    return entry && explanation->served > 0 && explanation->served <= entry->n_candidates
               ? entry->candidates[explanation->served - 1]
               : NULL;
}

const Pretune__Candidate *verdict_heuristic(const Pretune__Explanation *explanation)
{
    return entry_heuristic(explanation->entry, explanation->constraints);
}

static void write_not_allowed(const Pretune__Constraints *constraints, const Pretune__Candidate *c,
                              struct text *why)
{
    uint32_t excluded =
        constraints->excluded_notes | (constraints->allow_down_convert ? 0 : NOTE_DOWN_CONVERT);

    if (c->notes & excluded)
        text_add(why, "the request excludes %s", note_name(c->notes & excluded));
    else if (c->workspace_bytes > constraints->workspace_limit_bytes)
        text_add(why, "over the workspace limit of %s",
                 text_size(constraints->workspace_limit_bytes).text);
    else
        text_add(why, "the request excludes its library");
}

static void write_loss(const Pretune__Candidate *c, const Pretune__Candidate *served,
                       struct text *why)
{
    double ratio = served->time_us > 0 ? c->time_us / served->time_us : 0;

    if (ratio >= 2)
        text_add(why, "%.1f times as slow", ratio);
    else if (ratio > 1)
        text_add(why, "%.1f%% slower", 100 * (ratio - 1));
    else if (served->pinned)
        text_add(why, "passed over for the pin");
    else if (ratio == 0)
        text_add(why, "later in the library's order");
    else if (served->library_rank == 1)
        text_add(why, "a tie, which the library's first choice wins");
    else
        text_add(why, "a tie, which the smaller workspace wins");
}

struct long_text verdict_of(const Pretune__Explanation *explanation,
                            const Pretune__Candidate *candidate)
{
    const Pretune__Candidate *served = verdict_served(explanation);
    struct long_text result;
    struct text why = text_on(result.text, sizeof result.text);

    if (candidate->outcome == OUTCOME_DEFERRED)
        text_add(&why, "not tried until a request needs it");
    else if (candidate->outcome == OUTCOME_NO_MEMORY)
        text_add(&why, "not tried: %s", candidate->reason);
    else if (candidate->outcome != OUTCOME_RANKED)
        text_add(&why, "%s: %s", outcome_name(candidate->outcome), candidate->reason);
    else if (candidate == served)
        text_add(&why, "served");
    else if (!served || !constraints_allow_candidate(explanation->constraints, candidate))
        write_not_allowed(explanation->constraints, candidate, &why);
    else
        write_loss(candidate, served, &why);
    if (candidate->pinned)
        text_add(&why, "; pinned");
    return result;
}

static struct difference *add_difference(struct differences *differences, const char *name)
{
    struct difference *item =
        &differences->items[differences->count < MAX_DIFFERENCES ? differences->count++ : 0];

    snprintf(item->name, sizeof item->name, "%s", name);
    return item;
}

/* Only a worker knows the version of a build, and there may never have been one for ours. */
static void compare_builds(struct differences *differences, const char *name, const char *our_id,
                           const char *their_id, const char *their_version)
{
    if (strcmp(our_id, their_id) == 0)
        return;
    struct difference *item = add_difference(differences, name);
    snprintf(item->ours, sizeof item->ours, "build %.8s", our_id);
    snprintf(item->theirs, sizeof item->theirs, "build %.8s (%s)", their_id, their_version);
}

static void write_gpu(const Pretune__Environment *e, char *text, size_t size)
{
    snprintf(text, size, "%s%s with %u SMs", e->profile ? "a profile of " : "", e->gpu,
             e->sm_count);
}

void verdict_compare_nearest(const Pretune__Explanation *explanation,
                             struct differences *differences)
{
    const Pretune__Environment *ours = explanation->environment;
    const Pretune__Environment *theirs = explanation->nearest->environment;

    similar_compare(explanation->problem, explanation->nearest->problem, differences);
    if (strcmp(ours->gpu, theirs->gpu) != 0 || ours->sm_count != theirs->sm_count ||
        ours->profile != theirs->profile) {
        struct difference *item = add_difference(differences, "gpu");
        write_gpu(ours, item->ours, sizeof item->ours);
        write_gpu(theirs, item->theirs, sizeof item->theirs);
    }
    compare_builds(differences, "cudnn", ours->cudnn_id, theirs->cudnn_id, theirs->cudnn_version);
    compare_builds(differences, "cublaslt", ours->cublaslt_id, theirs->cublaslt_id,
                   theirs->cublaslt_version);
}
