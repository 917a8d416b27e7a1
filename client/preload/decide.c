/* From a problem's line to what the program is offered: the run's earlier choice for it, or else
 * the daemon's, which then becomes the run's. */
#include <errno.h>
#include <inttypes.h>

#include "client/preload/journal.h"
#include "client/preload/question.h"
#include "client/preload/state.h"
#include "client/run/choices.h"
#include "proto/frame.h"

static struct choices run_choices;

static json_t *describe(const struct question *question)
{
    const Pretune__Constraints *constraints = &question->constraints;
    const struct library_set *set = &question->library->set;
    char limits[96];
    struct text text = text_on(limits, sizeof limits);

    if (constraints->has_workspace_limit)
        text_add(&text, "workspace=%" PRIu64 " ", constraints->workspace_limit_bytes);
    text_add(&text, "without=%u", constraints->excluded_notes);
    if (constraints->allow_down_convert)
        text_add(&text, " down_convert");
    return json_pack("{ss ss ss ss ss}", "gpu", question->device.name, "cudnn", set->cudnn_id,
                     "cublaslt", set->cublaslt_id, "problem", key_line(&question->key), "limits",
                     limits);
}

static bool is_left_to_library(const json_t *asked, enum claim claim)
{
    const struct state *state = state_get();

    return !state->has_lock &&
           tally_claim(state->tally, choices_hash(asked), claim) == CLAIM_LIBRARY;
}

/* NULL if the run has not met the question. */
static json_t *recall(const json_t *asked, bool *is_full)
{
    if (!asked || !state_get()->choices_path)
        return NULL;
    if (is_left_to_library(asked, CLAIM_NONE))
        return json_array();
    state_lock(LOCK_CHOICES);
    run_choices.path = state_get()->choices_path;
    json_t *found = choices_find(&run_choices, asked);
    *is_full = choices_are_full(&run_choices);
    state_unlock(LOCK_CHOICES);
    return found;
}

/* Another rank may have got there first, with the same or another result. */
static json_t *settle(json_t *asked, const Pretune__Entry *entry)
{
    json_t *proposed = picks_describe(entry);

    /* An error is no choice. */
    if (!asked || !state_get()->choices_path || (!entry && state_get()->strict))
        return proposed;
    if (is_left_to_library(asked, entry ? CLAIM_FILE : CLAIM_LIBRARY)) {
        json_array_clear(proposed);
        return proposed;
    }
    state_lock(LOCK_CHOICES);
    run_choices.path = state_get()->choices_path;
    json_t *settled = choices_settle(&run_choices, asked, proposed);
    state_unlock(LOCK_CHOICES);
    json_decref(proposed);
    return settled;
}

static enum verdict go_without(const struct question *question, enum reason reason,
                               const char *detail)
{
    const char *line = key_line(&question->key);

    journal_step_aside(line, reason, detail);
    /* That the libraries have nothing to offer is an answer, and the program's own to hear. */
    if (!state_get()->strict || reason == REASON_NO_CANDIDATE)
        return VERDICT_STEP_ASIDE;
    journal_strict_error(line, reason);
    return VERDICT_FAIL;
}

static void count(const struct reply *reply)
{
    const Pretune__Response *response = reply->response;
    struct tally *tally = state_get()->tally;

    if (reply->entry && response->answer->cached) {
        tally->hits++;
    } else if (reply->reason == REASON_NOT_CACHED || reply->reason == REASON_OUT_OF_TIME ||
               (response && reply->reason != REASON_BAD_ANSWER &&
                reply->reason != REASON_NO_CANDIDATE)) {
        journal_miss(response ? response->other_libraries : "");
        tally->tuned += reply->entry != NULL;
    }
}

/* The daemon is asked even about a settled question, for the plans and to keep what it misses. */
static enum verdict consult(const struct question *question, struct picks *picks)
{
    const struct state *state = state_get();
    bool may_wait =
        state->wait_ms > 0 && (question->key.type->class != CLASS_MATMUL || state->wait_matmul);
    json_t *asked = describe(question);
    bool is_full = false;
    /* Settling finds an earlier choice too, but only after the wait. */
    json_t *choices = may_wait || state->strict ? recall(asked, &is_full) : NULL;
    enum verdict verdict = VERDICT_SERVE;
    struct reply reply;

    ask(question, may_wait && !choices && !is_full, &reply);
    count(&reply);
    if (!choices)
        choices = settle(asked, reply.entry);
    picks_read(choices, reply.entry, question->key.exact, picks);
    if (picks->count > 0)
        journal_served(key_line(&question->key),
                       !reply.entry                     ? "locked"
                       : reply.response->answer->cached ? "hit"
                                                        : "tuned",
                       choices);
    else if (!reply.entry)
        verdict = go_without(question, reply.reason, reply.error.message);
    else if (choices)
        verdict =
            go_without(question, REASON_LOCKED, "the run has settled on the library's own choice");
    else
        verdict = go_without(question, REASON_RUN_FULL, "the run holds its limit of choices");
    message_free(reply.response);
    json_decref(choices);
    json_decref(asked);
    return verdict;
}

static enum reason prepare(struct question *question, const char *line, descriptor profile,
                           struct error *error)
{
    if (!key_read(line, &question->key, error))
        return REASON_NOT_CAPTURED;
    if (question->key.has_empty_tensor) {
        error_set(error, STATUS_INVALID, "a tensor is empty");
        return REASON_NOT_CAPTURED;
    }
    journal_record(key_line(&question->key));
    if (state_disables(question->key.type)) {
        error_set(error, STATUS_OK, "PRETUNE_DISABLE names %s", question->key.type->name);
        return REASON_DISABLED;
    }
    question->constraints.excluded_notes |= state_get()->excluded_notes;
    return (profile ? host_described_device(&question->library->vendor, profile, &question->device,
                                            error)
                    : host_device(host_ordinal(), &question->device, error))
               ? REASON_NONE
               : REASON_NO_DEVICE;
}

enum verdict decide(struct question *question, const char *line, descriptor profile,
                    struct picks *picks)
{
    enum verdict verdict = VERDICT_STEP_ASIDE;
    int programs_errno = errno;
    struct error error;

    *picks = (struct picks){0};
    enum reason reason = prepare(question, line, profile, &error);
    if (reason == REASON_NONE)
        verdict = consult(question, picks);
    else
        journal_step_aside(question->key.type ? key_line(&question->key) : line, reason,
                           error.message);
    errno = programs_errno;
    return verdict;
}
