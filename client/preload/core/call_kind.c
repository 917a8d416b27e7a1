#include "client/preload/core/call_kind.h"

#include <string.h>

#include "proto/result/short_list.h"

static const struct timed_kernel unknown = {"", 0};

static struct timed_kernel kernel_of(const struct library_choice *choice)
{
    return (struct timed_kernel){choice->algo, choice->time_us};
}

/* Returns the library's choice among the kernels that have none of these notes. */
static struct timed_kernel library_kernel(const struct decision *decision, uint32_t excluded_notes)
{
    for (size_t i = 0; i < decision->library_choice_count; i++)
        if (!(decision->library_choices[i].notes & excluded_notes))
            return kernel_of(&decision->library_choices[i]);
    return unknown;
}

/* Returns the kernel of a candidate from the library's own list, if the daemon has named it. */
static struct timed_kernel suggested_kernel(const struct decision *decision,
                                            const struct listed_candidate *candidate)
{
    for (size_t i = 0; i < decision->library_choice_count; i++) {
        const struct library_choice *choice = &decision->library_choices[i];
        if (choice->library_rank == candidate->library_rank &&
            choice->algo_id == candidate->choice.algo_id)
            return kernel_of(choice);
    }
    return unknown;
}

/* The preload does not see a program's filter, such as one against TF32. A program that passes over
 * faster candidates is taken to refuse their notes, as it would in the library's list. */
static uint32_t refused_notes(const struct decision *decision,
                              const struct listed_candidate *candidate)
{
    uint32_t notes = 0;

    for (const struct listed_candidate *faster = decision->candidates.items; faster < candidate;
         faster++)
        notes |= faster->choice.notes;
    return notes & ~candidate->choice.notes & SHORT_LIST_NOTES;
}

/* A placeholder has the time of the candidate that it stands for, and was never timed itself. */
static void describe_offered(const struct decision *decision,
                             const struct listed_candidate *candidate, struct call_kind *kind)
{
    struct timed_kernel library = library_kernel(decision, refused_notes(decision, candidate));
    struct timed_kernel called = {candidate->algo,
                                  candidate->is_placeholder ? 0 : candidate->time_us};
    bool is_in_library_order = decision->cache == CACHE_PROVISIONAL ||
                               (decision->cache == CACHE_TUNED && candidate->time_us == 0);

    kind->kernels[KERNEL_LIBRARY] = library;
    kind->kernels[KERNEL_CALLED] = called;
    kind->is_offered = candidate->is_placeholder ||
                       (!is_in_library_order && (called.time_us != library.time_us ||
                                                 strcmp(called.algo, library.algo) != 0));
}

/* A launch that follows no query names no algo, and the library then chooses one itself. */
static struct timed_kernel unchanged_kernel(const struct lookup *lookup,
                                            const struct decision *decision,
                                            const struct listed_candidate *candidate)
{
    if (lookup->is_launch && !lookup->is_repeat)
        return library_kernel(decision, 0);
    if (!candidate)
        return unknown;
    return lookup->is_own_algo ? (struct timed_kernel){candidate->algo, candidate->time_us}
                               : suggested_kernel(decision, candidate);
}

struct call_kind call_kind_of(const struct lookup *lookup, const struct decision *decision,
                              const struct listed_candidate *candidate)
{
    const struct listed_replacement *replacement = candidate ? candidate->replacement : NULL;
    struct call_kind kind = {.problem = lookup->key.canonical, .cache = decision->cache};
    bool follows_offer = !lookup->is_launch || (lookup->is_repeat && !lookup->is_own_algo);

    if (candidate && candidate->library_rank == 0 && follows_offer)
        describe_offered(decision, candidate, &kind);
    else
        kind.kernels[KERNEL_LIBRARY] = kind.kernels[KERNEL_CALLED] =
            unchanged_kernel(lookup, decision, candidate);
    kind.kernels[KERNEL_REPLACEMENT] =
        replacement ? (struct timed_kernel){replacement->algo, replacement->time_us} : unknown;
    return kind;
}
