#include "daemon/serve/answer.h"

#include "daemon/cache/coverage.h"
#include "proto/graph_json.h"
#include "proto/memory.h"

static void send_entry(const struct exchange *exchange, uint32_t position, Pretune__Entry *entry,
                       bool cached)
{
    Pretune__Response response = PRETUNE__RESPONSE__INIT;
    Pretune__Answer answer = PRETUNE__ANSWER__INIT;

    answer.entry = entry;
    answer.cached = cached;
    response.position = position;
    response.body_case = PRETUNE__RESPONSE__BODY_ANSWER;
    response.answer = &answer;
    exchange_respond(exchange, &response);
}

/* The candidate's plan for the very graph that a client builds from the problem's text. */
static const Pretune__Plan *find_plan(const Pretune__Entry *entry,
                                      const Pretune__Candidate *candidate)
{
    const Pretune__Plan *found = NULL;
    struct problem problem;
    struct error error;

    if (entry->n_plans == 0 || !problem_parse(entry->problem, &problem, &error))
        return NULL;
    char *graph = must(graph_to_json(&problem.graph));
    for (size_t i = 0; i < entry->n_plans; i++) {
        const Pretune__Plan *plan = entry->plans[i];
        if (plan->candidate < entry->n_candidates &&
            entry->candidates[plan->candidate] == candidate && strcmp(plan->graph, graph) == 0)
            found = plan;
    }
    free(graph);
    return found;
}

bool answer_from_entry(const struct exchange *exchange, uint32_t position,
                       const Pretune__Entry *entry, const Pretune__Constraints *constraints,
                       bool cached)
{
    const Pretune__Query *query = exchange->request->query;
    size_t most = query->max_candidates ? query->max_candidates : 1;
    Pretune__Entry view = *entry;
    Pretune__Plan plan = PRETUNE__PLAN__INIT;
    Pretune__Plan *plans[] = {&plan};
    struct error error;

    view.candidates = NULL;
    view.n_candidates = 0;
    for (size_t i = 0; i < entry->n_candidates && view.n_candidates < most; i++)
        if (entry->candidates[i]->outcome == OUTCOME_RANKED &&
            constraints_allow_candidate(constraints, entry->candidates[i]))
            APPEND(view.candidates, view.n_candidates) = entry->candidates[i];
    if (!view.candidates) {
        coverage_explain_refusal(entry, constraints, &error);
        exchange_refuse(exchange, position, &error);
        return false;
    }

    const Pretune__Plan *stored = query->want_plan ? find_plan(entry, view.candidates[0]) : NULL;
    if (stored)
        plan.data = stored->data;
    view.plans = plans;
    view.n_plans = stored != NULL;
    send_entry(exchange, position, &view, cached);
    free(view.candidates);
    return stored;
}

void answer_empty(const struct exchange *exchange, uint32_t position, const struct problem *problem,
                  const char *canonical)
{
    bool fills = tensor_elements(graph_output(&problem->graph)) > 0;
    Pretune__Environment anywhere = PRETUNE__ENVIRONMENT__INIT;
    Pretune__Candidate candidate = PRETUNE__CANDIDATE__INIT;
    Pretune__Candidate *candidates[] = {&candidate};
    Pretune__Entry entry = PRETUNE__ENTRY__INIT;

    candidate.family = EMPTY_FAMILY;
    candidate.algo_id = fills ? EMPTY_ZERO_FILL : EMPTY_NOTHING;
    candidate.algo = fills ? "zero_fill" : "none";
    candidate.library = PRETUNE__LIBRARY__BUILTIN;
    entry.type = (char *)problem->type->name;
    entry.problem = (char *)canonical;
    entry.environment = &anywhere;
    entry.effort = EFFORT_HEURISTIC;
    entry.n_candidates = 1;
    entry.candidates = candidates;
    send_entry(exchange, position, &entry, false);
}
