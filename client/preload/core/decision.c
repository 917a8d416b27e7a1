/* From a problem's line to what the program is offered: the run's earlier choice for it, or else
 * the daemon's, which then becomes the run's. A program that needs the same choices in every run
 * gets the library's own, which no tuning or import can change, unless a lock file holds them. */
#include <errno.h>
#include <inttypes.h>

#include "client/preload/core/lookup.h"
#include "client/preload/core/settings.h"
#include "client/preload/core/trace.h"
#include "client/run/lock_file.h"
#include "proto/base/clock.h"
#include "proto/result/candidate.h"
#include "proto/types/conv.h"
#include "proto/wire/message.h"

static struct lock_file run_choices;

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
    return run_counters_claim(state_get()->counters, lock_file_hash(asked), claim) == CLAIM_LIBRARY;
}

/* NULL if the run has not met the question. */
static json_t *recall(const json_t *asked, bool *is_full)
{
    if (!asked || !state_get()->lock_file_path)
        return NULL;
    if (is_left_to_library(asked, CLAIM_NONE))
        return json_array();
    state_lock(LOCK_CHOICES);
    run_choices.path = state_get()->lock_file_path;
    json_t *found = lock_file_find(&run_choices, asked);
    *is_full = lock_file_are_full(&run_choices);
    state_unlock(LOCK_CHOICES);
    return found;
}

/* Whether a lock is to hold that the library chooses. Any other reason is a fault that may pass. */
static bool is_lockable(const struct reply *reply)
{
    enum reason reason = reply->reason;

    return state_get()->has_lock && (reason == REASON_NONE || reason == REASON_NOT_CACHED ||
                                     (reason == REASON_OUT_OF_TIME && !reply->follows_failures) ||
                                     reason == REASON_NO_CANDIDATE);
}

/* Another rank may have got there first, with the same or another result. */
static json_t *settle(json_t *asked, const Pretune__Entry *entry, const struct reply *reply)
{
    const struct state *state = state_get();
    json_t *proposed = picks_describe(entry);
    struct error error = {STATUS_OK, ""};

    /* Under --strict a miss fails the call, so it does not become the run's choice. */
    if (!asked || !state->lock_file_path || (!entry && state->strict))
        return proposed;
    if (is_left_to_library(asked, entry || is_lockable(reply) ? CLAIM_FILE : CLAIM_LIBRARY)) {
        json_array_clear(proposed);
        return proposed;
    }
    state_lock(LOCK_CHOICES);
    run_choices.path = state->lock_file_path;
    json_t *settled = entry || !state->has_lock || is_lockable(reply)
                          ? lock_file_settle(&run_choices, asked, proposed, &error)
                          : lock_file_find(&run_choices, asked);
    state_unlock(LOCK_CHOICES);
    /* A run replays a read-only lock from a copy. Without a run it is simply not extended. */
    if (error.status != STATUS_OK && (error.status != STATUS_DENIED || state->run_folder))
        trace_choice_lost(&error);
    json_decref(proposed);
    return settled;
}

static enum verdict go_without(const struct question *question, enum reason reason,
                               const char *detail)
{
    const char *line = key_line(&question->key);

    trace_step_aside(line, reason, detail);
    /* That the libraries have nothing to offer is an answer, and the program's own to hear. */
    if (!state_get()->strict || reason == REASON_NO_CANDIDATE)
        return VERDICT_STEP_ASIDE;
    trace_strict_error(line, reason, detail);
    return VERDICT_FAIL;
}

static void count(const struct reply *reply)
{
    const Pretune__Response *response = reply->response;
    struct run_counters *counters = state_get()->counters;

    if (reply->entry && response->answer->cached) {
        counters->hits++;
        counters->provisional += response->answer->provisional;
    } else if (reply->reason == REASON_NOT_CACHED || reply->reason == REASON_OUT_OF_TIME ||
               (response && reply->reason != REASON_BAD_ANSWER &&
                reply->reason != REASON_NO_CANDIDATE)) {
        trace_miss(response ? response->other_libraries : "");
        counters->tuned += reply->entry != NULL;
    }
}

/* Why the program gets the library's own list whatever the cache holds, or REASON_NONE. */
static enum reason reason_for_library_list(const struct question *question)
{
    bool is_convolution = question->key.type->syntax == &conv_syntax;

    if (question->framework.deterministic && !state_get()->has_lock)
        return REASON_DETERMINISTIC;
    return question->asks_for_all || (!is_convolution && !question->framework.is_torch &&
                                      framework_stores_positions())
               ? REASON_POSITIONS
               : REASON_NONE;
}

static bool may_wait(const struct question *question)
{
    const struct state *state = state_get();

    if (!state->waits_for_all)
        return state->wait_ms > 0 && question->searches;
    return state->wait_ms > 0 && (question->key.type->class != CLASS_MATMUL || state->wait_matmul);
}

/* A lock is to hold a choice, and what the program's own search picks can differ in each run. */
static void ask_or_wait(const struct question *question, const struct search_test *test,
                        struct reply *reply)
{
    const struct state *state = state_get();

    ask(question, state->waits_for_all ? ASK_WAITING : ASK_LOOKUP, reply);
    bool is_untuned = reply->reason == REASON_NOT_CACHED ||
                      (state->has_lock && reply->entry && reply->response->answer->provisional);
    if (state->waits_for_all || !is_untuned ||
        (test && !state->has_lock && !test->is_slow(question, test->context)))
        return;
    ask(question, ASK_AGAIN_WAITING, reply);
}

/* A provisional entry is a short part of the library's list. That is known to do for PyTorch, in
 * the mode in which it was made. Other programs may hold positions in the list, and get all of it.
 */
static bool may_offer(const struct question *question, const struct reply *reply)
{
    const Pretune__StockCost *stock = reply->entry ? reply->entry->stock : NULL;

    if (!reply->entry || question->takes_library_choice)
        return false;
    return !reply->response->answer->provisional ||
           (question->framework.is_torch && question->searches == (stock && stock->search_ms > 0));
}

static void read_stored_picks(const struct question *question, const Pretune__Entry *entry,
                              struct picks *picks)
{
    json_t *stored = picks_describe(entry);

    picks_free(picks);
    picks_read(stored, entry, question->key.exact, picks);
    json_decref(stored);
}

static enum verdict conclude(const struct question *question, const struct reply *reply,
                             json_t *choices, struct picks *picks)
{
    const char *line = key_line(&question->key);
    const Pretune__Answer *answer = reply->entry ? reply->response->answer : NULL;

    picks_read(choices, reply->entry, question->key.exact, picks);
    const Pretune__Candidate *ban = picks_remove_banned(picks, &reply->bans, question->family);
    if (picks->count > 0) {
        trace_served(line, !answer ? "locked" : answer->cached ? "hit" : "tuned", choices);
        return VERDICT_SERVE;
    }
    if (ban)
        return go_without(question, REASON_BANNED, ban->reason);
    if (!answer)
        return go_without(question, reply->reason, reply->error.message);
    read_stored_picks(question, reply->entry, picks);
    enum reason reason = reason_for_library_list(question);
    if (reason != REASON_NONE)
        trace_step_aside(line, reason, "the program needs the same choices in every run");
    else if (answer->provisional)
        trace_served(line, "hit", choices);
    else if (choices)
        return go_without(question, REASON_LOCKED,
                          "the run has settled on the library's own choice");
    else
        return go_without(question, REASON_RUN_FULL, "the run holds its limit of choices");
    return VERDICT_STEP_ASIDE;
}

/* Frees the reply. */
static void take_reply(struct reply *reply, struct decision *decision)
{
    static const uint32_t misses = 1U << REASON_NOT_CACHED | 1U << REASON_OUT_OF_TIME |
                                   1U << REASON_SHORTAGE | 1U << REASON_TUNING_FAILED;

    decision->is_miss = misses & 1U << reply->reason;
    decision->feeds_daemon = (reply->entry || decision->is_miss) && !state_get()->frozen;
    if (reply->entry && reply->entry->stock) {
        decision->stock.heuristics_ms = reply->entry->stock->heuristics_ms;
        decision->stock.building_ms = reply->entry->stock->building_ms;
        decision->stock.search_ms = reply->entry->stock->search_ms;
    }
    decision->bans = reply->bans;
    message_free(reply->response);
}

/* The daemon is asked even about a settled question, for the plans and to keep what it misses. */
static void consult(struct question *question, const struct search_test *test,
                    struct decision *decision)
{
    const struct state *state = state_get();
    bool keeps_list = reason_for_library_list(question) != REASON_NONE;
    json_t *asked = keeps_list ? NULL : describe(question);
    bool is_full = false;
    struct reply reply = {0};

    question->searches = question->framework.searches && !question->key.is_opaque && !keeps_list;
    /* Settling finds an earlier choice too, but only after the wait. */
    json_t *choices =
        may_wait(question) || state->strict || state->has_lock ? recall(asked, &is_full) : NULL;
    question->takes_library_choice = keeps_list || (choices && json_array_size(choices) == 0);
    if (may_wait(question) && !choices && !is_full)
        ask_or_wait(question, test, &reply);
    else
        ask(question, ASK_LOOKUP, &reply);
    question->went_to_own_daemon = reply.is_from_own_daemon;
    count(&reply);
    if (!choices)
        choices = settle(asked, may_offer(question, &reply) ? reply.entry : NULL, &reply);
    decision->verdict = conclude(question, &reply, choices, &decision->picks);
    take_reply(&reply, decision);
    json_decref(choices);
    json_decref(asked);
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
    trace_record(key_line(&question->key));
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

void decide(struct question *question, const char *line, descriptor profile,
            const struct search_test *test, struct decision *decision)
{
    int programs_errno = errno;
    double started_us = clock_us();
    struct error error;

    *decision = (struct decision){VERDICT_STEP_ASIDE, .stock = PRETUNE__STOCK_COST__INIT};
    enum reason reason = prepare(question, line, profile, &error);
    if (reason == REASON_NONE) {
        consult(question, test, decision);
        trace_asked(question);
        trace_gain(question, started_us - clock_us());
    } else {
        trace_step_aside(question->key.type ? key_line(&question->key) : line, reason,
                         error.message);
    }
    errno = programs_errno;
}

void decision_free(struct decision *decision)
{
    picks_free(&decision->picks);
    bans_free(&decision->bans);
}

struct bans decide_bans(struct question *question, const char *line, descriptor profile)
{
    int programs_errno = errno;
    struct reply reply = {0};
    struct error ignored;

    if (prepare(question, line, profile, &ignored) == REASON_NONE)
        ask_ahead(question, &reply);
    message_free(reply.response);
    errno = programs_errno;
    return reply.bans;
}

double decision_stock_us(const struct decision *decision, const struct question *question)
{
    const Pretune__StockCost *stock = &decision->stock;

    return 1e3 * (question->framework.searches && stock->search_ms > 0
                      ? stock->search_ms
                      : stock->heuristics_ms + stock->building_ms);
}
