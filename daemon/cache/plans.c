#include "daemon/cache/plans.h"

#include "proto/frame.h"
#include "proto/limits.h"
#include "proto/memory.h"

const Pretune__Plan *plans_find(const Pretune__Entry *entry, size_t place, const char *graph)
{
    for (size_t i = 0; i < entry->n_plans; i++)
        if (entry->plans[i]->candidate == place && strcmp(entry->plans[i]->graph, graph) == 0)
            return entry->plans[i];
    return NULL;
}

struct short_list plans_missing(const Pretune__Entry *entry,
                                const Pretune__Constraints *constraints, const char *graph)
{
    struct short_list list = short_list_of(entry, constraints);
    size_t kept = 0;

    for (size_t i = 0; i < list.count; i++)
        if (list.items[i].has_use_for_plan && !plans_find(entry, list.items[i].place, graph))
            list.items[kept++] = list.items[i];
    list.count = kept;
    return list;
}

static bool has_graph(const Pretune__Entry *entry, size_t before, const char *graph)
{
    for (size_t i = 0; i < before; i++)
        if (strcmp(entry->plans[i]->graph, graph) == 0)
            return true;
    return false;
}

static bool has_room_for(const Pretune__Entry *entry, const char *graph)
{
    size_t graphs = 0;

    if (!*graph || has_graph(entry, entry->n_plans, graph))
        return true;
    for (size_t i = 0; i < entry->n_plans; i++)
        graphs += *entry->plans[i]->graph && !has_graph(entry, i, entry->plans[i]->graph);
    return graphs < MAX_GRAPHS_PER_ENTRY;
}

static void adopt(Pretune__Entry *to, const Pretune__Plan *plan, const Pretune__Candidate *owner)
{
    for (size_t place = 0; place < to->n_candidates; place++) {
        if ((to->candidates[place]->outcome != OUTCOME_RANKED &&
             !to->candidates[place]->standing) ||
            !candidate_same(to->candidates[place], owner) || plans_find(to, place, plan->graph) ||
            !has_room_for(to, plan->graph))
            continue;
        Pretune__Plan *copy = must(message_copy(&plan->base));
        copy->candidate = (uint32_t)place;
        APPEND(to->plans, to->n_plans) = copy;
    }
}

void plans_adopt(Pretune__Entry *to, const Pretune__Entry *from)
{
    for (size_t i = 0; i < from->n_plans; i++)
        if (from->plans[i]->candidate < from->n_candidates)
            adopt(to, from->plans[i], from->candidates[from->plans[i]->candidate]);
}
