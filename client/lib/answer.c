#include "client/lib/answer.h"

#include <assert.h>
#include <stdlib.h>

#include "proto/candidate.h"
#include "proto/frame.h"

/* Public constants go over the wire as they are. */
#define SAME(public, wire) static_assert((int)(public) == (int)(wire), #public)
SAME(PRETUNE_MISS, STATUS_MISS);
SAME(PRETUNE_BAD_VERSION, STATUS_BAD_VERSION);
SAME(PRETUNE_MODE_BACKGROUND, PRETUNE__MODE__BACKGROUND);
SAME(PRETUNE_EFFORT_EXHAUSTIVE, PRETUNE__EFFORT__EXHAUSTIVE);
SAME(PRETUNE_NOTE_NONDETERMINISTIC, PRETUNE__NOTE__NONDETERMINISTIC);
SAME(PRETUNE_NOTE_TF32, PRETUNE__NOTE__TF32);
SAME(PRETUNE_NOTE_RUNTIME_COMPILED, PRETUNE__NOTE__RUNTIME_COMPILED);
SAME(PRETUNE_LIBRARY_BUILTIN, PRETUNE__LIBRARY__BUILTIN);

struct answer {
    pretune_answer view; /* first, so that the two pointers convert */
    pretune_environment environment;
    Pretune__Response *response;
    const pretune_candidate **order;
    pretune_candidate *candidates;
    pretune_knob *knobs;
};

const Pretune__Entry *answer_entry(const pretune_answer *answer)
{
    return ((const struct answer *)answer)->response->answer->entry;
}

void pretune_answer_free(pretune_answer *answer)
{
    struct answer *whole = (struct answer *)answer;

    if (!whole)
        return;
    message_free(whole->response);
    free(whole->order);
    free(whole->candidates);
    free(whole->knobs);
    free(whole);
}

pretune_candidate answer_view_candidate(const Pretune__Candidate *candidate, pretune_knob *knobs)
{
    for (size_t i = 0; i < candidate->n_knobs; i++)
        knobs[i] = (pretune_knob){candidate->knobs[i]->name, candidate->knobs[i]->value};
    return (pretune_candidate){
        .family = candidate->family,
        .algo = candidate->algo,
        .algo_id = candidate->algo_id,
        .knob_count = candidate->n_knobs,
        .knobs = knobs,
        .state = candidate->state.data,
        .state_bytes = candidate->state.len,
        .workspace_bytes = candidate->workspace_bytes,
        .library = candidate->library,
        .notes = candidate->notes,
        .time_us = candidate->time_us,
        .spread = candidate->spread,
        .pinned = candidate->pinned,
        .kernel_cache = candidate->kernel_cache.data,
        .kernel_cache_bytes = candidate->kernel_cache.len,
    };
}

static bool view_candidates(struct answer *answer, const Pretune__Entry *entry)
{
    size_t knob_count = 0;

    for (size_t i = 0; i < entry->n_candidates; i++)
        knob_count += entry->candidates[i]->n_knobs;
    answer->order = calloc(entry->n_candidates + 1, sizeof(pretune_candidate *));
    answer->candidates = calloc(entry->n_candidates + 1, sizeof *answer->candidates);
    answer->knobs = calloc(knob_count + 1, sizeof *answer->knobs);
    if (!answer->order || !answer->candidates || !answer->knobs)
        return false;

    pretune_knob *knobs = answer->knobs;
    for (size_t i = 0; i < entry->n_candidates; i++) {
        answer->candidates[i] = answer_view_candidate(entry->candidates[i], knobs);
        answer->order[i] = &answer->candidates[i];
        knobs += entry->candidates[i]->n_knobs;
    }
    return true;
}

static void view_entry(struct answer *answer, const Pretune__Entry *entry)
{
    const Pretune__Environment *environment = entry->environment;
    /* libpretune-gpu runs the canonical graph, which a plan for another would not fit. */
    const Pretune__Plan *plan =
        entry->n_plans && !*entry->plans[0]->graph && plan_is_intact(entry->plans[0])
            ? entry->plans[0]
            : NULL;

    if (plan && plan->is_kernel_cache) {
        answer->candidates[0].kernel_cache = plan->data.data;
        answer->candidates[0].kernel_cache_bytes = plan->data.len;
        plan = NULL;
    }
    answer->environment = (pretune_environment){
        .gpu = environment->gpu,
        .compute_capability = environment->compute_capability,
        .sm_count = environment->sm_count,
        .profile = environment->profile,
        .cudnn_id = environment->cudnn_id,
        .cublaslt_id = environment->cublaslt_id,
        .cudnn_version = environment->cudnn_version,
        .cublaslt_version = environment->cublaslt_version,
    };
    answer->view = (pretune_answer){
        .type = entry->type,
        .problem = entry->problem,
        .environment = &answer->environment,
        .candidate_count = entry->n_candidates,
        .candidates = answer->order,
        .plan = plan ? plan->data.data : NULL,
        .plan_bytes = plan ? plan->data.len : 0,
        .effort = (pretune_effort)entry->effort,
        .cached = answer->response->answer->cached,
        .measured = entry->measured,
        .verified = entry->verified,
        .exhaustive = entry->exhaustive,
        .noisy = entry->noisy,
    };
}

static bool check_response(const Pretune__Response *response, struct error *error)
{
    if (response->status != STATUS_OK)
        return fail(error, response->status, "%s", response->message);
    if (response->body_case != PRETUNE__RESPONSE__BODY_ANSWER || !response->answer->entry ||
        !response->answer->entry->environment || response->answer->entry->n_candidates == 0)
        return fail(error, STATUS_FAILED, "the daemon's answer is incomplete");
    return true;
}

pretune_answer *answer_from_response(Pretune__Response *response, struct error *error)
{
    struct answer *answer = NULL;

    if (!check_response(response, error))
        goto refused;
    answer = calloc(1, sizeof *answer);
    if (!answer || !view_candidates(answer, response->answer->entry)) {
        error_set(error, STATUS_SHORTAGE, "out of memory");
        goto refused;
    }
    answer->response = response;
    view_entry(answer, response->answer->entry);
    return &answer->view;

refused:
    pretune_answer_free((pretune_answer *)answer);
    message_free(response);
    return NULL;
}
