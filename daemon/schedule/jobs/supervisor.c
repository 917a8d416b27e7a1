#include "daemon/schedule/jobs/supervisor.h"

#include <unistd.h>
#include <utlist.h>

#include "daemon/base/channel.h"
#include "daemon/base/log.h"
#include "daemon/cache/changes.h"
#include "daemon/schedule/gpus/presence.h"
#include "daemon/schedule/workers/backoff.h"
#include "daemon/settings/settings.h"
#include "proto/base/memory.h"
#include "proto/wire/worker_link.h"

#define BRIEF_IDLE_MS 300 /* long enough for the next job to be handed out */

struct station {
    struct lane *lane;
    struct process *worker;
    const Pretune__LibrarySet *libraries; /* the worker's */
    Pretune__Environment *environment;    /* with the versions that it reported */
    enum {
        WORKER_STARTING,
        WORKER_IDLE,
        WORKER_BUSY,
        WORKER_RETIRING, /* its end is no fault of any search */
    } state;
    uv_timer_t idle_timer;
    struct turn turn;

    struct assignment *assignment; /* NULL when idle */
    bool wrong_result;             /* of the fault that the worker is being ended for */
    bool was_background;           /* the last assignment */
    bool is_over;                  /* the assignment is done once the worker has gone */
    struct error outcome;
    struct station *next;
};

static void advance(struct station *station);

static void retire(struct station *station)
{
    uv_timer_stop(&station->idle_timer);
    station->state = WORKER_RETIRING;
    process_kill(station->worker, "was retired");
}

static void on_idle(uv_timer_t *timer)
{
    retire(CONTAINER_OF(timer, struct station, idle_timer));
}

static void hand_back(struct station *station, const struct error *error)
{
    struct assignment *assignment = station->assignment;

    station->assignment = NULL;
    station->is_over = false;
    assignment->done(assignment, error);
}

/* A crew holds gigabytes, and the program that it has warmed the cache for may be starting. */
static bool is_spare(const struct station *station)
{
    for (const struct station *other = station->lane->stations; other != station;
         other = other->next)
        if (other->worker && other->state != WORKER_RETIRING &&
            other->libraries == station->libraries)
            return true;
    return false;
}

/* In exclusive-process mode the client's program cannot start until the worker has gone. */
static void finish(struct station *station, const struct error *error)
{
    struct lane *lane = station->lane;
    bool exclusive = lane->lookout.exclusive;

    station->was_background = station->assignment->priority == PRIORITY_BACKGROUND;
    if (station->worker && station->state == WORKER_BUSY) {
        turns_end(&lane->turns, &station->turn);
        station->state = WORKER_IDLE;
        process_unwatch(station->worker);
        bool is_brief = exclusive || station->was_background || is_spare(station);
        uv_timer_start(&station->idle_timer, on_idle,
                       is_brief ? BRIEF_IDLE_MS : settings.idle_timeout_ms, 0);
    }
    if (!station->worker || !exclusive || (lane->backlog > 0 && station->state == WORKER_IDLE)) {
        hand_back(station, error);
        return;
    }
    station->is_over = true;
    station->outcome = error ? *error : (struct error){STATUS_OK, ""};
    retire(station);
}

static void on_failure(struct station *station, const Pretune__Failure *failure)
{
    bool starting = station->state == WORKER_STARTING;
    Pretune__Status status = failure->status;
    struct error error;

    /* The libraries' files are not where this daemon can read them. */
    if (starting && status == STATUS_INVALID)
        status = STATUS_DENIED;
    else if (status != STATUS_SHORTAGE && status != STATUS_INVALID)
        status = STATUS_FAILED;
    error_set(&error, status, "%s%s", starting ? "the worker cannot start: " : "",
              failure->message);
    if (starting && error.status == STATUS_FAILED) {
        inventory_doubt();
        backoff_note(backoff_of(station->lane, station->libraries), &error);
    }
    if (starting || error.status == STATUS_FAILED)
        retire(station);
    finish(station, &error);
}

/* Results are stored under the key that the request gave, so the worker must be what that says. */
static bool check_environment(const struct station *station, const Pretune__Environment *found,
                              struct error *error)
{
    const struct device *device = &station->lane->device;

    if (strcmp(found->cudnn_id, station->libraries->cudnn_id) != 0 ||
        strcmp(found->cublaslt_id, station->libraries->cublaslt_id) != 0)
        return fail(error, STATUS_DENIED,
                    "the daemon finds other builds at %s and %s than were asked for; if they were "
                    "upgraded, restart whatever named them",
                    station->libraries->cudnn_path, station->libraries->cublaslt_path);
    if (device->profile_json || (strcmp(found->gpu, device->name) == 0 &&
                                 found->compute_capability == device->compute_capability &&
                                 found->sm_count == device->sm_count))
        return true;
    inventory_doubt();
    return fail(error, STATUS_FAILED, "GPU %s has changed to %s; ask again", device->alias,
                found->gpu);
}

static void on_ready(struct station *station, const Pretune__Environment *found)
{
    const struct device *device = &station->lane->device;
    Pretune__Environment environment = inventory_environment(device, station->libraries);
    struct error error;

    if (!check_environment(station, found, &error)) {
        retire(station);
        finish(station, &error);
        return;
    }
    environment.cudnn_version = found->cudnn_version;
    environment.cublaslt_version = found->cublaslt_version;
    message_free(station->environment);
    station->environment = must(message_copy(&environment.base));
    station->state = WORKER_IDLE;
    backoff_note(backoff_of(station->lane, station->libraries), NULL);
    log_info("started a worker for %s with cuDNN %s (%s) and cuBLASLt %s", device->name,
             found->cudnn_version, station->libraries->cudnn_path, found->cublaslt_version);
    advance(station);
}

static void on_occupancy(struct station *station, const Pretune__Occupancy *occupancy)
{
    lookout_take(&station->lane->lookout, occupancy, station->state != WORKER_STARTING);
    process_watch(station->worker, WORKER_SLOW_STEP_MS);
}

static void on_granted(struct turn *granted)
{
    struct station *station = CONTAINER_OF(granted, struct station, turn);
    const struct lookout *lookout = &station->lane->lookout;
    Pretune__Order order = PRETUNE__ORDER__INIT;
    Pretune__Turn turn = PRETUNE__TURN__INIT;

    turn.shared = lookout->others;
    turn.others = lookout->others || !lookout->known;
    if (station->assignment)
        station->assignment->history.was_shared |=
            lookout->others || presence_covers(&station->lane->device);
    order.body_case = PRETUNE__ORDER__BODY_TURN;
    order.turn = &turn;
    process_send(station->worker, &order);
}

static void on_turn_report(struct station *station, bool wants_turn)
{
    if (wants_turn) {
        process_unwatch(station->worker);
        station->turn.priority = station->assignment->priority;
        turns_ask(&station->lane->turns, &station->turn);
    } else {
        process_watch(station->worker, WORKER_SLOW_STEP_MS);
        turns_end(&station->lane->turns, &station->turn);
    }
}

static bool on_result(struct station *station, const Pretune__Report *report)
{
    struct assignment *assignment = station->assignment;

    if (!assignment_take_result(assignment, report))
        return false;
    lookout_note_job(&station->lane->lookout, assignment->entry && assignment->entry->noisy);
    finish(station, NULL);
    return true;
}

static void on_fault(struct station *station, const Pretune__Fault *fault)
{
    struct error shortage;

    if (!fault->shortage) {
        station->wrong_result = fault->wrong_result;
        process_kill(station->worker, fault->cause);
        return;
    }
    error_set(&shortage, STATUS_SHORTAGE, "%s", fault->cause);
    retire(station);
    finish(station, &shortage);
}

/* False if a busy worker has no business sending it. */
static bool on_progress(struct station *station, const Pretune__Report *report)
{
    struct history *history = &station->assignment->history;

    switch (report->body_case) {
    case PRETUNE__REPORT__BODY_STEP:
        history_step(history, report->step->candidate);
        history->compiling = report->step->compiling;
        history->scouting = report->step->scouting;
        process_watch(station->worker, report->step->allowance_ms);
        return true;
    case PRETUNE__REPORT__BODY_SETTLED:
        history_settle(history, report->settled);
        return true;
    case PRETUNE__REPORT__BODY_WANTS_TURN:
        on_turn_report(station, report->wants_turn);
        return true;
    case PRETUNE__REPORT__BODY_FAULT:
        on_fault(station, report->fault);
        return true;
    case PRETUNE__REPORT__BODY_RESULT:
    case PRETUNE__REPORT__BODY_ENGINES:
        return on_result(station, report);
    default:
        return false;
    }
}

/* False if the worker has no business sending it now. */
static bool take_report(struct station *station, const Pretune__Report *report)
{
    if (!station->assignment)
        return false;
    if (report->body_case == PRETUNE__REPORT__BODY_FAILURE)
        on_failure(station, report->failure);
    else if (report->body_case == PRETUNE__REPORT__BODY_OCCUPANCY)
        on_occupancy(station, report->occupancy);
    else if (station->state == WORKER_STARTING && report->body_case == PRETUNE__REPORT__BODY_READY)
        on_ready(station, report->ready);
    else
        return station->state == WORKER_BUSY && on_progress(station, report);
    return true;
}

static void on_report(void *context, const Pretune__Report *report)
{
    struct station *station = context;

    if (!take_report(station, report))
        process_kill(station->worker, "sent a report out of turn");
}

static void record_fault(struct station *station, const struct process_end *end)
{
    struct history *history = &station->assignment->history;
    struct slot *slot = station->assignment->slot;
    char host[HOST_NAME_MAX + 1] = "";
    char origin[256];

    if (end->from_outside || (end->by_itself && history->compiling))
        history_step(history, NULL);
    log_warning("%.300s: %s: %s", slot->problem,
                history->current ? history->current->algo : "the worker", end->cause);

    Pretune__Candidate *banned = history_fault(history, end->cause, station->wrong_result);
    station->wrong_result = false;
    if (!banned)
        return;
    gethostname(host, sizeof host - 1);
    snprintf(origin, sizeof origin, "%s %s", host, station->lane->device.uuid);
    changes_ban(slot, station->environment, banned, origin, NULL, NULL);
    log_warning("%.300s: %s is banned", slot->problem, banned->algo);
}

static void on_end(void *context, const struct process_end *end)
{
    struct station *station = context;
    struct assignment *assignment = station->assignment;
    struct error error;

    log_debug("a worker of GPU %s %s", station->lane->device.alias, end->cause);
    station->worker = NULL;
    uv_timer_stop(&station->idle_timer);
    lookout_worker_ended(&station->lane->lookout);
    turns_end(&station->lane->turns, &station->turn);
    if (!assignment)
        return;
    if (station->state == WORKER_BUSY)
        record_fault(station, end);
    if (station->is_over) {
        hand_back(station, station->outcome.status == STATUS_OK ? NULL : &station->outcome);
    } else if (station->state == WORKER_STARTING) {
        error_set(&error, STATUS_FAILED, "the worker %s as it started", end->cause);
        backoff_note(backoff_of(station->lane, station->libraries), &error);
        finish(station, &error);
    } else if (history_is_hopeless(&assignment->history)) {
        error_set(&error, STATUS_FAILED, "gave up after %d workers failed; the last: %s",
                  assignment->history.faults, end->cause);
        finish(station, &error);
    } else {
        advance(station);
    }
}

static void watch_if_background(const struct station *station)
{
    if (station->assignment->priority == PRIORITY_BACKGROUND)
        lookout_watch(&station->lane->lookout);
}

static void start_worker(struct station *station)
{
    const struct device *device = &station->lane->device;
    const Pretune__LibrarySet *libraries = station->assignment->libraries;
    const char *mode = device->without_context ? WORKER_NO_CONTEXT_FLAG : NULL;
    const char *arguments[] = {libraries->cudnn_path, libraries->cublaslt_path,
                               device->profile_json ? device->profile_json : mode, NULL};
    struct error error;

    station->state = WORKER_STARTING;
    station->libraries = libraries;
    if (backoff_allows(backoff_of(station->lane, libraries), &error))
        station->worker =
            process_start(arguments, inventory_cuda_name(device),
                          (struct process_owner){on_report, on_end, station, false}, &error);
    if (!station->worker) {
        finish(station, &error);
        return;
    }
    lookout_worker_started(&station->lane->lookout);
    watch_if_background(station);
}

/* A worker that is starting or retiring calls this again when it has. */
static void advance(struct station *station)
{
    struct assignment *assignment = station->assignment;

    if (!station->worker) {
        start_worker(station);
    } else if (station->state == WORKER_IDLE && station->libraries != assignment->libraries) {
        retire(station);
    } else if (station->state == WORKER_IDLE) {
        uv_timer_stop(&station->idle_timer);
        station->state = WORKER_BUSY;
        message_free(assignment->environment);
        assignment->environment = must(message_copy(&station->environment->base));
        assignment_send(assignment, station->worker);
        watch_if_background(station);
    }
}

/* An idle worker with other libraries is left for them, unless the GPU takes only one. */
static struct station *find_station(struct lane *lane, const Pretune__LibrarySet *libraries)
{
    struct station *found = NULL;

    for (struct station *station = lane->stations; station; station = station->next) {
        if (station->assignment)
            continue;
        if (station->worker && (lane->lookout.exclusive ||
                                (station->state == WORKER_IDLE && station->libraries == libraries)))
            return station;
        if (!station->worker || station->state == WORKER_RETIRING)
            found = station;
    }
    if (found)
        return found;
    found = NEW(struct station);
    found->lane = lane;
    found->turn.on_granted = on_granted;
    uv_timer_init(uv_default_loop(), &found->idle_timer);
    LL_APPEND(lane->stations, found);
    return found;
}

void station_assign(struct assignment *assignment)
{
    struct station *station = find_station(assignment->lane, assignment->libraries);

    assignment_begin(assignment);
    station->assignment = assignment;
    advance(station);
}

bool station_interrupt(struct lane *lane, station_test *gives_way, const void *context)
{
    static const struct error interrupted = {STATUS_PENDING,
                                             "it has given way to a program or a client"};

    for (struct station *station = lane->stations; station; station = station->next) {
        if (station->assignment && !station->is_over && gives_way(station->assignment, context)) {
            retire(station);
            finish(station, &interrupted);
            return true;
        }
    }
    return false;
}

void station_retire_idle(struct lane *lane, bool only_background)
{
    for (struct station *station = lane->stations; station; station = station->next)
        if (station->worker && !station->assignment &&
            (station->was_background || !only_background))
            retire(station);
}

bool station_is_vacating(const struct lane *lane)
{
    for (const struct station *station = lane->stations; station; station = station->next)
        if (station->worker &&
            (station->state == WORKER_RETIRING ||
             (station->assignment && station->assignment->priority == PRIORITY_BACKGROUND)))
            return true;
    return false;
}
