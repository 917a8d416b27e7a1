#include "client/preload/cudnn/heuristics_result.h"

#include "client/gpu/families/cudnn/cudnn_plan.h"
#include "client/preload/core/settings.h"
#include "client/preload/core/trace.h"
#include "client/preload/cudnn/library_list.h"
#include "client/preload/cudnn/prefetch.h"
#include "client/preload/cudnn/suggestions.h"
#include "proto/base/clock.h"
#include "proto/problem/capture.h"
#include "proto/result/short_list.h"

#define REPEATS 10 /* PyTorch's cudnn.benchmark_limit */

struct offer *offer_hold(struct offer *offer)
{
    if (offer)
        offer->holders++;
    return offer;
}

void offer_release(struct offer *offer)
{
    if (!offer || --offer->holders > 0)
        return;
    for (size_t i = 0; i < offer->decision.picks.count; i++)
        if (offer->shared_plans[i])
            offer->vendor->cudnnBackendDestroyDescriptor(offer->shared_plans[i]);
    descriptors_free(&offer->made);
    decision_free(&offer->decision);
    key_free(&offer->question.key);
    free(offer);
}

bool offer_answers(const struct shadow *shadow)
{
    return shadow->offer && shadow->type == CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR &&
           shadow->mode != CUDNN_HEUR_MODE_FALLBACK;
}

/* A framework filters by cuDNN's notes, so it could not turn down what only verification found. */
static bool hides_a_note(uint32_t ours, uint32_t cudnns)
{
    return ((ours & NOTE_NONDETERMINISTIC) && !(cudnns & NOTE_NONDETERMINISTIC)) ||
           ((ours & NOTE_TF32) && !(cudnns & NOTE_TENSOR_CORE));
}

/* Each is configured here first, since a refusal would ruin the program's descriptor. */
static void keep_usable(struct offer *offer, struct picks *picks, descriptor graph)
{
    struct descriptors *made = &offer->made;
    size_t kept = 0;

    for (size_t i = 0; i < picks->count; i++) {
        const struct pick *pick = &picks->items[i];
        descriptor engine = plan_engine(made, graph, pick->choice.algo_id);
        plan_config(made, engine, &pick->choice);
        if (!hides_a_note(pick->choice.notes, plan_notes(made, engine)) && !made->failed) {
            offer->engines[kept] = engine;
            picks->items[kept++] = *pick;
        } else {
            free(pick->plan.data);
        }
        made->failed = false;
    }
    picks->count = kept;
}

/* Takes the decision. NULL if none of its picks can be offered, and then it stays the caller's. */
static struct offer *new_offer(const struct question *question, struct decision *decision,
                               const struct shadow *graph, struct link profile)
{
    struct offer *offer = calloc(1, sizeof *offer);

    if (!offer)
        return NULL;
    offer->made = (struct descriptors){&question->library->vendor, .profile = profile.address,
                                       .error = &offer->error};
    offer->holders = 1;
    offer->vendor = offer->made.vendor;
    offer->question = *question;
    offer->repeats_winners = question->framework.searches || framework_has_searched();
    offer->handle = graph->handle;
    offer->profile = profile;
    error_set(&offer->error, STATUS_UNSUPPORTED,
              "cuDNN's notes do not show what the candidates do");
    keep_usable(offer, &decision->picks, graph->self.address);
    if (key_copy(&question->key, &offer->question.key) && decision->picks.count > 0) {
        offer->decision = *decision;
        *decision = (struct decision){.verdict = VERDICT_SERVE};
        return offer;
    }
    trace_step_aside(key_line(&question->key), REASON_UNUSABLE, offer->error.message);
    offer_release(offer);
    return NULL;
}

static char *line_for(const struct shadow *heuristics, const struct shadow *graph,
                      struct error *error)
{
    if (heuristics->has_other_settings || !graph ||
        (heuristics->profile.address && !shadow_follow(heuristics->profile))) {
        error_set(error, STATUS_UNSUPPORTED,
                  "the query has a setting, such as an SM count, that no problem has");
        return NULL;
    }
    return capture_graph(graph->node, error);
}

struct query {
    struct shadow *heuristics;
    struct shadow *graph;
};

/* A search that compiles nothing takes a few milliseconds, and the tuning ten times that. */
static bool is_search_slow(const struct question *question, void *context)
{
    const struct query *query = context;

    return suggestions_need_compiling(question, query->graph->self.address,
                                      query->heuristics->profile.address);
}

/* Replaces the decision's picks with the library's own, which keep any plans that those had. */
static void pick_from_library(const struct query *query, const struct question *question,
                              struct decision *decision)
{
    struct error ignored;
    struct descriptors made = {&question->library->vendor,
                               .profile = query->heuristics->profile.address, .error = &ignored};
    descriptor configs[MAX_SUGGESTIONS];
    int64_t count = plan_suggest(&made, query->graph->self.address, query->heuristics->mode,
                                 MAX_SUGGESTIONS, configs);
    struct picks own;

    suggestions_read(question, &decision->bans, configs, count, &own);
    descriptors_free(&made);
    for (size_t i = 0; i < own.count; i++) {
        struct pick *stored = picks_find(&decision->picks, &own.items[i].choice);
        if (stored) {
            own.items[i].plan = stored->plan;
            stored->plan = (ProtobufCBinaryData){0};
        }
    }
    picks_free(&decision->picks);
    decision->picks = own;
}

/* A program that searches would pick another kernel in each run. So if it has asked for determinism
 * it is offered only the library's first choices, though the cache does not serve it. */
static bool wants_one_choice(const struct question *question)
{
    return question->framework.is_torch && question->framework.deterministic &&
           question->framework.searches && !question->key.is_opaque;
}

static struct offer *make_offer(const struct query *query, const struct question *question,
                                struct decision *decision)
{
    bool is_librarys = decision->verdict == VERDICT_STEP_ASIDE;
    double started_us = clock_us();

    if (is_librarys && !wants_one_choice(question))
        return NULL;
    if (is_librarys)
        pick_from_library(query, question, decision);
    double listed_us = clock_us();
    double stock_us = decision_stock_us(decision, question);
    struct offer *offer = new_offer(question, decision, query->graph, query->heuristics->profile);
    if (!offer)
        return NULL;
    offer->heuristics_us = is_librarys && offer->decision.is_miss ? listed_us - started_us : 0;
    offer->counts_gain = stock_us > 0;
    if (offer->counts_gain)
        trace_gain(question, stock_us - (clock_us() - started_us));
    return offer;
}

static void hand_out(const struct query *query, struct offer *offer)
{
    struct offer *none = NULL;

    query->heuristics->offer = offer;
    if (atomic_compare_exchange_strong(&query->graph->offer, &none, offer))
        offer_hold(offer);
    if (offer->decision.picks.items[0].choice.notes & NOTE_RUNTIME_COMPILED)
        prefetch_expect_gradients(&offer->question, query->heuristics->profile.address,
                                  offer->repeats_winners);
}

static void follow_library(const struct query *query, struct question *question,
                           struct decision *decision)
{
    struct library_list *list =
        library_list_new(question, decision, query->graph->handle, query->heuristics->profile);
    struct library_list *none = NULL;

    library_list_release(query->heuristics->list);
    query->heuristics->list = list;
    if (list && atomic_compare_exchange_strong(&query->graph->list, &none, list))
        library_list_hold(list);
}

static struct question new_question(const void *caller)
{
    struct question question = {.library = host_cudnn(),
                                .family = cudnn_family.name,
                                .constraints = PRETUNE__CONSTRAINTS__INIT,
                                .framework = framework_read(caller)};

    question.constraints.libraries = PRETUNE__LIBRARY__CUDNN;
    return question;
}

enum verdict offer_make(struct shadow *heuristics, struct shadow *graph, const void *caller)
{
    const struct query *query = &(struct query){heuristics, graph};
    struct question question = new_question(caller);
    struct decision decision;
    struct error error;

    if (!question.library)
        return VERDICT_STEP_ASIDE;
    char *line = line_for(query->heuristics, query->graph, &error);
    if (!line) {
        trace_step_aside(NULL, REASON_NOT_CAPTURED, error.message);
        return VERDICT_STEP_ASIDE;
    }
    decide(&question, line, query->heuristics->profile.address,
           &(struct search_test){is_search_slow, (void *)query}, &decision);
    bool fails = decision.verdict == VERDICT_FAIL;
    /* Without a device the problem is disabled, or nobody was asked about it. */
    bool was_asked = *question.device.name && !fails;
    struct offer *offer = was_asked ? make_offer(query, &question, &decision) : NULL;
    if (offer)
        hand_out(query, offer);
    else if (was_asked)
        follow_library(query, &question, &decision);
    decision_free(&decision);
    key_free(&question.key);
    free(line);
    return offer ? VERDICT_SERVE : fails ? VERDICT_FAIL : VERDICT_STEP_ASIDE;
}

struct bans offer_ask_for_bans(const struct shadow *heuristics, const struct shadow *graph,
                               const void *caller, struct question *question)
{
    struct error ignored;

    *question = new_question(caller);
    char *line = question->library ? line_for(heuristics, graph, &ignored) : NULL;
    struct bans bans =
        line ? decide_bans(question, line, heuristics->profile.address) : (struct bans){0};
    free(line);
    return bans;
}

/* Without the memory for this, the program only builds the plan itself. */
void offer_mark(struct offer *offer, int pick, descriptor config)
{
    struct shadow *shadow = shadow_add(config, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR);

    if (shadow) {
        shadow->offer = offer_hold(offer);
        shadow->pick = pick;
    }
}

static int times_listed(const struct offer *offer, size_t index)
{
    const struct pick *pick = &offer->decision.picks.items[index];

    if (!offer->repeats_winners)
        return 1;
    for (size_t i = 0; i < index; i++)
        if (!(offer->decision.picks.items[i].choice.notes & ~pick->choice.notes & SHORT_LIST_NOTES))
            return 1;
    return REPEATS;
}

int64_t offer_fetch(struct offer *offer, int64_t capacity, descriptor *configs)
{
    bool fills = configs;
    int64_t given = 0;

    for (size_t i = 0; i < offer->decision.picks.count; i++) {
        for (int left = times_listed(offer, i); left > 0 && !(fills && given == capacity);
             left--, given++) {
            if (!fills)
                continue;
            offer->made.failed = false;
            plan_fill_config(&offer->made, configs[given], offer->engines[i],
                             &offer->decision.picks.items[i].choice);
            if (offer->made.failed)
                return -1;
            offer_mark(offer, (int)i, configs[given]);
        }
    }
    return given;
}
