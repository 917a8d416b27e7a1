#include "client/preload/offer.h"

#include <sys/param.h>

#include "client/gpu/cudnn_plan.h"
#include "client/preload/capture.h"
#include "client/preload/journal.h"
#include "proto/candidate.h"

struct offer {
    struct descriptors made;
    struct error error;
    char *problem;
    cudnnHandle_t handle;
    struct link profile;
    struct picks picks;
    descriptor engines[MAX_PICKS];
};

void offer_free(struct offer *offer)
{
    if (!offer)
        return;
    descriptors_free(&offer->made);
    picks_free(&offer->picks);
    free(offer->problem);
    free(offer);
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
    offer_free(offer);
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

enum verdict offer_make(struct shadow *heuristics)
{
    struct question question = {.constraints = PRETUNE__CONSTRAINTS__INIT};
    const struct shadow *graph = shadow_follow(heuristics->graph);
    descriptor profile = heuristics->profile.address;
    struct picks picks;
    struct error error;

    if (heuristics->mode == CUDNN_HEUR_MODE_FALLBACK || !(question.library = host_cudnn()))
        return VERDICT_STEP_ASIDE;
    char *line = line_for(heuristics, graph, &error);
    if (!line) {
        journal_step_aside(NULL, REASON_NOT_CAPTURED, error.message);
        return VERDICT_STEP_ASIDE;
    }
    question.constraints.libraries = PRETUNE__LIBRARY__CUDNN;
    enum verdict verdict = decide(&question, line, profile, &picks);
    if (verdict == VERDICT_SERVE &&
        !(heuristics->offer = new_offer(&question, &picks, graph, heuristics->profile)))
        verdict = VERDICT_STEP_ASIDE;
    picks_free(&picks);
    key_free(&question.key);
    free(line);
    return verdict;
}

/* Without the memory for this, the program only builds the plan itself. */
static void attach_plan(const struct offer *offer, const struct pick *pick, descriptor config)
{
    struct stored_plan *stored = calloc(1, sizeof *stored);
    char *problem = strdup(offer->problem);
    uint8_t *data = malloc(pick->plan.len);
    struct shadow *shadow =
        stored && problem && data ? shadow_add(config, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR) : NULL;

    if (!shadow) {
        free(stored);
        free(problem);
        free(data);
        return;
    }
    memcpy(data, pick->plan.data, pick->plan.len);
    *stored = (struct stored_plan){
        1, problem, pick->choice.algo_id, offer->handle, offer->profile, {pick->plan.len, data}};
    shadow->stored = stored;
}

cudnnStatus_t offer_fetch(struct offer *offer, int64_t capacity, int64_t *count,
                          descriptor *configs)
{
    size_t given = offer->picks.count;

    if (configs && capacity > 0)
        given = MIN(given, (size_t)capacity);
    for (size_t i = 0; configs && capacity > 0 && i < given; i++) {
        const struct pick *pick = &offer->picks.items[i];
        offer->made.failed = false;
        plan_fill_config(&offer->made, configs[i], offer->engines[i], &pick->choice);
        if (offer->made.failed)
            return CUDNN_STATUS_BAD_PARAM;
        if (pick->plan.len > 0)
            attach_plan(offer, pick, configs[i]);
    }
    if (count)
        *count = (int64_t)given;
    return CUDNN_STATUS_SUCCESS;
}
