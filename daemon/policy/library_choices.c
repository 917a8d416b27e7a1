#include "daemon/policy/library_choices.h"

#include <stdlib.h>

#include "proto/base/memory.h"

/* Says whether every class that allows the candidate has an earlier choice already. */
static bool is_covered(const struct library_choices *choices, const Pretune__Candidate *candidate)
{
    for (size_t i = 0; i < choices->count; i++)
        if (!(choices->items[i].notes & ~candidate->notes & SHORT_LIST_NOTES))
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
    Pretune__Candidate **suggestions = NEW_ARRAY(Pretune__Candidate *, entry->n_candidates);
    size_t count = 0;

    for (size_t i = 0; i < entry->n_candidates; i++) {
        Pretune__Candidate *c = entry->candidates[i];
        if (c->library_rank > 0 && c->time_us > 0 && constraints_allow_candidate(constraints, c))
            suggestions[count++] = c;
    }
    qsort((void *)suggestions, count, sizeof(Pretune__Candidate *),
          searches ? compare_times : compare_ranks);
    for (size_t i = 0; i < count; i++)
        if (!is_covered(choices, suggestions[i]))
            add(choices, suggestions[i]);
    free((void *)suggestions);
}
