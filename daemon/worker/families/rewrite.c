/* This lister has a problem's rewrites, each with the best candidates of its inner problem. The
 * daemon has had those problems tuned, and sends their entries with the job. */
#include "proto/rewrites/rewrite.h"

#include <limits.h>
#include <string.h>

#include "daemon/worker/trials/trial.h"

/* A candidate that has none of these notes beyond another's may be served wherever that one is. */
#define LIMITING_NOTES                                                                      \
    (NOTE_NONDETERMINISTIC | NOTE_TF32 | NOTE_REDUCED_PRECISION | NOTE_SPLIT_K | NOTE_FFT | \
     NOTE_WINOGRAD | NOTE_RUNTIME_COMPILED)

static const Pretune__Entry *find_inner(const struct listing *listing, const char *problem)
{
    for (size_t i = 0; i < listing->inner_count; i++)
        if (strcmp(listing->inner_entries[i]->problem, problem) == 0)
            return listing->inner_entries[i];
    return NULL;
}

static bool is_usable(const Pretune__Candidate *inner, int kind)
{
    return inner->outcome == OUTCOME_RANKED && !(inner->notes & NOTE_DOWN_CONVERT) &&
           rewrite_inner_family(kind, inner->family) >= 0;
}

/* Says whether a usable candidate before the one at `place` serves all who could take that one. */
static bool is_covered(const Pretune__Entry *inner, size_t place, int kind)
{
    const Pretune__Candidate *candidate = inner->candidates[place];

    for (size_t i = 0; i < place; i++) {
        const Pretune__Candidate *other = inner->candidates[i];
        if (is_usable(other, kind) && !(other->notes & ~candidate->notes & LIMITING_NOTES))
            return true;
    }
    return false;
}

static void add_candidate(struct listing *listing, int kind, const struct rewrite *rewrite,
                          const Pretune__Candidate *inner)
{
    struct choice choice;

    if (!choice_from_message(inner, &choice) ||
        !choice_set_knob(&choice, INNER_FAMILY_KNOB, rewrite_inner_family(kind, inner->family)) ||
        !choice_set_knob(&choice, INNER_ALGO_KNOB, inner->algo_id))
        return;
    choice.algo_id = kind;
    choice.workspace_bytes += rewrite->staged_bytes;
    listing_add(listing, &choice);
}

static bool list(struct listing *listing, struct error *error)
{
    size_t before = listing->trials->count;
    struct rewrite rewrite;

    for (int kind = 0; kind < REWRITE_KIND_COUNT; kind++) {
        const Pretune__Entry *inner = rewrite_of(listing->graph, kind, &rewrite)
                                          ? find_inner(listing, rewrite.inner.text)
                                          : NULL;
        for (size_t i = 0; inner && i < inner->n_candidates; i++)
            if (is_usable(inner->candidates[i], kind) && !is_covered(inner, i, kind))
                add_candidate(listing, kind, &rewrite, inner->candidates[i]);
    }
    return listing->trials->count > before ||
           fail(error, STATUS_UNSUPPORTED, "no inner problem has a candidate");
}

static void name(const struct graph *graph, const struct choice *choice, struct text *text)
{
    (void)graph;
    text_add(text, "%s", rewrite_name(choice->algo_id));
}

const struct lister rewrite_lister = {
    .backend = &rewrite_backend,
    .needs_gpu = true,
    .quick_count = INT_MAX,
    .list = list,
    .name = name,
};
