#include "daemon/policy/library_choices.h"

#include <stdlib.h>

static const Pretune__Candidate *fastest_suggestion(const Pretune__Entry *entry,
                                                    const Pretune__Constraints *constraints)
{
    const Pretune__Candidate *fastest = NULL;

    for (size_t i = 0; i < entry->n_candidates; i++) {
        const Pretune__Candidate *c = entry->candidates[i];
        if (c->library_rank > 0 && c->time_us > 0 && constraints_allow_candidate(constraints, c) &&
            (!fastest || c->time_us < fastest->time_us))
            fastest = c;
    }
    return fastest;
}

static bool is_listed(const struct library_choices *choices, const Pretune__Candidate *found)
{
    for (size_t i = 0; i < choices->count; i++)
        if (choices->items[i].notes == found->notes)
            return true;
    return false;
}

static int compare_ranks(const void *a, const void *b)
{
    return COMPARE((*(Pretune__Candidate *const *)a)->library_rank,
                   (*(Pretune__Candidate *const *)b)->library_rank);
}

static int compare_times(const void *a, const void *b)
{
    return COMPARE((*(Pretune__Candidate *const *)a)->time_us,
                   (*(Pretune__Candidate *const *)b)->time_us);
}

static void add(struct library_choices *choices, const Pretune__Candidate *found)
{
    Pretune__Candidate *item = &choices->items[choices->count];

    pretune__candidate__init(item);
    item->algo = found->algo;
    item->algo_id = found->algo_id;
    item->notes = found->notes;
    item->time_us = found->time_us;
    item->library_rank = found->library_rank;
    choices->list[choices->count++] = item;
}

void library_choices_find(const Pretune__Entry *entry, const Pretune__Constraints *constraints,
                          bool searches, struct library_choices *choices)
{
    for (uint32_t excluded = 0; excluded <= SHORT_LIST_NOTES; excluded++) {
        if (excluded & ~SHORT_LIST_NOTES)
            continue;
        Pretune__Constraints of_class = *constraints;
        of_class.excluded_notes |= excluded;
        const Pretune__Candidate *found =
            searches ? fastest_suggestion(entry, &of_class) : entry_heuristic(entry, &of_class);
        if (found && !is_listed(choices, found))
            add(choices, found);
    }
    qsort((void *)choices->list, choices->count, sizeof(Pretune__Candidate *),
          searches ? compare_times : compare_ranks);
}
