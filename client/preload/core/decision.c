#include "client/preload/core/decision.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/param.h>

#include "client/preload/core/daemon_client.h"
#include "client/preload/core/host_gpu.h"
#include "client/preload/core/mutexes.h"
#include "client/preload/core/settings.h"
#include "client/preload/core/trace.h"
#include "client/run/lock_file.h"
#include "proto/base/clock.h"
#include "proto/types/conv.h"
#include "proto/wire/message.h"

static struct lock_file lock_file;

/* Returns the lookup as the key of a lock file's line. */
static json_t *lock_file_key(const struct lookup *lookup)
{
    const Pretune__Constraints *constraints = &lookup->constraints;
    const struct library_set *set = &lookup->library->set;
    char limits[160];
    struct text text = text_on(limits, sizeof limits);

    if (constraints->has_workspace_limit)
        text_add(&text, "workspace=%" PRIu64 " ", constraints->workspace_limit_bytes);
    text_add(&text, "without=%u", constraints->excluded_notes);
    if (constraints->allow_down_convert)
        text_add(&text, " down_convert");
    if (lookup->is_launch)
        text_add(&text, " launch=%s libraries=%u replacement_without=%u", lookup->family,
                 lookup->replacing.libraries, lookup->replacing.excluded_notes);
    return json_pack("{ss ss ss ss ss}", "gpu", lookup->device.name, "cudnn", set->cudnn_id,
                     "cublaslt", set->cublaslt_id, "problem", key_line(&lookup->key), "limits",
                     limits);
}

/* Makes the claim, and says whether the run's first claim leaves the choice to the library. */
static bool is_left_to_library(const json_t *line_key, enum claim claim)
{
    return run_counters_claim(settings_get()->counters, lock_file_hash(line_key), claim) ==
           CLAIM_LIBRARY;
}

/* Returns the choices that the run has made for the key, or NULL if it has made none. A launch that
 * a read-only lock file lacks stays as it is, so that tuning cannot change its bits. */
static json_t *find_earlier_choices(const struct lookup *lookup, const json_t *line_key,
                                    bool *is_full)
{
    if (!line_key || !settings_get()->lock_file_path)
        return NULL;
    if (is_left_to_library(line_key, CLAIM_NONE))
        return json_array();
    mutexes_lock(MUTEX_LOCK_FILE);
    lock_file.path = settings_get()->lock_file_path;
    json_t *found = lock_file_find(&lock_file, line_key);
    *is_full = lock_file_is_full(&lock_file);
    mutexes_unlock(MUTEX_LOCK_FILE);
    return !found && lookup->is_launch && settings_get()->is_lock_read_only ? json_array() : found;
}

/* Says whether the user's lock file is to record that the library chooses. Any reason that is not
 * named here is a fault that may pass. */
static bool is_lockable(const struct daemon_reply *reply)
{
    enum reason reason = reply->reason;

    return settings_get()->has_lock_file &&
           (reason == REASON_NONE || reason == REASON_NOT_CACHED ||
            (reason == REASON_OUT_OF_TIME && !reply->follows_failures) ||
            reason == REASON_NO_CANDIDATE);
}

/* A product that is launched as it is costs no more than without pretune, so --strict allows it.
 * Nor does it fail the attention of a job with changing lengths: which of those reach cuDNN depends
 * on the order that they come in, so no earlier run can have met them all. */
static bool fails_on_miss(const struct lookup *lookup)
{
    bool is_attention = lookup->framework.is_torch && lookup->key.is_attention;

    return settings_get()->strict && !lookup->is_launch &&
           !(is_attention && settings_get()->counters->attention_moved > 0);
}

/* Proposes the answer's candidates as the run's choices, or with NULL the library's own, and
 * returns the choices that hold. Another rank may have got there first, with the same or another
 * result. */
static json_t *agree_on_choices(const struct lookup *lookup, json_t *line_key,
                                const Pretune__Answer *answer, const struct daemon_reply *reply)
{
    const struct settings *settings = settings_get();
    json_t *proposed = candidate_list_to_json(answer);
    struct error error = {STATUS_OK, ""};

    /* Under --strict a miss fails the call, so it does not become the run's choice. */
    if (!line_key || !settings->lock_file_path || (!answer && fails_on_miss(lookup)))
        return proposed;
    if (is_left_to_library(line_key, answer || is_lockable(reply) ? CLAIM_FILE : CLAIM_LIBRARY)) {
        json_array_clear(proposed);
        return proposed;
    }
    mutexes_lock(MUTEX_LOCK_FILE);
    lock_file.path = settings->lock_file_path;
    json_t *agreed = answer || !settings->has_lock_file || is_lockable(reply)
                         ? lock_file_find_or_add(&lock_file, line_key, proposed, &error)
                         : lock_file_find(&lock_file, line_key);
    mutexes_unlock(MUTEX_LOCK_FILE);
    /* A run replays a read-only lock file from a copy. Without a run it is just not extended. */
    if (error.status != STATUS_OK && (error.status != STATUS_DENIED || settings->run_folder))
        trace_choice_lost(&error);
    json_decref(proposed);
    return agreed;
}

static enum decision_action step_aside_or_fail(const struct lookup *lookup, enum reason reason,
                                               const char *detail)
{
    const char *line = key_line(&lookup->key);

    if (!lookup->is_repeat)
        trace_step_aside(line, reason, detail);
    /* That the libraries have no candidate is an answer, which the original call gives too. */
    if (!fails_on_miss(lookup) || reason == REASON_NO_CANDIDATE)
        return DECISION_STEP_ASIDE;
    trace_strict_error(line, reason, detail);
    return DECISION_FAIL;
}

static void count_reply(const struct daemon_reply *reply)
{
    const Pretune__Response *response = reply->response;
    struct run_counters *counters = settings_get()->counters;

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

/* Returns why the program gets the library's own list whatever the cache holds, or REASON_NONE. */
static enum reason reason_for_library_list(const struct lookup *lookup)
{
    bool is_convolution = lookup->key.type->syntax == &conv_syntax;

    if (lookup->framework.deterministic && !settings_get()->has_lock_file)
        return REASON_DETERMINISTIC;
    return lookup->asks_for_all ||
                   (!is_convolution && !lookup->framework.is_torch && framework_stores_positions())
               ? REASON_POSITIONS
               : REASON_NONE;
}

static bool may_wait(const struct lookup *lookup)
{
    const struct settings *settings = settings_get();

    if (!settings->waits_for_all)
        return settings->wait_ms > 0 && lookup->searches;
    return settings->wait_ms > 0 &&
           (lookup->key.type->class != CLASS_MATMUL || settings->wait_matmul);
}

/* Asks the daemon, and on a miss waits for tuning if --wait says so or the program's own search is
 * slow. With the user's lock file it waits however fast that search is, and for a provisional entry
 * too, since what the search finds can differ in each run. */
static void ask_or_wait(const struct lookup *lookup, const struct search_test *test,
                        struct daemon_reply *reply)
{
    const struct settings *settings = settings_get();

    daemon_client_ask(lookup, settings->waits_for_all ? ASK_WAITING : ASK_CACHE_ONLY, reply);
    bool is_untuned =
        reply->reason == REASON_NOT_CACHED ||
        (settings->has_lock_file && reply->entry && reply->response->answer->provisional);
    if (settings->waits_for_all || !is_untuned ||
        (test && !settings->has_lock_file && !test->is_slow(lookup, test->context)))
        return;
    daemon_client_ask(lookup, ASK_AGAIN_WAITING, reply);
}

/* Says whether the reply's entry may be served. A provisional entry is a short part of the
 * library's list, which is known to be enough for PyTorch in the mode in which it was made. Other
 * programs may hold positions in the list, and get all of it. */
static bool may_serve(const struct lookup *lookup, const struct daemon_reply *reply)
{
    const Pretune__StockCost *stock = reply->entry ? reply->entry->stock : NULL;

    if (!reply->entry || lookup->takes_library_choice)
        return false;
    return !reply->response->answer->provisional ||
           (lookup->framework.is_torch && lookup->searches == (stock && stock->search_ms > 0));
}

static void read_stored_candidates(const struct lookup *lookup, const Pretune__Answer *answer,
                                   struct candidate_list *candidates)
{
    json_t *stored = candidate_list_to_json(answer);

    candidate_list_free(candidates);
    candidate_list_from_json(stored, answer, lookup->key.exact, candidates);
    json_decref(stored);
}

/* Reads the run's choices into `candidates`, removes what is banned, and traces the outcome. */
static enum decision_action choose_action(const struct lookup *lookup,
                                          const struct daemon_reply *reply, json_t *choices,
                                          struct candidate_list *candidates)
{
    const char *line = key_line(&lookup->key);
    const Pretune__Answer *answer = reply->entry ? reply->response->answer : NULL;

    candidate_list_from_json(choices, answer, lookup->key.exact, candidates);
    const Pretune__Candidate *ban =
        candidate_list_remove_banned(candidates, &reply->bans, lookup->family);
    if (candidates->count > 0) {
        if (!lookup->is_repeat)
            trace_served(line, !answer ? "locked" : answer->cached ? "hit" : "tuned", choices);
        return DECISION_SERVE;
    }
    if (ban)
        return step_aside_or_fail(lookup, REASON_BANNED, ban->reason);
    if (!answer)
        return step_aside_or_fail(lookup, reply->reason, reply->error.message);
    read_stored_candidates(lookup, answer, candidates);
    if (lookup->is_repeat)
        return DECISION_STEP_ASIDE;
    enum reason reason = reason_for_library_list(lookup);
    if (reason != REASON_NONE)
        trace_step_aside(line, reason, "the program needs the same choices in every run");
    else if (answer->provisional)
        trace_served(line, "hit", choices);
    else if (choices)
        return step_aside_or_fail(lookup, REASON_LOCKED,
                                  "the run has settled on the library's own choice");
    else
        return step_aside_or_fail(lookup, REASON_RUN_FULL, "the run holds its limit of choices");
    return DECISION_STEP_ASIDE;
}

static void take_library_choices(const Pretune__Answer *answer, struct decision *decision)
{
    decision->library_choice_count = MIN(answer->n_library_choices, NUMERICAL_CLASSES);
    for (size_t i = 0; i < decision->library_choice_count; i++) {
        const Pretune__Candidate *sent = answer->library_choices[i];
        struct library_choice *choice = &decision->library_choices[i];
        *choice = (struct library_choice){"", sent->algo_id, sent->library_rank, sent->notes,
                                          sent->time_us};
        snprintf(choice->algo, sizeof choice->algo, "%s", sent->algo);
    }
}

/* Moves what the decision needs out of the reply, and frees the rest. */
static void take_reply(struct daemon_reply *reply, struct decision *decision)
{
    static const uint32_t misses = 1U << REASON_NOT_CACHED | 1U << REASON_OUT_OF_TIME |
                                   1U << REASON_SHORTAGE | 1U << REASON_TUNING_FAILED;

    decision->is_miss = misses & 1U << reply->reason;
    decision->reports_to_daemon = (reply->entry || decision->is_miss) && !settings_get()->frozen;
    decision->cache = decision->is_miss ? CACHE_MISSED : CACHE_UNKNOWN;
    if (reply->entry) {
        decision->cache = reply->response->answer->provisional ? CACHE_PROVISIONAL : CACHE_TUNED;
        take_library_choices(reply->response->answer, decision);
    }
    if (reply->entry && reply->entry->stock) {
        decision->stock.heuristics_ms = reply->entry->stock->heuristics_ms;
        decision->stock.building_ms = reply->entry->stock->building_ms;
        decision->stock.search_ms = reply->entry->stock->search_ms;
    }
    decision->bans = reply->bans;
    message_free(reply->response);
}

/* The daemon is asked even if the run has made its choices, to get their plans and so that a miss
 * goes into its backlog. */
static void look_up(struct lookup *lookup, const struct search_test *test,
                    struct decision *decision)
{
    const struct settings *settings = settings_get();
    bool keeps_list = reason_for_library_list(lookup) != REASON_NONE;
    json_t *line_key = keeps_list ? NULL : lock_file_key(lookup);
    bool is_full = false;
    struct daemon_reply reply = {0};

    lookup->searches = lookup->framework.searches && !lookup->key.is_opaque &&
                       !lookup->key.is_attention && !keeps_list;
    /* agree_on_choices() finds earlier choices too, but only after the wait. */
    json_t *choices = may_wait(lookup) || settings->strict || settings->has_lock_file
                          ? find_earlier_choices(lookup, line_key, &is_full)
                          : NULL;
    lookup->takes_library_choice = keeps_list || (choices && json_array_size(choices) == 0);
    if (may_wait(lookup) && !choices && !is_full)
        ask_or_wait(lookup, test, &reply);
    else
        daemon_client_ask(lookup, ASK_CACHE_ONLY, &reply);
    lookup->went_to_own_daemon = reply.is_from_own_daemon;
    if (!lookup->is_repeat)
        count_reply(&reply);
    if (!choices)
        choices = agree_on_choices(
            lookup, line_key, may_serve(lookup, &reply) ? reply.response->answer : NULL, &reply);
    decision->action = choose_action(lookup, &reply, choices, &decision->candidates);
    take_reply(&reply, decision);
    json_decref(choices);
    json_decref(line_key);
}

/* Fills in the lookup's key and GPU. Returns why it cannot be looked up, or REASON_NONE. */
static enum reason prepare(struct lookup *lookup, const char *line, descriptor profile,
                           struct error *error)
{
    if (!key_read(line, &lookup->key, error))
        return REASON_NOT_CAPTURED;
    if (lookup->key.has_empty_tensor) {
        error_set(error, STATUS_INVALID, "a tensor is empty");
        return REASON_NOT_CAPTURED;
    }
    trace_record(key_line(&lookup->key));
    if (settings_disable_type(lookup->key.type)) {
        error_set(error, STATUS_OK, "PRETUNE_DISABLE names %s", lookup->key.type->name);
        return REASON_DISABLED;
    }
    lookup->constraints.excluded_notes |= settings_get()->excluded_notes;
    lookup->replacing.excluded_notes |= settings_get()->excluded_notes;
    if (!lookup->is_launch && lookup->key.type->syntax != &conv_syntax)
        lookup->replacing.libraries = 0;
    return (profile ? host_gpu_facts_of_profile(&lookup->library->vendor, profile, &lookup->device,
                                                error)
                    : host_gpu_facts(host_gpu_ordinal(), &lookup->device, error))
               ? REASON_NONE
               : REASON_NO_DEVICE;
}

void decision_make(struct lookup *lookup, const char *line, descriptor profile,
                   const struct search_test *test, struct decision *decision)
{
    int programs_errno = errno;
    double started_us = clock_us();
    struct error error;

    *decision = (struct decision){DECISION_STEP_ASIDE, .stock = PRETUNE__STOCK_COST__INIT};
    enum reason reason = prepare(lookup, line, profile, &error);
    if (reason == REASON_NONE) {
        look_up(lookup, test, decision);
        trace_asked(lookup);
        trace_gain(lookup, started_us - clock_us());
    } else if (!lookup->is_repeat) {
        trace_step_aside(lookup->key.type ? key_line(&lookup->key) : line, reason, error.message);
    }
    errno = programs_errno;
}

void decision_free(struct decision *decision)
{
    candidate_list_free(&decision->candidates);
    bans_free(&decision->bans);
}

struct bans decision_find_bans(struct lookup *lookup, const char *line, descriptor profile)
{
    int programs_errno = errno;
    struct daemon_reply reply = {0};
    struct error ignored;

    if (prepare(lookup, line, profile, &ignored) == REASON_NONE)
        daemon_client_ask_speculatively(lookup, &reply);
    message_free(reply.response);
    errno = programs_errno;
    return reply.bans;
}

double decision_stock_us(const struct decision *decision, const struct lookup *lookup)
{
    const Pretune__StockCost *stock = &decision->stock;

    return 1e3 * (lookup->framework.searches && stock->search_ms > 0
                      ? stock->search_ms
                      : stock->heuristics_ms + stock->building_ms);
}
