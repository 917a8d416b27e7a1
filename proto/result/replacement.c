#include "proto/result/replacement.h"

#include <math.h>

#include "proto/result/short_list.h"

/* A smaller gain than this is within what two measurements of one kernel differ by. */
#define LEAST_GAIN 0.015
#define LEAST_NOISY_GAIN 0.25

/* A program may have turned down cuDNN's candidates for any of these. */
#define NUMERICAL_NOTES (SHORT_LIST_NOTES | NOTE_DOWN_CONVERT | NOTE_FFT | NOTE_WINOGRAD)

#define SCRATCH_HOST_US 3 /* to take the preload's own memory, and give it back */
#define HOST_NOISE_US 1

/* An eager framework spends about this long on the host for each layer. Where the GPU needs less
 * than the host does, a faster kernel gains nothing and more time on the host is a loss. */
#define FRAMEWORK_HOST_US 40

static bool is_clearly_faster(const Pretune__Entry *entry, const Pretune__Candidate *candidate,
                              const Pretune__Candidate *original,
                              const Pretune__Constraints *of_call)
{
    bool needs_scratch =
        of_call->has_workspace_limit && candidate->workspace_bytes > of_call->workspace_limit_bytes;
    double host_us = candidate->host_us + (needs_scratch ? SCRATCH_HOST_US : 0);
    double added_us = fmax(host_us - original->host_us, 0);
    double noise =
        fmax(entry->noisy ? LEAST_NOISY_GAIN : LEAST_GAIN, candidate->spread + original->spread);

    return candidate->time_us + added_us < original->time_us * (1 - noise) &&
           (added_us <= HOST_NOISE_US || original->time_us > host_us + FRAMEWORK_HOST_US);
}

static bool may_replace(const Pretune__Entry *entry, size_t place,
                        const Pretune__Candidate *original, const struct replacement_terms *terms)
{
    const Pretune__Candidate *candidate = entry->candidates[place];

    if (candidate->outcome != OUTCOME_RANKED ||
        (candidate->notes & ~original->notes & NUMERICAL_NOTES) ||
        !constraints_allow_candidate(terms->allowed, candidate))
        return false;
    if (candidate->library == original->library &&
        constraints_allow_candidate(terms->of_call, candidate))
        return false;
    bool compiles = (candidate->notes & NOTE_RUNTIME_COMPILED) && terms->has_plan &&
                    !terms->has_plan(entry, place);
    return candidate->pinned ||
           (!compiles && is_clearly_faster(entry, candidate, original, terms->of_call));
}

size_t replacement_find(const Pretune__Entry *entry, const Pretune__Candidate *original,
                        const struct replacement_terms *terms)
{
    if (original->pinned || original->outcome != OUTCOME_RANKED || original->time_us <= 0)
        return 0;
    for (size_t i = 0; i < entry->n_candidates; i++)
        if (may_replace(entry, i, original, terms))
            return i + 1;
    return 0;
}
