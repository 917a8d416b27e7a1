#include "daemon/policy/stored_plans.h"

#include "proto/base/limits.h"
#include "proto/base/memory.h"
#include "proto/problem/key.h"
#include "proto/wire/message.h"

const Pretune__Plan *stored_plans_find(const Pretune__Entry *entry, size_t place, const char *graph)
{
    for (size_t i = 0; i < entry->n_plans; i++)
        if (entry->plans[i]->candidate == place && strcmp(entry->plans[i]->graph, graph) == 0)
            return entry->plans[i];
    return NULL;
}

/* In a measured entry, a program's plan serves only until a worker has built and checked one. */
static bool has_plan(const Pretune__Entry *entry, size_t place, const char *graph)
{
    const Pretune__Plan *plan = stored_plans_find(entry, place, graph);

    return plan && !(plan->from_program && entry->measured);
}

bool stored_plans_is_compiled(const Pretune__Entry *entry, size_t place, const char *graph)
{
    const Pretune__Plan *plan = stored_plans_find(entry, place, graph);

    return plan && plan->data.len > 0 && (entry->candidates[place]->notes & NOTE_RUNTIME_COMPILED);
}

struct short_list stored_plans_missing(const Pretune__Entry *entry,
                                       const Pretune__Constraints *constraints, const char *graph)
{
    struct short_list list = short_list_for_plans(entry, constraints);
    size_t remaining = 0;

    for (size_t i = 0; i < list.count; i++)
        if (list.items[i].has_use_for_plan && !has_plan(entry, list.items[i].place, graph))
            list.items[remaining++] = list.items[i];
    list.count = remaining;
    return list;
}

/* Looks only at the plans whose index is less than `before`. */
static bool has_graph(const Pretune__Entry *entry, size_t before, const char *graph)
{
    for (size_t i = 0; i < before; i++)
        if (strcmp(entry->plans[i]->graph, graph) == 0)
            return true;
    return false;
}

bool stored_plans_have_graph(const Pretune__Entry *entry, const char *graph)
{
    return has_graph(entry, entry->n_plans, graph);
}

static bool has_room_for(const Pretune__Entry *entry, const char *graph)
{
    size_t graphs = 0;

    if (!*graph || stored_plans_have_graph(entry, graph))
        return true;
    for (size_t i = 0; i < entry->n_plans; i++)
        graphs += *entry->plans[i]->graph && !has_graph(entry, i, entry->plans[i]->graph);
    return graphs < MAX_GRAPHS_PER_ENTRY;
}

/* Returns the index in `to` of the plan's candidate, or UINT32_MAX if `to` has never ranked it. */
static uint32_t place_in(const Pretune__Entry *to, const Pretune__Entry *from,
                         const Pretune__Plan *plan)
{
    for (uint32_t place = 0; plan->candidate < from->n_candidates && place < to->n_candidates;
         place++) {
        const Pretune__Candidate *candidate = to->candidates[place];
        if ((candidate->outcome == OUTCOME_RANKED || candidate->standing) &&
            candidate_same(candidate, from->candidates[plan->candidate]))
            return place;
    }
    return UINT32_MAX;
}

static void add_copy(Pretune__Entry *to, const Pretune__Plan *plan, uint32_t place)
{
    Pretune__Plan *copy = must(message_copy(&plan->base));

    copy->candidate = place;
    APPEND(to->plans, to->n_plans) = copy;
}

void stored_plans_adopt(Pretune__Entry *to, const Pretune__Entry *from)
{
    for (size_t i = 0; i < from->n_plans; i++) {
        const Pretune__Plan *plan = from->plans[i];
        uint32_t place = place_in(to, from, plan);
        if (place < to->n_candidates && !stored_plans_find(to, place, plan->graph) &&
            has_room_for(to, plan->graph))
            add_copy(to, plan, place);
    }
}

void stored_plans_unite(Pretune__Entry *to, const Pretune__Entry *from)
{
    for (size_t i = 0; i < from->n_plans; i++) {
        uint32_t place = place_in(to, from, from->plans[i]);
        if (place < to->n_candidates)
            add_copy(to, from->plans[i], place);
    }
    stored_plans_arrange(to);
}

/* Of two plans for one candidate and graph, one with data comes first, and then a worker's. */
static int compare_plans(const void *left, const void *right)
{
    const Pretune__Plan *a = *(Pretune__Plan *const *)left;
    const Pretune__Plan *b = *(Pretune__Plan *const *)right;
    int order = strcmp(a->graph, b->graph);

    if (!order)
        order = (a->candidate > b->candidate) - (a->candidate < b->candidate);
    if (!order)
        order = (a->data.len == 0) - (b->data.len == 0);
    if (!order)
        order = a->from_program - b->from_program;
    return order ? order : (a->checksum > b->checksum) - (a->checksum < b->checksum);
}

void stored_plans_arrange(Pretune__Entry *entry)
{
    size_t count = entry->n_plans;

    if (count > 1)
        qsort(entry->plans, count, sizeof(Pretune__Plan *), compare_plans);
    entry->n_plans = 0;
    for (size_t i = 0; i < count; i++) {
        Pretune__Plan *plan = entry->plans[i];
        if (plan_is_intact(plan) && !stored_plans_find(entry, plan->candidate, plan->graph) &&
            has_room_for(entry, plan->graph))
            entry->plans[entry->n_plans++] = plan;
        else
            message_free(plan);
    }
}

uint64_t stored_plans_fingerprint(const Pretune__Entry *entry)
{
    uint64_t sum = 0;

    for (size_t i = 0; i < entry->n_plans; i++)
        sum += entry->plans[i]->checksum ^ key_hash(entry->plans[i]->graph);
    return sum;
}

bool stored_plans_are_left_out(const Pretune__Entry *entry, const Pretune__Constraints *constraints)
{
    if (!entry || entry->n_plans > 0)
        return false;
    struct short_list list = short_list_for_plans(entry, constraints);
    for (size_t i = 0; i < list.count; i++)
        if (entry->candidates[list.items[i].place]->notes & NOTE_RUNTIME_COMPILED)
            return true;
    return false;
}
