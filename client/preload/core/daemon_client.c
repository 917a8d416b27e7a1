#include "client/preload/core/daemon_client.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <unistd.h>

#include "client/preload/core/digest.h"
#include "client/preload/core/settings.h"
#include "client/run/run_statistics.h"
#include "client/run/variables.h"
#include "proto/base/clock.h"
#include "proto/base/paths.h"
#include "proto/problem/known_errata.h"
#include "proto/wire/message.h"

#define SILENCE_MS 2000     /* a daemon is pinged after this long, and is hung after twice that */
#define ANSWER_MS 30000     /* on top of any tuning: a daemon may have to find its GPUs first */
#define SUSPENSION_MS 60000 /* for this long nothing is sent to a hung daemon */
#define PROBE_INTERVAL_MS 250
#define PROBE_MS 10
#define MAX_PROBED_SILENCES 3
#define MAX_FAILURES_IN_A_ROW 3
#define NOTICEABLE_WAIT_US 2000000

struct daemon {
    _Atomic(pretune_client *) client;
    _Atomic int64_t suspended_until_ms;
    _Atomic int64_t next_probe_ms;
    atomic_int silences;
    _Atomic uint64_t announced; /* a bit for each GPU that it knows the program to use */
    struct digest digest;
};

/* `first` is the daemon that the program was started with. `own` is the user's own, which is used
 * if the first cannot tune for the program. */
static struct daemon first;
static struct daemon own;
static atomic_bool has_no_own;

static _Atomic int64_t waited_us;
static _Atomic int64_t waited_for_tuning_us;
static _Thread_local bool awaits_tuning;
static atomic_int failures_in_a_row;

/* When the reasons may be sent again. It is 0 before the first time, and INT64_MAX while a thread
 * is sending them. */
static _Atomic int64_t reasons_due_ms;

/* Tells the user, once in a run, what the program is waiting for. */
static void explain_wait(void)
{
    const struct settings *settings = settings_get();

    if (settings->quiet || !run_counters_say_once(settings->counters, SAID_WAITING))
        return;
    dprintf(STDERR_FILENO,
            "pretune: waiting while new problems are tuned, for up to %g s in all; %s\n",
            (double)settings->wait_ms / 1e3,
            settings->waits_for_all
                ? "--wait asks for that"
                : "this replaces the program's own search, unless --no-wait is given");
}

/* By the time of the first ping, the wait has become long enough to notice. */
static void on_ping(void)
{
    if (awaits_tuning)
        explain_wait();
}

/* Returns NULL on failure. `socket_path` is NULL for the default sockets. */
static pretune_client *open_client(const char *socket_path, uint32_t timeout_ms)
{
    pretune_client_options options = PRETUNE_CLIENT_OPTIONS_INIT;
    pretune_client *client;

    options.socket_path = socket_path;
    options.timeout_ms = timeout_ms;
    return pretune_client_open(&options, &client) == PRETUNE_OK ? client : NULL;
}

/* Gives the daemon a client unless it has one. */
static void connect_daemon(struct daemon *daemon, const char *socket_path)
{
    pretune_client *client = daemon->client ? NULL : open_client(socket_path, SILENCE_MS);
    pretune_client *none = NULL;

    if (!client)
        return;
    client->pings = true;
    client->on_ping = on_ping;
    if (!atomic_compare_exchange_strong(&daemon->client, &none, client))
        pretune_client_close(client);
}

/* Connects to the user's own daemon, and says whether there is one. `pretune run` is asked to start
 * it, since the program must not find children that are not its own. */
static bool find_own_daemon(void)
{
    const char *folder = settings_get()->run_folder;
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

/* The messages of a query. They point at each other and into the lookup. */
struct query_parts {
    Pretune__Query query;
    Pretune__LibrarySet libraries;
    Pretune__Constraints constraints;
    Pretune__ProgramUse program;
    Pretune__Constraints replacing;
    char *line;
};

static Pretune__Query *query_for(const struct lookup *lookup, struct query_parts *parts)
{
    const struct host_library *library = lookup->library;
    Pretune__Query *query = &parts->query;

    *parts = (struct query_parts){PRETUNE__QUERY__INIT, PRETUNE__LIBRARY_SET__INIT,
                                  lookup->constraints,  PRETUNE__PROGRAM_USE__INIT,
                                  lookup->replacing,    (char *)key_line(&lookup->key)};
    parts->libraries.cudnn_id = (char *)library->set.cudnn_id;
    parts->libraries.cublaslt_id = (char *)library->set.cublaslt_id;
    parts->libraries.cudnn_path = (char *)library->set.cudnn_path;
    parts->libraries.cublaslt_path = (char *)library->set.cublaslt_path;
    parts->libraries.cudnn_version = (char *)library->cudnn_version;
    parts->libraries.cublaslt_version = (char *)library->cublaslt_version;
    parts->program.searches = lookup->searches;
    parts->program.takes_library_choice = lookup->takes_library_choice;
    parts->program.frozen = settings_get()->frozen;
    parts->program.of_call = lookup->replacing.libraries ? &parts->constraints : NULL;
    parts->program.skips_rewrites =
        !settings_get()->waits_for_all && !settings_get()->has_lock_file;
    query->n_problems = 1;
    query->problems = &parts->line;
    query->mode = PRETUNE__MODE__LOOKUP;
    query->constraints = lookup->replacing.libraries ? &parts->replacing : &parts->constraints;
    query->device = (char *)lookup->device.uuid;
    query->libraries = &parts->libraries;
    query->program = &parts->program;
    query->max_candidates = lookup->max_candidates;
    query->short_list = query->want_plan = lookup->max_candidates == 0;
    query->uncounted = lookup->is_speculative || lookup->is_repeat;
    query->any_size = lookup->key.dynamic && lookup->is_speculative;
    query->keep_missed = !lookup->is_speculative;
    return query;
}

static void suspend(struct daemon *daemon)
{
    daemon->suspended_until_ms = clock_ms() + SUSPENSION_MS;
    daemon->silences++;
}

/* Sends a request that gets no response, through the run's outbox if it can wait. A plan cannot,
 * since another process may need it at once. Nor can a presence, which must come on this process's
 * own connection. */
static bool send_unanswered(pretune_client *client, Pretune__Request *request, struct error *error)
{
    bool can_wait =
        request->body_case == PRETUNE__REQUEST__BODY_QUERY ||
        (request->body_case == PRETUNE__REQUEST__BODY_KEEP && request->keep->entry->n_plans == 0);

    return (can_wait && outbox_add(&settings_get()->counters->outbox, client, request)) ||
           client_notify(client, request, error);
}

static void notify(struct daemon *daemon, Pretune__Request *request)
{
    int programs_errno = errno;
    struct error error;

    if (daemon->client && clock_ms() >= daemon->suspended_until_ms &&
        !send_unanswered(daemon->client, request, &error) && error.status == STATUS_TIMEOUT)
        suspend(daemon);
    errno = programs_errno;
}

/* Tells the daemon, once for each GPU, that the program is running there. That holds as long as the
 * connection, which stays open in the pool until the process ends. */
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
    notify(daemon, &request);
}

/* Returns the response, or NULL. A miss that the digest shows to be certain is only reported, for
 * the counts and the backlog, and `error` then has STATUS_MISS. */
static Pretune__Response *send_query(struct daemon *daemon, const struct lookup *lookup,
                                     int64_t wait_ms, bool uncounted, struct error *error)
{
    Pretune__Request request = PRETUNE__REQUEST__INIT;
    pretune_client *client = daemon->client;
    struct query_parts parts;
    Pretune__Query *query = query_for(lookup, &parts);

    query->mode = wait_ms > 0 ? PRETUNE__MODE__WAIT : PRETUNE__MODE__LOOKUP;
    query->deadline_ms = (uint32_t)wait_ms;
    query->uncounted |= uncounted;
    query->silent = wait_ms == 0 && !lookup->is_speculative && !lookup->searches &&
                    digest_rules_out(&daemon->digest, client, lookup);
    request.body_case = PRETUNE__REQUEST__BODY_QUERY;
    request.query = query;

    if (query->silent) {
        if (send_unanswered(client, &request, error))
            error_set(error, STATUS_MISS, "not in the cache");
        return NULL;
    }
    return client_exchange(client, &request, clock_ms() + wait_ms + ANSWER_MS, NULL, error);
}

/* Checks that the entry is for this problem, these libraries and this GPU. Engine numbers and plans
 * mean something else elsewhere, and cuDNN does not notice. */
static bool check_entry(const struct lookup *lookup, const Pretune__Entry *entry,
                        struct error *error)
{
    const Pretune__Environment *environment = entry ? entry->environment : NULL;
    const struct library_set *set = &lookup->library->set;
    const struct device_facts *device = &lookup->device;

    if (!environment || entry->n_candidates == 0 ||
        strcmp(entry->problem, lookup->key.canonical) != 0 ||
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
    pretune_client *client = open_client(socket_path, PROBE_MS);
    struct error ignored;
    bool answers = client && client_ping(client, &ignored);

    pretune_client_close(client);
    return answers;
}

/* While a daemon is suspended the program hears of no ban, so one that has only stalled is asked
 * again as soon as it answers a ping. One that keeps stalling stays suspended. */
static bool is_suspended(struct daemon *daemon)
{
    if (clock_ms() >= daemon->suspended_until_ms)
        return false;
    if (daemon->silences > MAX_PROBED_SILENCES || clock_ms() < daemon->next_probe_ms)
        return true;
    daemon->next_probe_ms = clock_ms() + PROBE_INTERVAL_MS;
    if (!answers_ping_at_once(daemon->client->socket_path))
        return true;
    daemon->suspended_until_ms = 0;
    return false;
}

static void add_known_errata(const struct lookup *lookup, struct bans *bans)
{
    Pretune__Environment environment = PRETUNE__ENVIRONMENT__INIT;
    const Pretune__Candidate *ban;

    environment.compute_capability = lookup->device.compute_capability;
    environment.cudnn_version = (char *)lookup->library->cudnn_version;
    environment.cublaslt_version = (char *)lookup->library->cublaslt_version;
    for (size_t cursor = 0;
         (ban = known_errata_next(lookup->key.canonical, &environment, &cursor));)
        bans_add(bans, ban);
}

static void ask_daemon(struct daemon *daemon, const struct lookup *lookup, int64_t wait_ms,
                       bool uncounted, struct daemon_reply *reply)
{
    if (daemon->client)
        announce(daemon, &lookup->device);
    message_free(reply->response);
    *reply = (struct daemon_reply){
        .bans = reply->bans, .reason = REASON_SILENT_DAEMON, .is_from_own_daemon = daemon == &own};
    if (reply->bans.count == 0)
        add_known_errata(lookup, &reply->bans);
    if (!daemon->client || is_suspended(daemon)) {
        error_set(&reply->error, STATUS_TIMEOUT, "the daemon did not answer a moment ago");
        return;
    }
    const Pretune__Response *response = reply->response =
        send_query(daemon, lookup, wait_ms, uncounted, &reply->error);
    for (size_t i = 0; response && i < response->n_excluded; i++)
        bans_add(&reply->bans, response->excluded[i]);
    if (response && response->status == STATUS_OK) {
        const Pretune__Entry *entry =
            response->body_case == PRETUNE__RESPONSE__BODY_ANSWER ? response->answer->entry : NULL;
        reply->entry = check_entry(lookup, entry, &reply->error) ? entry : NULL;
        reply->reason = reply->entry ? REASON_NONE : REASON_BAD_ANSWER;
        return;
    }
    if (response)
        error_set(&reply->error, response->status, "%s", response->message);
    reply->reason = reason_for(reply->error.status, response);
    if (reply->reason == REASON_NOT_CACHED && response && !lookup->is_speculative)
        daemon->digest.misses++;
    if (reply->reason == REASON_SILENT_DAEMON)
        suspend(daemon);
}

void daemon_client_ask_speculatively(const struct lookup *lookup, struct daemon_reply *reply)
{
    struct lookup speculative = *lookup;

    speculative.is_speculative = true;
    connect_daemon(&first, NULL);
    ask_daemon(&first, &speculative, 0, true, reply);
    if (!reply->entry && own.client)
        ask_daemon(&own, &speculative, 0, true, reply);
}

void daemon_client_free_reply(struct daemon_reply *reply)
{
    message_free(reply->response);
    bans_free(&reply->bans);
}

void daemon_client_send_entry(const struct lookup *lookup, const Pretune__Entry *entry)
{
    Pretune__KeepRequest body = PRETUNE__KEEP_REQUEST__INIT;
    Pretune__Request request = PRETUNE__REQUEST__INIT;
    Pretune__Environment environment = PRETUNE__ENVIRONMENT__INIT;
    Pretune__Entry whole = *entry;
    struct query_parts parts;

    environment.gpu = (char *)lookup->device.name;
    environment.compute_capability = lookup->device.compute_capability;
    environment.sm_count = lookup->device.sm_count;
    environment.profile = !*lookup->device.uuid;
    whole.environment = &environment;
    body.query = query_for(lookup, &parts);
    body.entry = &whole;
    request.body_case = PRETUNE__REQUEST__BODY_KEEP;
    request.keep = &body;
    notify(lookup->went_to_own_daemon ? &own : &first, &request);
}

void daemon_client_send_calls(const struct lookup *lookup, uint64_t calls)
{
    Pretune__Request request = PRETUNE__REQUEST__INIT;
    struct query_parts parts;

    request.body_case = PRETUNE__REQUEST__BODY_QUERY;
    request.query = query_for(lookup, &parts);
    request.query->silent = request.query->uncounted = true;
    parts.program.calls = calls;
    notify(lookup->went_to_own_daemon ? &own : &first, &request);
}

static void send_reasons(void)
{
    struct error error;

    connect_daemon(&first, NULL);
    if (first.client && clock_ms() >= first.suspended_until_ms &&
        !run_statistics_send(settings_get()->counters, first.client, &error) &&
        error.status == STATUS_TIMEOUT)
        suspend(&first);
}

void daemon_client_send_reasons(void)
{
    int64_t due_ms = reasons_due_ms;

    if (!settings_get()->run_folder && clock_ms() >= due_ms &&
        atomic_compare_exchange_strong(&reasons_due_ms, &due_ms, INT64_MAX)) {
        send_reasons();
        reasons_due_ms = clock_ms() + RUN_STATISTICS_INTERVAL_MS;
    }
}

__attribute__((destructor)) static void send_last_reasons(void)
{
    int64_t due_ms = atomic_exchange(&reasons_due_ms, INT64_MAX);

    if (due_ms != 0 && due_ms != INT64_MAX)
        send_reasons();
}

/* Returns how long a lookup may wait. That is 0 once tuning keeps failing, since on a GPU that no
 * worker can use, as in exclusive-process mode, each problem would wait for a worker to start. */
static int64_t budget_left_ms(void)
{
    return failures_in_a_row >= MAX_FAILURES_IN_A_ROW
               ? 0
               : MAX(settings_get()->wait_ms - waited_us / 1000, 0);
}

static void count_wait(int64_t spent_us)
{
    waited_us += spent_us;
    settings_get()->counters->waited_us += (uint64_t)spent_us;
    if (awaits_tuning &&
        atomic_fetch_add(&waited_for_tuning_us, spent_us) + spent_us > NOTICEABLE_WAIT_US)
        explain_wait();
    awaits_tuning = false;
}

void daemon_client_ask(const struct lookup *lookup, enum ask_mode mode, struct daemon_reply *reply)
{
    bool may_wait = mode != ASK_CACHE_ONLY;
    bool uncounted = mode == ASK_AGAIN_WAITING;
    int64_t wait_ms = may_wait ? budget_left_ms() : 0;
    double started_us = clock_us();
    bool had_own = own.client;

    connect_daemon(&first, NULL);
    awaits_tuning = wait_ms > 0;
    /* A daemon that cannot tune for this program may still have hits for it. */
    ask_daemon(&first, lookup, had_own ? 0 : wait_ms, uncounted, reply);
    bool cannot_tune = reply->reason == REASON_DENIED || reply->reason == REASON_BAD_ANSWER;
    if (!reply->entry && (had_own || (cannot_tune && find_own_daemon())))
        ask_daemon(&own, lookup, wait_ms, uncounted, reply);

    if (reply->reason == REASON_NOT_CACHED && may_wait)
        reply->reason = REASON_OUT_OF_TIME;
    reply->follows_failures = failures_in_a_row >= MAX_FAILURES_IN_A_ROW;
    if (reply->reason == REASON_TUNING_FAILED || reply->reason == REASON_SHORTAGE)
        failures_in_a_row++;
    else if (reply->entry && !reply->response->answer->cached)
        failures_in_a_row = 0;
    count_wait((int64_t)(clock_us() - started_us));
}
