#include "client/preload/offer.h"
#include "client/preload/state.h"

#include "client/gpu/cudnn_plan.h"
#include "client/preload/ahead.h"
#include "client/preload/journal.h"
#include "proto/capture.h"
#include "proto/conv.h"
#include "proto/short_list.h"

#define REPEATS 10 /* PyTorch's cudnn.benchmark_limit */

static atomic_bool is_benchmarking;

void offer_expect_benchmarking(void)
{
    is_benchmarking = true;
}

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
    for (size_t i = 0; i < offer->picks.count; i++)
        if (offer->shared_plans[i])
            offer->vendor->cudnnBackendDestroyDescriptor(offer->shared_plans[i]);
    descriptors_free(&offer->made);
    picks_free(&offer->picks);
    free(offer->problem);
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
static void keep_usable(struct offer *offer, descriptor graph)
{
    struct descriptors *made = &offer->made;
    struct picks *picks = &offer->picks;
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

/* Takes the picks. NULL if none can be offered. */
static struct offer *new_offer(const struct question *question, struct picks *picks,
                               const struct shadow *graph, struct link profile)
{
    struct offer *offer = calloc(1, sizeof *offer);

    if (!offer)
        return NULL;
    offer->made = (struct descriptors){&question->library->vendor, .profile = profile.address,
                                       .error = &offer->error};
    offer->problem = strdup(key_line(&question->key));
    offer->holders = 1;
    offer->vendor = offer->made.vendor;
    offer->repeats_winners = is_benchmarking;
    offer->handle = graph->handle;
    offer->profile = profile;
    offer->picks = *picks;
    *picks = (struct picks){0};
    error_set(&offer->error, STATUS_UNSUPPORTED,
              "cuDNN's notes do not show what the candidates do");
    keep_usable(offer, graph->self.address);
    if (offer->picks.count > 0 && offer->problem)
        return offer;
    journal_step_aside(offer->problem, REASON_UNUSABLE, offer->error.message);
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

static bool is_compiled_forward(const struct question *question, const struct offer *offer)
{
    const struct problem_type *type = question->key.type;

    return type->builder == &conv_builder && type->kind == OP_CONV_FORWARD &&
           (offer->picks.items[0].choice.notes & NOTE_RUNTIME_COMPILED);
}

static enum verdict answer(struct shadow *heuristics, struct shadow *graph)
{
    struct question question = {.library = host_cudnn(), .constraints = PRETUNE__CONSTRAINTS__INIT};
    struct offer *none = NULL;
    struct picks picks;
    struct error error;

    if (!question.library)
        return VERDICT_STEP_ASIDE;
    char *line = line_for(heuristics, graph, &error);
    if (!line) {
        journal_step_aside(NULL, REASON_NOT_CAPTURED, error.message);
        return VERDICT_STEP_ASIDE;
    }
    question.constraints.libraries = PRETUNE__LIBRARY__CUDNN;
    enum verdict verdict = decide(&question, line, heuristics->profile.address, &picks);
    struct offer *offer =
        verdict == VERDICT_SERVE ? new_offer(&question, &picks, graph, heuristics->profile) : NULL;
    heuristics->offer = offer;
    if (offer && atomic_compare_exchange_strong(&graph->offer, &none, offer))
        offer_hold(offer);
    if (offer && is_compiled_forward(&question, offer))
        ahead_expect_gradients(&question, heuristics->profile.address, is_benchmarking);
    picks_free(&picks);
    key_free(&question.key);
    free(line);
    return verdict == VERDICT_SERVE && !offer ? VERDICT_STEP_ASIDE : verdict;
}

enum verdict offer_make(struct shadow *heuristics)
{
    struct shadow *graph = shadow_follow(heuristics->graph);

    if (heuristics->mode != CUDNN_HEUR_MODE_FALLBACK)
        return answer(heuristics, graph);
    /* One that is asked for after a plan was built is there because that plan would not do. */
    if (graph && graph->offer && !graph->offer->has_built && !heuristics->offer &&
        !state_get()->has_errata)
        heuristics->offer = offer_hold(graph->offer);
    return VERDICT_STEP_ASIDE;
}

/* Without the memory for this, the program only builds the plan itself. */
static void mark(struct offer *offer, int pick, descriptor config)
{
    struct shadow *shadow = shadow_add(config, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR);

    if (shadow) {
        shadow->offer = offer_hold(offer);
        shadow->pick = pick;
    }
}

void offer_mark_fallback(struct offer *offer, int64_t count, const descriptor *configs)
{
    for (int64_t i = 0; i < count; i++)
        mark(offer, FALLBACK_PICK, configs[i]);
}

static int times_listed(const struct offer *offer, size_t index)
{
    const struct pick *pick = &offer->picks.items[index];

    if (!offer->repeats_winners ||
        (pick->plan.len == 0 && (pick->choice.notes & NOTE_RUNTIME_COMPILED)))
        return 1;
    for (size_t i = 0; i < index; i++)
        if (!(offer->picks.items[i].choice.notes & ~pick->choice.notes & SHORT_LIST_NOTES))
            return 1;
    return REPEATS;
}

cudnnStatus_t offer_fetch(struct offer *offer, int64_t capacity, int64_t *count,
                          descriptor *configs)
{
    bool fills = configs && capacity > 0;
    int64_t given = 0;

    for (size_t i = 0; i < offer->picks.count; i++) {
        for (int left = times_listed(offer, i); left > 0 && !(fills && given == capacity);
             left--, given++) {
            if (!fills)
                continue;
            offer->made.failed = false;
            plan_fill_config(&offer->made, configs[given], offer->engines[i],
                             &offer->picks.items[i].choice);
            if (offer->made.failed)
                return CUDNN_STATUS_BAD_PARAM;
            mark(offer, (int)i, configs[given]);
        }
    }
    if (count)
        *count = given;
    return CUDNN_STATUS_SUCCESS;
}
