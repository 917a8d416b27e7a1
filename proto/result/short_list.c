#include "proto/result/short_list.h"

bool short_list_ends_with(uint32_t notes, uint64_t workspace_bytes)
{
    return !(notes & (SHORT_LIST_NOTES | NOTE_DOWN_CONVERT)) &&
           workspace_bytes <= SMALL_WORKSPACE_BYTES;
}

/* Inserts the item in the order of the entry's candidates, unless the list has it. */
static void add(struct short_list *list, struct short_item item)
{
    size_t at = 0;

    while (at < list->count && list->items[at].place < item.place)
        at++;
    if (at < list->count && list->items[at].place == item.place) {
        list->items[at].has_use_for_plan |= item.has_use_for_plan;
        return;
    }
    for (size_t i = list->count++; i > at; i--)
        list->items[i] = list->items[i - 1];
    list->items[at] = item;
}

static void add_class(struct short_list *list, const Pretune__Entry *entry,
                      const Pretune__Constraints *constraints, uint32_t excluded)
{
    const Pretune__Candidate *smallest = NULL;
    size_t smallest_index = 0;

    for (size_t index = 0; index < entry->n_candidates; index++) {
        const Pretune__Candidate *candidate = entry->candidates[index];
        if (candidate->outcome != OUTCOME_RANKED || (candidate->notes & excluded) ||
            !constraints_allow_candidate(constraints, candidate))
            continue;
        if (!smallest)
            add(list, (struct short_item){index, true});
        if (!smallest || candidate->workspace_bytes < smallest->workspace_bytes) {
            smallest = candidate;
            smallest_index = index;
        }
    }
    if (smallest)
        add(list, (struct short_item){smallest_index, smallest->notes & NOTE_RUNTIME_COMPILED});
}

struct short_list short_list_of(const Pretune__Entry *entry,
                                const Pretune__Constraints *constraints)
{
    struct short_list list = {0};

    for (uint32_t excluded = 0; excluded <= SHORT_LIST_NOTES; excluded++)
        if (!(excluded & ~SHORT_LIST_NOTES))
            add_class(&list, entry, constraints, excluded);
    return list;
}

struct short_list short_list_for_plans(const Pretune__Entry *entry,
                                       const Pretune__Constraints *constraints)
{
    Pretune__Constraints of_libraries = *constraints;

    of_libraries.libraries = (constraints->libraries ? constraints->libraries : UINT32_MAX) &
                             (PRETUNE__LIBRARY__CUDNN | PRETUNE__LIBRARY__CUBLASLT);
    return of_libraries.libraries ? short_list_of(entry, &of_libraries) : (struct short_list){0};
}

static bool has_class(const struct short_list *list, const Pretune__Entry *entry, uint32_t excluded)
{
    for (size_t i = 0; i < list->count; i++)
        if (!(entry->candidates[list->items[i].place]->notes & excluded))
            return true;
    return false;
}

/* Returns a sort key that puts candidates that need no compiling first, and then follows the
 * library's order. */
static uint64_t untried_order(const Pretune__Candidate *candidate)
{
    return (uint64_t)(candidate->notes & NOTE_RUNTIME_COMPILED) << 32 | candidate->library_rank;
}

static void add_untried(struct short_list *list, const Pretune__Entry *entry,
                        const Pretune__Constraints *constraints, uint32_t excluded)
{
    uint64_t best_order = UINT64_MAX;
    size_t best = 0;

    for (size_t index = 0; index < entry->n_candidates; index++) {
        const Pretune__Candidate *candidate = entry->candidates[index];
        if ((candidate->outcome == OUTCOME_DEFERRED || candidate->outcome == OUTCOME_NO_MEMORY) &&
            candidate->library_rank > 0 && !(candidate->notes & excluded) &&
            constraints_allow_candidate(constraints, candidate) &&
            untried_order(candidate) < best_order) {
            best_order = untried_order(candidate);
            best = index;
        }
    }
    if (best_order != UINT64_MAX)
        add(list, (struct short_item){best, false});
}

void short_list_add_untried(struct short_list *list, const Pretune__Entry *entry,
                            const Pretune__Constraints *constraints)
{
    for (uint32_t excluded = 0; list->count > 0 && excluded <= SHORT_LIST_NOTES; excluded++)
        if (!(excluded & ~SHORT_LIST_NOTES) && !has_class(list, entry, excluded))
            add_untried(list, entry, constraints, excluded);
}
