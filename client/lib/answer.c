#include "client/lib/answer.h"

#include <assert.h>
#include <stdlib.h>

#include "proto/base/limits.h"
#include "proto/families/family_table.h"
#include "proto/result/candidate.h"
#include "proto/wire/message.h"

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

struct held_candidate {
    pretune_candidate view;
    pretune_knob knobs[MAX_KNOBS];
};

/* An answer is one allocation. The candidates are followed by the pointers to them. */
struct answer {
    pretune_answer view; /* first, so that the two pointers convert */
    Pretune__Response *response;
    pretune_environment environment;
    struct held_candidate candidates[];
};

void pretune_answer_free(pretune_answer *answer)
{
    if (answer)
        message_free(((struct answer *)answer)->response);
    free(answer);
}

const Pretune__Entry *answer_entry(const pretune_answer *answer)
{
    return ((const struct answer *)answer)->response->answer->entry;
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
        .family_version = family_version_of(candidate),
    };
}

static pretune_environment view_environment(const Pretune__Environment *e)
{
    return (pretune_environment){
        .gpu = e->gpu,
        .compute_capability = e->compute_capability,
        .sm_count = e->sm_count,
        .profile = e->profile,
        .cudnn_id = e->cudnn_id,
        .cublaslt_id = e->cublaslt_id,
        .cudnn_version = e->cudnn_version,
        .cublaslt_version = e->cublaslt_version,
    };
}

/* libpretune-gpu runs the canonical graph, which a plan for another would not fit. */
static void view_plan(struct answer *answer, const Pretune__Plan *plan)
{
    pretune_candidate *first = &answer->candidates[0].view;

    if (*plan->graph || !plan_is_intact(plan))
        return;
    *(plan->is_kernel_cache ? &first->kernel_cache : &answer->view.plan) = plan->data.data;
    *(plan->is_kernel_cache ? &first->kernel_cache_bytes : &answer->view.plan_bytes) =
        plan->data.len;
}

static const Pretune__Entry *find_entry(const Pretune__Response *response, struct error *error)
{
    const Pretune__Entry *entry =
        response->body_case == PRETUNE__RESPONSE__BODY_ANSWER ? response->answer->entry : NULL;
    bool is_whole = entry && entry->environment && entry->n_candidates > 0;

    for (size_t i = 0; is_whole && i < entry->n_candidates; i++)
        is_whole = entry->candidates[i]->n_knobs <= MAX_KNOBS;
    if (response->status != STATUS_OK)
        error_set(error, response->status, "%s", response->message);
    else if (!is_whole)
        error_set(error, STATUS_FAILED, "the daemon's answer is incomplete");
    return response->status == STATUS_OK && is_whole ? entry : NULL;
}

pretune_answer *answer_from_response(Pretune__Response *response, struct error *error)
{
    const Pretune__Entry *entry = find_entry(response, error);
    size_t count = entry ? entry->n_candidates : 0;
    struct answer *answer =
        entry ? malloc(sizeof *answer + count * (sizeof answer->candidates[0] + sizeof(void *)))
              : NULL;

    if (!answer) {
        if (entry)
            error_set(error, STATUS_SHORTAGE, "out of memory");
        message_free(response);
        return NULL;
    }
    const pretune_candidate **order = (void *)&answer->candidates[count];
    for (size_t i = 0; i < count; i++) {
        struct held_candidate *held = &answer->candidates[i];
        held->view = answer_view_candidate(entry->candidates[i], held->knobs);
        order[i] = &held->view;
    }
    answer->response = response;
    answer->environment = view_environment(entry->environment);
    answer->view = (pretune_answer){
        .type = entry->type,
        .problem = entry->problem,
        .environment = &answer->environment,
        .candidate_count = count,
        .candidates = order,
        .effort = (pretune_effort)entry->effort,
        .cached = response->answer->cached,
        .measured = entry->measured,
        .verified = entry->verified,
        .exhaustive = entry->exhaustive,
        .noisy = entry->noisy,
    };
    if (entry->n_plans > 0)
        view_plan(answer, entry->plans[0]);
    return &answer->view;
}
