#include "daemon/serve/requests/answer.h"

#include "daemon/policy/hit_check.h"
#include "daemon/policy/library_choices.h"
#include "daemon/policy/stored_plans.h"
#include "proto/base/limits.h"
#include "proto/base/memory.h"
#include "proto/base/text.h"
#include "proto/problem/topology.h"
#include "proto/result/replacement.h"

static void send_to(const struct addressee *to, Pretune__Response *response)
{
    response->position = to->position;
    response->n_excluded = to->excluded.count;
    response->excluded = to->excluded.items;
    if (to->other_libraries)
        response->other_libraries = to->other_libraries;
    exchange_respond(to->exchange, response);
}

void answer_refusal(const struct addressee *to, const struct error *error)
{
    Pretune__Response response = PRETUNE__RESPONSE__INIT;

    response.status = error->status;
    response.message = (char *)error->message;
    send_to(to, &response);
}

/* The replacements of an answer. They point into the entry. */
struct replacements {
    size_t count;
    Pretune__Replacement items[MAX_SHORT_LIST];
    Pretune__Replacement *list[MAX_SHORT_LIST];
};

/* `replacements` and `choices` may be NULL. */
static void send_entry(const struct addressee *to, Pretune__Entry *entry,
                       struct replacements *replacements, struct library_choices *choices,
                       bool cached)
{
    Pretune__Response response = PRETUNE__RESPONSE__INIT;
    Pretune__Answer answer = PRETUNE__ANSWER__INIT;

    answer.entry = entry;
    answer.n_replacements = replacements ? replacements->count : 0;
    answer.replacements = replacements ? replacements->list : NULL;
    answer.n_library_choices = choices ? choices->count : 0;
    answer.library_choices = choices ? choices->list : NULL;
    answer.cached = cached;
    answer.provisional = to->provisional;
    response.body_case = PRETUNE__RESPONSE__BODY_ANSWER;
    response.answer = &answer;
    send_to(to, &response);
}

/* The part of an entry that is sent. It points into the entry, and owns only its array of
 * candidates. */
struct view {
    Pretune__Entry entry;
    Pretune__Plan plans[MAX_SHORT_LIST];
    Pretune__Plan *plan_list[MAX_SHORT_LIST];
};

/* An unmeasured entry of an earlier version can hold kernels that never ran at this size. */
static bool is_checked(const Pretune__Entry *entry, const Pretune__Plan *plan)
{
    return !plan->is_kernel_cache || entry->measured || topology_kernels_are_verified(plan->data);
}

/* Adds the entry's candidate at `place` to the view, with its plan for `graph` unless that is
 * NULL. */
static void show(struct view *view, const Pretune__Entry *entry, size_t place, const char *graph)
{
    const Pretune__Plan *stored = graph ? stored_plans_find(entry, place, graph) : NULL;

    if (stored && stored->data.len > 0 && is_checked(entry, stored)) {
        Pretune__Plan *plan = &view->plans[view->entry.n_plans];
        *plan = *stored;
        plan->candidate = (uint32_t)view->entry.n_candidates;
        view->plan_list[view->entry.n_plans++] = plan;
    }
    APPEND(view->entry.candidates, view->entry.n_candidates) = entry->candidates[place];
}

/* Adds the candidates that have a compiled plan. An answer needs a candidate, so the best allowed
 * one is added whether or not it has a plan. */
static void show_compiled(struct view *view, const Pretune__Entry *entry,
                          const Pretune__Constraints *constraints, const char *graph)
{
    size_t first = hit_check_served_place(entry, constraints);

    for (size_t i = 0;
         first && i < entry->n_candidates && view->entry.n_candidates < MAX_SHORT_LIST; i++) {
        bool is_compiled = graph && stored_plans_is_compiled(entry, i, graph);
        if (is_compiled || i == first - 1)
            show(view, entry, i, is_compiled ? graph : NULL);
    }
}

static void show_allowed(struct view *view, const Pretune__Query *query,
                         const Pretune__Entry *entry, const Pretune__Constraints *constraints,
                         const char *graph)
{
    size_t most = query->max_candidates ? query->max_candidates : 1;

    if (query->program && query->program->takes_library_choice) {
        show_compiled(view, entry, constraints, graph);
        return;
    }
    if (query->short_list) {
        struct short_list list = short_list_of(entry, constraints);
        if (query->program)
            short_list_add_untried(&list, entry, constraints);
        for (size_t i = 0; i < list.count; i++)
            show(view, entry, list.items[i].place, graph);
        return;
    }
    for (size_t i = 0; i < entry->n_candidates && view->entry.n_candidates < most; i++)
        if (entry->candidates[i]->outcome == OUTCOME_RANKED &&
            constraints_allow_candidate(constraints, entry->candidates[i]))
            show(view, entry, i, view->entry.n_candidates == 0 ? graph : NULL);
}

static bool has_canonical_plan(const Pretune__Entry *entry, size_t place)
{
    return stored_plans_is_compiled(entry, place, "") &&
           !stored_plans_find(entry, place, "")->is_kernel_cache;
}

static void find_replacements(const Pretune__Entry *entry, const Pretune__Entry *shown,
                              const struct replacement_terms *terms, struct replacements *found)
{
    for (size_t i = 0; i < shown->n_candidates && found->count < MAX_SHORT_LIST; i++) {
        size_t place = replacement_find(entry, shown->candidates[i], terms);
        if (place-- == 0)
            continue;
        Pretune__Replacement *item = &found->items[found->count];
        pretune__replacement__init(item);
        item->replaces = (uint32_t)i;
        item->candidate = entry->candidates[place];
        if (has_canonical_plan(entry, place))
            item->plan = (Pretune__Plan *)stored_plans_find(entry, place, "");
        found->list[found->count++] = item;
    }
}

/* Returns the constraints on the answer's own candidates. */
static Pretune__Constraints shown_constraints(const Pretune__Query *query,
                                              const Pretune__Constraints *allowed)
{
    const Pretune__Constraints *of_call = query->program ? query->program->of_call : NULL;
    Pretune__Constraints shown = of_call ? *of_call : *allowed;

    if (!shown.has_workspace_limit) {
        shown.has_workspace_limit = allowed->has_workspace_limit;
        shown.workspace_limit_bytes = allowed->workspace_limit_bytes;
    }
    return shown;
}

static bool check_unread_bytes(const struct connection *connection, struct error *error)
{
    return !connection || channel_count_unsent(&connection->channel) <= MAX_UNREAD_BYTES ||
           fail(error, STATUS_SHORTAGE,
                "the connection has its limit of %s of unread responses; ask for fewer at once",
                text_size(MAX_UNREAD_BYTES).text);
}

bool answer_from_entry(const struct addressee *to, const Pretune__Entry *entry,
                       const Pretune__Constraints *constraints, const char *graph, bool cached)
{
    const Pretune__Query *query = to->query;
    const Pretune__ProgramUse *program = query->program;
    Pretune__Constraints shown = shown_constraints(query, constraints);
    struct replacements replacements = {0};
    struct library_choices choices = {0};
    struct view view;
    struct error error;

    if (!check_unread_bytes(to->exchange->connection, &error)) {
        answer_refusal(to, &error);
        return false;
    }
    view.entry = *entry;
    view.entry.candidates = NULL;
    view.entry.plans = view.plan_list;
    view.entry.n_candidates = view.entry.n_plans = 0;
    show_allowed(&view, query, entry, &shown, query->want_plan ? graph : NULL);
    if (!view.entry.candidates) {
        hit_check_explain_refusal(entry, &shown, &error);
        answer_refusal(to, &error);
        return false;
    }
    if (program && program->of_call && !program->takes_library_choice)
        find_replacements(entry, &view.entry,
                          &(struct replacement_terms){&shown, constraints, has_canonical_plan},
                          &replacements);
    if (program && entry->measured)
        library_choices_find(entry, &shown, program->searches, &choices);
    send_entry(to, &view.entry, &replacements, &choices, cached);
    free(view.entry.candidates);
    return view.entry.n_plans > 0;
}

void answer_empty(const struct addressee *to, const struct problem_key *key)
{
    bool fills = !key->has_empty_output;
    Pretune__Environment anywhere = PRETUNE__ENVIRONMENT__INIT;
    Pretune__Candidate candidate = PRETUNE__CANDIDATE__INIT;
    Pretune__Candidate *candidates[] = {&candidate};
    Pretune__Entry entry = PRETUNE__ENTRY__INIT;

    candidate.family = EMPTY_FAMILY;
    candidate.algo_id = fills ? EMPTY_ZERO_FILL : EMPTY_NOTHING;
    candidate.algo = fills ? "zero_fill" : "none";
    candidate.library = PRETUNE__LIBRARY__BUILTIN;
    entry.type = (char *)key->type->name;
    entry.problem = key->canonical;
    entry.environment = &anywhere;
    entry.effort = EFFORT_HEURISTIC;
    entry.n_candidates = 1;
    entry.candidates = candidates;
    send_entry(to, &entry, NULL, NULL, false);
}
