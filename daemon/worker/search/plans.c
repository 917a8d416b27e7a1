#include "daemon/worker/search/plans.h"

#include "daemon/worker/search/build.h"
#include "daemon/worker/search/gpu_lock.h"
#include "daemon/worker/search/progress.h"
#include "daemon/worker/search/verify_trial.h"
#include "proto/base/memory.h"
#include "proto/result/short_list.h"
#include "proto/types/attention.h"
#include "proto/wire/message.h"

/* Clients run the op that the plan loads as, so that op is verified like any candidate. */
static bool check_plan(struct search *search, struct trial *trial, ProtobufCBinaryData data,
                       struct error *error)
{
    pretune_gpu *gpu = search->worker->gpu;
    const struct backend *backend = trial->lister->backend;
    pretune_op *loaded =
        trial->op->from_kernels
            ? op_prepare_cached(gpu, backend, search->building, &trial->choice, data, error)
            : op_prepare(gpu, backend, search->building, &trial->choice, &data, error);
    bool works =
        loaded &&
        ((data.len <= MAX_PLAN_BYTES && loaded->workspace_bytes == trial->op->workspace_bytes) ||
         fail(error, STATUS_UNSUPPORTED, "the plan is too large, or loads as another")) &&
        (!search->measuring || verify_trial_op(search, trial, loaded, error));

    pretune_op_destroy(loaded);
    return works;
}

/* cuDNN writes a plan whose kernel came from a kernel cache without the kernel's parameters, and
 * running what that loads as crashes. So the kernel cache is stored instead. */
static bool make_plan(struct search *search, struct trial *trial, Pretune__Plan *plan,
                      struct error *error)
{
    const struct backend *backend = trial->lister->backend;
    ProtobufCBinaryData data;

    if (!build_op(search, trial, error))
        return false;
    if (trial_is_compiled(trial))
        gpu_lock_give_back(search);
    progress_slow_step(search, PHASE_BUILDING, trial);
    plan->is_kernel_cache = trial->op->from_kernels;
    if (!(plan->is_kernel_cache
              ? backend->save_kernels(trial->op, (ProtobufCBinaryData){0}, &data, error)
              : backend->save(trial->op, &data, error)))
        return false;
    if (!check_plan(search, trial, data, error)) {
        free(data.data);
        return false;
    }
    plan_set_data(plan, data);
    return true;
}

/* A plan that cannot be made is stored empty, so that no later job tries again. Its candidate is
 * still a good answer, which clients build. After a failure that may be temporary, no plan is
 * added. */
static void add_plan(struct search *search, struct trial *trial, uint32_t position,
                     const char *exact, Pretune__Entry *entry)
{
    Pretune__Plan *plan = NEW(Pretune__Plan);
    struct error error;

    pretune__plan__init(plan);
    plan->candidate = position;
    plan->graph = must_strdup(exact);
    plan_set_data(plan, (ProtobufCBinaryData){0});
    if (make_plan(search, trial, plan, &error) ||
        !progress_failure_is_temporary(search, trial, &error))
        APPEND(entry->plans, entry->n_plans) = plan;
    else
        message_free(plan);
}

/* Adds a plan for the graph `exact` to each of `trials`, which are a subset of `ranking`.
 * ranking->items[i] is the trial of entry->candidates[i]. */
static void add_plans_for(struct search *search, const char *exact, const struct trials *trials,
                          const struct trials *ranking, Pretune__Entry *entry)
{
    bool is_other = strcmp(exact, search->exact) != 0;
    struct problem problem;
    struct error error;

    if (is_other && !problem_parse(exact, &problem, &error))
        return;
    search->building = is_other ? &problem.exact : &search->problem.graph;
    for (size_t i = 0; is_other && i < trials->count; i++) {
        pretune_op_destroy(trials->items[i]->op);
        trials->items[i]->op = NULL;
    }
    for (size_t i = 0; i < trials->count; i++)
        build_start(search, trials->items[i]);
    for (size_t i = 0; i < trials->count; i++) {
        uint32_t position = 0;
        while (ranking->items[position] != trials->items[i])
            position++;
        add_plan(search, trials->items[i], position, exact, entry);
    }
    search->building = &search->problem.graph;
}

bool plans_are_stored_for(const struct trial *trial)
{
    return trial->lister->backend->save &&
           (trial_family(trial)->kernels == LIBRARY_KERNELS || trial_is_compiled(trial));
}

static void select_from_short_list(struct trials *selected, const struct trials *ranking,
                                   struct short_list list)
{
    for (size_t i = 0; i < list.count; i++) {
        struct trial *trial = ranking->items[list.items[i].place];
        if (list.items[i].has_use_for_plan && plans_are_stored_for(trial) &&
            !trials_find(selected, trial->lister, &trial->choice))
            trials_add(selected, trial);
    }
}

/* A program that keeps the library's own list, as JAX does, builds its first suggestion. That is
 * stored for attention even if it is nondeterministic. */
static void select_first_suggestion(struct trials *selected, const struct trials *ranking)
{
    for (size_t i = 0; i < ranking->count; i++) {
        struct trial *trial = ranking->items[i];
        if (trial->library_rank == 1 && !trials_find(selected, trial->lister, &trial->choice))
            trials_add(selected, trial);
    }
}

void plans_add_winners(struct search *search, const struct trials *ranking, Pretune__Entry *entry)
{
    Pretune__Constraints common = PRETUNE__CONSTRAINTS__INIT;
    struct trial *deterministic = selection_deterministic_choice(&search->trials);
    struct trials selected = {0};

    select_from_short_list(&selected, ranking,
                           short_list_for_plans(entry, search->job->constraints));
    select_from_short_list(&selected, ranking, short_list_for_plans(entry, &common));
    if (deterministic && trial_is_compiled(deterministic) &&
        !trials_find(&selected, deterministic->lister, &deterministic->choice))
        trials_add(&selected, deterministic);
    if (attention_is(&search->problem.graph))
        select_first_suggestion(&selected, ranking);
    size_t of_libraries = selected.count;
    select_from_short_list(&selected, ranking, short_list_of(entry, &common));
    add_plans_for(search, search->exact, &selected, ranking, entry);
    /* A replacement runs on the canonical graph, whatever the program's is. */
    selected.count = of_libraries;
    if (strcmp(search->job->exact, search->exact) != 0)
        add_plans_for(search, search->job->exact, &selected, ranking, entry);
    free(selected.items);
}

void plans_add_all(struct search *search, const struct trials *trials, Pretune__Entry *entry)
{
    add_plans_for(search, search->job->exact, trials, trials, entry);
}
