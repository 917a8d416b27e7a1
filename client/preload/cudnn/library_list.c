#include "client/preload/cudnn/library_list.h"

#include <stdlib.h>
#include <sys/param.h>

#include "client/gpu/families/cudnn/cudnn_plan.h"
#include "client/preload/core/trace.h"
#include "client/preload/cudnn/prefetch.h"
#include "client/preload/cudnn/suggestions.h"
#include "proto/base/clock.h"
#include "proto/result/candidate.h"

/* A process with more has ever new shapes, and from then on only what it compiles is kept. */
#define MAX_KEPT_LISTS 1024

/* Of a list with nothing to keep or load, only this many configs are followed, for their
 * calls. */
#define FIRST_CONFIGS 3

#define FIRST_FALLBACK_RANK (MAX_SUGGESTIONS + 1)

static atomic_int kept_lists;

struct library_list *library_list_new(struct question *question, struct decision *decision,
                                      cudnnHandle_t handle, struct link profile)
{
    struct library_list *list = malloc(sizeof *list);

    if (list) {
        *list = (struct library_list){1, *question, *decision, handle, .profile = profile};
    } else {
        key_free(&question->key);
        decision_free(decision);
    }
    question->key = (struct problem_key){0};
    *decision = (struct decision){.verdict = decision->verdict};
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
    key_free(&list->question.key);
    decision_free(&list->decision);
    picks_free(&list->suggested);
    free(list);
}

static bool read_engine(const struct library_list *list, descriptor config, struct choice *choice)
{
    struct error ignored;
    struct descriptors made = {&list->question.library->vendor, .error = &ignored};
    bool ok = plan_read_engine(&made, config, choice);

    descriptors_free(&made);
    return ok;
}

static void read_suggestions(struct library_list *list, const descriptor *configs, int64_t count)
{
    const struct decision *decision = &list->decision;
    struct choice first;

    list->compiles = read_engine(list, configs[0], &first) && (first.notes & NOTE_RUNTIME_COMPILED);
    if (list->compiles && !list->question.searches)
        prefetch_expect_gradients(&list->question, shadow_address(list->profile), false);
    if (decision->is_miss && decision->feeds_daemon && list->suggested.count == 0 &&
        (list->compiles || kept_lists++ < MAX_KEPT_LISTS))
        suggestions_read(&list->question, &decision->bans, configs, count, &list->suggested);
}

static bool matters(const struct library_list *list)
{
    return list->compiles || list->suggested.count > 0 || list->decision.picks.count > 0 ||
           list->question.searches;
}

void library_list_take_configs(const struct shadow *heuristics, const descriptor *configs,
                               int64_t count)
{
    bool is_fallback = heuristics->mode == CUDNN_HEUR_MODE_FALLBACK;
    struct library_list *list = heuristics->list;
    double started_us = clock_us();

    if (!is_fallback && count > 0)
        read_suggestions(list, configs, count);
    for (int64_t i = 0; i < (matters(list) ? count : MIN(count, FIRST_CONFIGS)); i++) {
        struct shadow *config = shadow_add(configs[i], CUDNN_BACKEND_ENGINECFG_DESCRIPTOR);
        if (config) {
            config->list = library_list_hold(list);
            config->pick = (int)i + (is_fallback ? FIRST_FALLBACK_RANK : 1);
        }
    }
    trace_gain(&list->question, started_us - clock_us());
}

bool library_list_read_pick(const struct shadow *plan, struct pick *pick)
{
    const struct library_list *list = plan->list;

    *pick = (struct pick){.library_rank = (uint32_t)plan->pick};
    for (size_t i = 0; i < list->suggested.count; i++) {
        if (list->suggested.items[i].library_rank == pick->library_rank) {
            *pick = list->suggested.items[i];
            return true;
        }
    }
    /* The first suggestion of such a list is known not to compile. */
    if (!matters(list) &&
        (pick->library_rank == 1 || (read_engine(list, plan->config, &pick->choice) &&
                                     !(pick->choice.notes & NOTE_RUNTIME_COMPILED))))
        return true;
    return suggestions_read_one(&list->question, plan->config, &pick->choice);
}

/* What the program's filter passed over comes first, for programs with another filter, and then its
 * choice. What it built before that choice it has turned down, unless it built all to time them. */
static void keep(struct library_list *list, const struct pick *chosen, bool has_searched)
{
    Pretune__StockCost stock = PRETUNE__STOCK_COST__INIT;
    const struct picks *suggested = &list->suggested;
    uint32_t rest_rank = has_searched ? list->first_built_rank : chosen->library_rank;
    struct pick *order = suggested->count ? calloc(suggested->count + 1, sizeof *order) : NULL;
    size_t count = 0;

    if (!order) {
        if (chosen->plan.len > 0)
            suggestions_keep(&list->question, chosen, 1, NULL);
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
    suggestions_keep(&list->question, order, count, &stock);
    free(order);
}

bool library_list_take_plan(struct library_list *list, const struct pick *built)
{
    const struct question *question = &list->question;
    int builds = ++list->builds;

    if (builds == 1)
        list->first_built_rank = built->library_rank;
    if (builds == BUILDS_OF_A_SEARCH && !question->framework.is_torch)
        framework_note_search();
    if (!list->decision.feeds_daemon)
        return false;
    if (question->searches && question->framework.is_torch) {
        list->plans_alive++;
        return true;
    }
    /* Another program's later plans say nothing of which one it will use. */
    if (!question->searches && (builds == 1 || question->framework.is_torch))
        keep(list, built, false);
    return false;
}

static void keep_winner(struct library_list *list)
{
    const struct shadow *winner =
        list->plans_alive == 1 && !list->has_winner ? shadow_follow(list->last_run) : NULL;
    struct error ignored;
    struct descriptors made = {&list->question.library->vendor, .error = &ignored};

    if (!winner)
        return;
    double started_us = clock_us();
    struct pick pick = *winner->built;
    list->has_winner = true;
    if (pick.choice.notes & NOTE_RUNTIME_COMPILED)
        pick.plan = plan_save(&made, winner->stand_in ? winner->stand_in : winner->self.address);
    keep(list, &pick, true);
    free(pick.plan.data);
    trace_gain(&list->question, started_us - clock_us());
}

void library_list_note_run(const struct shadow *plan)
{
    if (plan->list->has_winner)
        return;
    plan->list->last_run = plan->self;
    keep_winner(plan->list);
}

void library_list_note_end(const struct shadow *plan)
{
    plan->list->plans_alive--;
    keep_winner(plan->list);
}
