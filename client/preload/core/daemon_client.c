/* Asking a daemon, in a way that neither its absence nor its silence holds the program up. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <unistd.h>

#include "client/preload/core/digest.h"
#include "client/preload/core/settings.h"
#include "client/preload/core/trace.h"
#include "client/run/reasons.h"
#include "client/run/variables.h"
#include "proto/base/clock.h"
#include "proto/base/paths.h"
#include "proto/problem/known_errata.h"
#include "proto/wire/message.h"

#define SILENCE_MS 2000 /* after which the daemon is pinged, and after as long again is hung */
#define ANSWER_MS 30000 /* beyond any tuning: a daemon may have to find the node's GPUs first */
#define QUIET_MS 60000  /* for which a hung daemon is left alone */
#define PROBE_INTERVAL_MS 250
#define PROBE_MS 10
#define MAX_PROBED_SILENCES 3
#define MAX_FAILURES_IN_A_ROW 3
#define NOTICEABLE_WAIT_US 2000000

struct daemon {
    _Atomic(pretune_client *) client;
    _Atomic int64_t quiet_until_ms;
    _Atomic int64_t next_probe_ms;
    atomic_int silences;
    _Atomic uint64_t announced; /* a bit for each GPU that it knows the program is on */
    struct digest digest;
};

/* The one that the program was started with, and the user's own if that one cannot tune for it. */
static struct daemon first;
static struct daemon own;
static atomic_bool has_no_own;

static _Atomic int64_t waited_us;
static _Atomic int64_t waited_for_tuning_us;
static _Thread_local bool awaits_tuning;
static atomic_int failures_in_a_row;

/* 0 before the first telling, and INT64_MAX during one. */
static _Atomic int64_t reasons_due_ms;

/* The first ping comes after as long a wait as is noticeable. */
static void on_ping(void)
{
    if (awaits_tuning)
        trace_waiting();
}

/* `socket_path` is NULL for the default. */
static void connect_daemon(struct daemon *daemon, const char *socket_path)
{
    pretune_client_options options = PRETUNE_CLIENT_OPTIONS_INIT;
    pretune_client *none = NULL;
    pretune_client *client;

    options.socket_path = socket_path;
    options.timeout_ms = SILENCE_MS;
    if (pretune_client_open(&options, &client) != PRETUNE_OK)
        return;
    client->pings = true;
    client->on_ping = on_ping;
    if (!atomic_compare_exchange_strong(&daemon->client, &none, client))
        pretune_client_close(client);
}

/* Has `pretune run` start it, since the program must not find children that are not its own. */
static bool find_own_daemon(void)
{
    const char *folder = state_get()->run_folder;
    struct timeval timeout = {.tv_sec = ANSWER_MS / 1000};
    char path[PATH_MAX];
    struct error ignored;

    if (own.client || has_no_own || !folder || !path_format(path, "%s/" RUN_LAUNCHER, folder))
        return own.client;
    struct connection *launcher = connection_open(path, SILENCE_MS, &ignored);
    ssize_t length = -1;
    if (launcher) {
        setsockopt(launcher->stream.fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout);
        length = TEMP_FAILURE_RETRY(recv(launcher->stream.fd, path, sizeof path - 1, MSG_WAITALL));
    }
    connection_close(launcher);
    has_no_own = length <= 0;
    if (length > 0) {
        path[length] = '\0';
        connect_daemon(&own, path);
    }
    return own.client;
}

/* A question as a query. It points into itself and into the question. */
struct query_parts {
    Pretune__Query query;
    Pretune__LibrarySet libraries;
    Pretune__Constraints constraints;
    Pretune__ProgramUse program;
    char *line;
};

static Pretune__Query *query_for(const struct question *question, struct query_parts *parts)
{
    const struct host_library *library = question->library;
    Pretune__Query *query = &parts->query;

    *parts = (struct query_parts){PRETUNE__QUERY__INIT, PRETUNE__LIBRARY_SET__INIT,
                                  question->constraints, PRETUNE__PROGRAM_USE__INIT,
                                  (char *)key_line(&question->key)};
    parts->libraries.cudnn_id = (char *)library->set.cudnn_id;
    parts->libraries.cublaslt_id = (char *)library->set.cublaslt_id;
    parts->libraries.cudnn_path = (char *)library->set.cudnn_path;
    parts->libraries.cublaslt_path = (char *)library->set.cublaslt_path;
    parts->libraries.cudnn_version = (char *)library->cudnn_version;
    parts->libraries.cublaslt_version = (char *)library->cublaslt_version;
    parts->program.searches = question->searches;
    parts->program.takes_library_choice = question->takes_library_choice;
    parts->program.frozen = state_get()->frozen;
    query->n_problems = 1;
    query->problems = &parts->line;
    query->mode = PRETUNE__MODE__LOOKUP;
    query->constraints = &parts->constraints;
    query->device = (char *)question->device.uuid;
    query->libraries = &parts->libraries;
    query->program = &parts->program;
    query->max_candidates = question->max_candidates;
    query->short_list = query->want_plan = question->max_candidates == 0;
    query->uncounted = question->is_guess;
    query->keep_missed = !question->is_guess;
    return query;
}

static void leave_alone(struct daemon *daemon)
{
    daemon->quiet_until_ms = clock_ms() + QUIET_MS;
    daemon->silences++;
}

/* A request that gets no response. Only a plan is of use to another process at once, and only this
 * process's own connection can say that it is running. */
static bool send_unanswered(pretune_client *client, Pretune__Request *request, struct error *error)
{
    bool can_wait =
        request->body_case == PRETUNE__REQUEST__BODY_QUERY ||
        (request->body_case == PRETUNE__REQUEST__BODY_KEEP && request->keep->entry->n_plans == 0);

    return (can_wait && outbox_add(&state_get()->counters->outbox, client, request)) ||
           client_tell(client, request, error);
}

static void tell(struct daemon *daemon, Pretune__Request *request)
{
    int programs_errno = errno;
    struct error error;

    if (daemon->client && clock_ms() >= daemon->quiet_until_ms &&
        !send_unanswered(daemon->client, request, &error) && error.status == STATUS_TIMEOUT)
        leave_alone(daemon);
    errno = programs_errno;
}

/* The connection that says so stays open in the pool until the process ends. */
static void announce(struct daemon *daemon, const struct device_facts *device)
{
    Pretune__PresenceRequest body = PRETUNE__PRESENCE_REQUEST__INIT;
    Pretune__Request request = PRETUNE__REQUEST__INIT;
    uint64_t bit = UINT64_C(1) << device->handle % MAX_DEVICES;
    char *uuid = (char *)device->uuid;

    if (atomic_fetch_or(&daemon->announced, bit) & bit)
        return;
    body.stage = PRETUNE__STAGE__RUNNING;
    body.n_devices = 1;
    body.devices = &uuid;
    request.body_case = PRETUNE__REQUEST__BODY_PRESENCE;
    request.presence = &body;
    tell(daemon, &request);
}

/* A certain miss is only reported, for the counts and the backlog. Its status is then STATUS_MISS.
 */
static Pretune__Response *send_query(struct daemon *daemon, const struct question *question,
                                     int64_t wait_ms, bool uncounted, struct error *error)
{
    Pretune__Request request = PRETUNE__REQUEST__INIT;
    pretune_client *client = daemon->client;
    struct query_parts parts;
    Pretune__Query *query = query_for(question, &parts);

    query->mode = wait_ms > 0 ? PRETUNE__MODE__WAIT : PRETUNE__MODE__LOOKUP;
    query->deadline_ms = (uint32_t)wait_ms;
    query->uncounted |= uncounted;
    query->silent = wait_ms == 0 && !question->is_guess && !question->searches &&
                    digest_rules_out(&daemon->digest, client, question);
    request.body_case = PRETUNE__REQUEST__BODY_QUERY;
    request.query = query;

    if (query->silent) {
        if (send_unanswered(client, &request, error))
            error_set(error, STATUS_MISS, "not in the cache");
        return NULL;
    }
    return client_exchange(client, &request, clock_ms() + wait_ms + ANSWER_MS, NULL, error);
}

/* Engine numbers and plans mean something else elsewhere, and cuDNN does not notice. */
static bool check_entry(const struct question *question, const Pretune__Entry *entry,
                        struct error *error)
{
    const Pretune__Environment *environment = entry ? entry->environment : NULL;
    const struct library_set *set = &question->library->set;
    const struct device_facts *device = &question->device;

    if (!environment || entry->n_candidates == 0 ||
        strcmp(entry->problem, question->key.canonical) != 0 ||
        strcmp(environment->cudnn_id, set->cudnn_id) != 0 ||
        strcmp(environment->cublaslt_id, set->cublaslt_id) != 0)
        return fail(error, STATUS_FAILED, "the daemon's answer does not fit the question");
    if (strcmp(environment->gpu, device->name) != 0 || environment->sm_count != device->sm_count ||
        environment->compute_capability != device->compute_capability ||
        (environment->profile && *device->uuid))
        return fail(error, STATUS_FAILED, "the daemon answers for %s%s, and the program has %s",
                    environment->profile ? "a profile of " : "", environment->gpu, device->name);
    return true;
}

static enum reason reason_for(Pretune__Status status, bool responded)
{
    switch (status) {
    case STATUS_MISS:
        return REASON_NOT_CACHED;
    case STATUS_TIMEOUT:
        return responded ? REASON_OUT_OF_TIME : REASON_SILENT_DAEMON;
    case STATUS_NO_DAEMON:
        return REASON_NO_DAEMON;
    case STATUS_UNSUPPORTED:
        return REASON_NO_CANDIDATE;
    case STATUS_SHORTAGE:
        return REASON_SHORTAGE;
    case STATUS_DENIED:
        return REASON_DENIED;
    case STATUS_FAILED:
        return responded ? REASON_TUNING_FAILED : REASON_BAD_ANSWER;
    default:
        return REASON_BAD_ANSWER;
    }
}

static bool answers_ping_at_once(const char *socket_path)
{
    pretune_client_options options = PRETUNE_CLIENT_OPTIONS_INIT;
    pretune_client *client;
    struct error ignored;

    options.socket_path = socket_path;
    options.timeout_ms = PROBE_MS;
    bool answers =
        pretune_client_open(&options, &client) == PRETUNE_OK && client_ping(client, &ignored);
    pretune_client_close(client);
    return answers;
}

/* The program hears of no ban meanwhile, so a daemon that has only stalled is asked again as soon
 * as it answers. One that keeps stalling is left alone. */
static bool is_left_alone(struct daemon *daemon)
{
    if (clock_ms() >= daemon->quiet_until_ms)
        return false;
    if (daemon->silences > MAX_PROBED_SILENCES || clock_ms() < daemon->next_probe_ms)
        return true;
    daemon->next_probe_ms = clock_ms() + PROBE_INTERVAL_MS;
    if (!answers_ping_at_once(daemon->client->socket_path))
        return true;
    daemon->quiet_until_ms = 0;
    return false;
}

static void ask_daemon(struct daemon *daemon, const struct question *question, int64_t wait_ms,
                       bool uncounted, struct reply *reply)
{
    if (daemon->client)
        announce(daemon, &question->device);
    message_free(reply->response);
    *reply = (struct reply){
        .bans = reply->bans, .reason = REASON_SILENT_DAEMON, .is_from_own_daemon = daemon == &own};
    if (reply->bans.count == 0)
        bans_add(&reply->bans,
                 known_errata_find(question->key.canonical, question->library->cudnn_version));
    if (!daemon->client || is_left_alone(daemon)) {
        error_set(&reply->error, STATUS_TIMEOUT, "the daemon did not answer a moment ago");
        return;
    }
    const Pretune__Response *response = reply->response =
        send_query(daemon, question, wait_ms, uncounted, &reply->error);
    for (size_t i = 0; response && i < response->n_excluded; i++)
        bans_add(&reply->bans, response->excluded[i]);
    if (response && response->status == STATUS_OK) {
        const Pretune__Entry *entry =
            response->body_case == PRETUNE__RESPONSE__BODY_ANSWER ? response->answer->entry : NULL;
        reply->entry = check_entry(question, entry, &reply->error) ? entry : NULL;
        reply->reason = reply->entry ? REASON_NONE : REASON_BAD_ANSWER;
        return;
    }
    if (response)
        error_set(&reply->error, response->status, "%s", response->message);
    reply->reason = reason_for(reply->error.status, response);
    if (reply->reason == REASON_NOT_CACHED && response && !question->is_guess)
        daemon->digest.misses++;
    if (reply->reason == REASON_SILENT_DAEMON)
        leave_alone(daemon);
}

void ask_ahead(const struct question *question, struct reply *reply)
{
    struct question guess = *question;

    guess.is_guess = true;
    if (!first.client)
        connect_daemon(&first, NULL);
    ask_daemon(&first, &guess, 0, true, reply);
    if (!reply->entry && own.client)
        ask_daemon(&own, &guess, 0, true, reply);
}

void ask_free_reply(struct reply *reply)
{
    message_free(reply->response);
    bans_free(&reply->bans);
}

void ask_to_keep(const struct question *question, const Pretune__Entry *entry)
{
    Pretune__KeepRequest body = PRETUNE__KEEP_REQUEST__INIT;
    Pretune__Request request = PRETUNE__REQUEST__INIT;
    Pretune__Environment environment = PRETUNE__ENVIRONMENT__INIT;
    Pretune__Entry whole = *entry;
    struct query_parts parts;

    environment.gpu = (char *)question->device.name;
    environment.compute_capability = question->device.compute_capability;
    environment.sm_count = question->device.sm_count;
    environment.profile = !*question->device.uuid;
    whole.environment = &environment;
    body.query = query_for(question, &parts);
    body.entry = &whole;
    request.body_case = PRETUNE__REQUEST__BODY_KEEP;
    request.keep = &body;
    tell(question->went_to_own_daemon ? &own : &first, &request);
}

void ask_to_count_calls(const struct question *question, uint64_t calls)
{
    Pretune__Request request = PRETUNE__REQUEST__INIT;
    struct query_parts parts;

    request.body_case = PRETUNE__REQUEST__BODY_QUERY;
    request.query = query_for(question, &parts);
    request.query->silent = request.query->uncounted = true;
    parts.program.calls = calls;
    tell(question->went_to_own_daemon ? &own : &first, &request);
}

static void tell_reasons(void)
{
    struct error error;

    if (!first.client)
        connect_daemon(&first, NULL);
    if (first.client && clock_ms() >= first.quiet_until_ms &&
        !reasons_tell(state_get()->counters, first.client, &error) &&
        error.status == STATUS_TIMEOUT)
        leave_alone(&first);
}

/* In a run, `pretune run` tells for all. */
void ask_tell_reasons(void)
{
    int64_t due_ms = reasons_due_ms;

    if (!state_get()->run_folder && clock_ms() >= due_ms &&
        atomic_compare_exchange_strong(&reasons_due_ms, &due_ms, INT64_MAX)) {
        tell_reasons();
        reasons_due_ms = clock_ms() + REASONS_INTERVAL_MS;
    }
}

__attribute__((destructor)) static void tell_last_reasons(void)
{
    int64_t due_ms = atomic_exchange(&reasons_due_ms, INT64_MAX);

    if (due_ms != 0 && due_ms != INT64_MAX)
        tell_reasons();
}

/* A GPU that no worker can use, as in exclusive-process mode, would cost each problem a start. */
static int64_t budget_left_ms(void)
{
    return failures_in_a_row >= MAX_FAILURES_IN_A_ROW
               ? 0
               : MAX(state_get()->wait_ms - waited_us / 1000, 0);
}

static void count_wait(int64_t spent_us)
{
    waited_us += spent_us;
    state_get()->counters->waited_us += (uint64_t)spent_us;
    if (awaits_tuning &&
        atomic_fetch_add(&waited_for_tuning_us, spent_us) + spent_us > NOTICEABLE_WAIT_US)
        trace_waiting();
    awaits_tuning = false;
}

void ask(const struct question *question, enum asking asking, struct reply *reply)
{
    bool may_wait = asking != ASK_LOOKUP;
    bool uncounted = asking == ASK_AGAIN_WAITING;
    int64_t wait_ms = may_wait ? budget_left_ms() : 0;
    double started_us = clock_us();
    bool had_own = own.client;

    if (!first.client)
        connect_daemon(&first, NULL);
    awaits_tuning = wait_ms > 0;
    /* One that cannot tune for this program may still have hits for it. */
    ask_daemon(&first, question, had_own ? 0 : wait_ms, uncounted, reply);
    bool cannot_tune = reply->reason == REASON_DENIED || reply->reason == REASON_BAD_ANSWER;
    if (!reply->entry && (had_own || (cannot_tune && find_own_daemon())))
        ask_daemon(&own, question, wait_ms, uncounted, reply);

    if (reply->reason == REASON_NOT_CACHED && may_wait)
        reply->reason = REASON_OUT_OF_TIME;
    reply->follows_failures = failures_in_a_row >= MAX_FAILURES_IN_A_ROW;
    if (reply->reason == REASON_TUNING_FAILED)
        failures_in_a_row++;
    else if (reply->entry && !reply->response->answer->cached)
        failures_in_a_row = 0;
    count_wait((int64_t)(clock_us() - started_us));
}
