#include "daemon/serve/requests/action/inspect.h"

#include "daemon/db/tables/nearest_sql.h"
#include "daemon/policy/hit_check.h"
#include "proto/result/knobs.h"

static job_done on_engines;
static void find_nearest(struct db_task *task, struct db *db);
static void on_nearest_found(struct db_task *task, const struct error *error);

void inspect_engines(struct action *action)
{
    action_list_engines(action, on_engines);
}

static void on_engines(void *context, struct one_off_result result, const struct error *error)
{
    struct action *action = context;
    Pretune__Response response = PRETUNE__RESPONSE__INIT;
    Pretune__KnobInfo globals[GLOBAL_KNOB_COUNT];
    Pretune__KnobInfo *list[GLOBAL_KNOB_COUNT];

    if (error) {
        action_refuse(action, error);
        return;
    }
    for (enum global_knob which = 0; which < GLOBAL_KNOB_COUNT; which++) {
        globals[which] = knob_global(which);
        list[which] = &globals[which];
    }
    globals[GLOBAL_WORKSPACE_LIMIT].default_value =
        (int64_t)gpu_queue_default_workspace(&action->target.device);

    Pretune__Engines engines = *result.engines;
    engines.n_global_knobs = GLOBAL_KNOB_COUNT;
    engines.global_knobs = list;
    response.body_case = PRETUNE__RESPONSE__BODY_ENGINES;
    response.engines = &engines;
    action_respond(action, &response);
}

static void explain(struct action *action, const Pretune__Entry *entry)
{
    Pretune__Response response = PRETUNE__RESPONSE__INIT;
    Pretune__Explanation explanation = PRETUNE__EXPLANATION__INIT;
    Pretune__Entry shown;
    struct error miss = {0};

    if (entry) {
        shown = *entry;
        shown.n_plans = 0;
        explanation.entry = &shown;
        explanation.served =
            (uint32_t)hit_check_served_place(entry, &action->requirements.constraints);
    }
    hit_check_explain_miss(entry, &action->requirements, &miss);
    explanation.problem = action->key.canonical;
    explanation.environment = entry ? entry->environment : &action->target.environment;
    explanation.miss = miss.message;
    explanation.nearest = action->found;
    explanation.constraints = &action->requirements.constraints;
    response.body_case = PRETUNE__RESPONSE__BODY_EXPLANATION;
    response.explanation = &explanation;
    action_respond(action, &response);
}

void inspect_entry(struct action *action)
{
    action->task = (struct db_task){find_nearest, on_nearest_found, .durable = false};
    if (action->slot->entry)
        explain(action, action->slot->entry);
    else
        db_tasks_scan(&action->task);
}

static void find_nearest(struct db_task *task, struct db *db)
{
    struct action *action = (struct action *)task;

    action->found = nearest_sql_entry(db, &action->target.environment, action->key.canonical);
}

static void on_nearest_found(struct db_task *task, const struct error *error)
{
    if (error)
        action_refuse((struct action *)task, error);
    else
        explain((struct action *)task, NULL);
}
