#include "client/preload/cudnn/library_list.h"

#include <stdlib.h>
#include <sys/param.h>

#include "client/gpu/families/cudnn/cudnn_plan.h"
#include "client/preload/core/trace.h"
#include "client/preload/cudnn/prefetch.h"
#include "client/preload/cudnn/suggestions.h"
#include "proto/base/clock.h"
#include "proto/result/candidate.h"

/* A process with more misses than this has ever new shapes, and from then on it reports only those
 * that it compiles. */
#define MAX_REPORTED_LISTS 1024

/* If a list has nothing to report or load, only this many of its configs are followed, to count
 * their calls. */
#define FIRST_CONFIGS 3

#define FIRST_FALLBACK_RANK (MAX_SUGGESTIONS + 1)

static atomic_int reported_lists;

struct library_list *library_list_new(struct lookup *lookup, struct decision *decision,
                                      cudnnHandle_t handle, struct shadow_ref profile)
{
    struct library_list *list = malloc(sizeof *list);

    if (list) {
        *list = (struct library_list){1, *lookup, *decision, handle, .profile = profile};
    } else {
        key_free(&lookup->key);
        decision_free(decision);
    }
    lookup->key = (struct problem_key){0};
    *decision = (struct decision){.action = decision->action};
    return list;
}

struct library_list *library_list_hold(struct library_list *list)
{
    if (list)
        list->holders++;
    return list;
}

void library_list_release(struct library_list *list)
{
    if (!list || --list->holders > 0)
        return;
    key_free(&list->lookup.key);
    decision_free(&list->decision);
    candidate_list_free(&list->suggested);
    free(list);
}

static void read_suggestions(struct library_list *list, const descriptor *configs, int64_t count)
{
    const struct decision *decision = &list->decision;
    struct choice first;

    list->compiles = suggestions_read_engine(list->lookup.library, configs[0], &first) &&
                     (first.notes & NOTE_RUNTIME_COMPILED);
    if (list->compiles && !list->lookup.searches)
        prefetch_expect_gradients(&list->lookup, shadow_address(list->profile), false);
    if (decision->is_miss && decision->reports_to_daemon && list->suggested.count == 0 &&
        (list->compiles || reported_lists++ < MAX_REPORTED_LISTS))
        suggestions_read(&list->lookup, &decision->bans, configs, count, &list->suggested);
}

static bool needs_all_configs(const struct library_list *list)
{
    return list->compiles || list->suggested.count > 0 || list->decision.candidates.count > 0 ||
           list->lookup.searches;
}

void library_list_note_configs(const struct shadow *heuristics, const descriptor *configs,
                               int64_t count)
{
    bool is_fallback = heuristics->mode == CUDNN_HEUR_MODE_FALLBACK;
    struct library_list *list = heuristics->list;
    double started_us = clock_us();

    if (!is_fallback && count > 0)
        read_suggestions(list, configs, count);
    for (int64_t i = 0; i < (needs_all_configs(list) ? count : MIN(count, FIRST_CONFIGS)); i++) {
        struct shadow *config = shadow_add(configs[i], CUDNN_BACKEND_ENGINECFG_DESCRIPTOR);
        if (config) {
            config->list = library_list_hold(list);
            config->position = (int)i + (is_fallback ? FIRST_FALLBACK_RANK : 1);
        }
    }
    trace_gain(&list->lookup, started_us - clock_us());
}

bool library_list_read_candidate(const struct shadow *plan, struct listed_candidate *candidate)
{
    const struct library_list *list = plan->list;

    *candidate = (struct listed_candidate){.library_rank = (uint32_t)plan->position};
    for (size_t i = 0; i < list->suggested.count; i++) {
        if (list->suggested.items[i].library_rank == candidate->library_rank) {
            *candidate = list->suggested.items[i];
            return true;
        }
    }
    /* The first suggestion of a list that is followed only for its calls is known not to
     * compile. */
    if (!needs_all_configs(list) &&
        (candidate->library_rank == 1 ||
         (suggestions_read_engine(list->lookup.library, plan->config, &candidate->choice) &&
          !(candidate->choice.notes & NOTE_RUNTIME_COMPILED))))
        return true;
    return suggestions_read_one(&list->lookup, plan->config, &candidate->choice);
}

/* Sends the program's choice to the daemon among the other suggestions, or only its plan if those
 * were not read. What the program's filter skipped comes first, for programs with another filter,
 * and then its choice. What it built before that choice it has turned down, and is left out, unless
 * it built all to time them. */
static void report_choice(struct library_list *list, const struct listed_candidate *chosen,
                          bool has_searched)
{
    Pretune__StockCost stock = PRETUNE__STOCK_COST__INIT;
    const struct candidate_list *suggested = &list->suggested;
    uint32_t rest_rank = has_searched ? list->first_built_rank : chosen->library_rank;
    struct listed_candidate *order =
        suggested->count ? calloc(suggested->count + 1, sizeof *order) : NULL;
    size_t count = 0;

    if (!order) {
        if (chosen->plan.len > 0)
            suggestions_send(&list->lookup, chosen, 1, NULL);
        return;
    }
    for (size_t i = 0; i < suggested->count; i++)
        if (suggested->items[i].library_rank < list->first_built_rank)
            order[count++] = suggested->items[i];
    order[count++] = *chosen;
    for (size_t i = 0; i < suggested->count; i++)
        if (suggested->items[i].library_rank >= rest_rank &&
            !choice_same(&suggested->items[i].choice, &chosen->choice))
            order[count++] = suggested->items[i];
    stock.heuristics_ms = list->heuristics_us / 1e3;
    stock.building_ms = has_searched ? 0 : (double)list->building_us / 1e3;
    stock.search_ms = has_searched ? (list->heuristics_us + (double)list->building_us) / 1e3 : 0;
    suggestions_send(&list->lookup, order, count, &stock);
    free(order);
}

bool library_list_note_plan(struct library_list *list, const struct listed_candidate *built)
{
    const struct lookup *lookup = &list->lookup;
    int builds = ++list->builds;

    if (builds == 1)
        list->first_built_rank = built->library_rank;
    if (builds == BUILDS_OF_A_SEARCH && !lookup->framework.is_torch)
        framework_note_search();
    if (!list->decision.reports_to_daemon)
        return false;
    if (lookup->searches && lookup->framework.is_torch) {
        list->plans_alive++;
        return true;
    }
    /* Another program's later plans say nothing of which one it will use. */
    if (!lookup->searches && (builds == 1 || lookup->framework.is_torch))
        report_choice(list, built, false);
    return false;
}

/* Reports the winner of PyTorch's search, once the plan that ran last is the only one left. */
static void report_winner(struct library_list *list)
{
    const struct shadow *winner =
        list->plans_alive == 1 && !list->has_winner ? shadow_resolve(list->last_run) : NULL;
    struct descriptors made = host_library_descriptors(list->lookup.library, NULL);

    if (!winner)
        return;
    double started_us = clock_us();
    struct listed_candidate candidate = *winner->built;
    list->has_winner = true;
    if (candidate.choice.notes & NOTE_RUNTIME_COMPILED)
        candidate.plan =
            plan_save(&made, winner->loaded_plan ? winner->loaded_plan : winner->self.address);
    report_choice(list, &candidate, true);
    free(candidate.plan.data);
    trace_gain(&list->lookup, started_us - clock_us());
}

void library_list_note_run(const struct shadow *plan)
{
    if (plan->list->has_winner)
        return;
    plan->list->last_run = plan->self;
    report_winner(plan->list);
}

void library_list_note_end(const struct shadow *plan)
{
    plan->list->plans_alive--;
    report_winner(plan->list);
}
