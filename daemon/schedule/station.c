#include "daemon/schedule/station.h"

#include <sys/param.h>
#include <unistd.h>
#include <utlist.h>

#include "daemon/cache/plans.h"
#include "daemon/channel.h"
#include "daemon/log.h"
#include "daemon/schedule/history.h"
#include "daemon/schedule/process.h"
#include "daemon/settings.h"
#include "proto/memory.h"
#include "proto/stream.h"

struct search {
    struct slot *slot;
    struct needs needs;
    struct history history;
    bool plans_only; /* the ranking is there, and only plans for the exact graph are missing */
    double started_us;
    bool wrong_result; /* of the fault that the worker is being ended for */
    station_done *done;
    void *context;
};

struct station {
    struct device device;
    Pretune__LibrarySet *libraries;
    Pretune__Environment *environment; /* with the versions that its worker last reported */

    struct process *worker;
    enum {
        WORKER_STARTING,
        WORKER_IDLE,
        WORKER_BUSY,
        WORKER_RETIRING, /* its end is no fault of any search */
    } state;
    uv_timer_t idle_timer;

    struct search *search; /* NULL when idle */
    struct station *next;
};

static struct station *stations;

static void advance(struct station *station);

uint64_t station_default_workspace(const struct device *device)
{
    return device->memory_bytes / 4;
}

const struct device *station_device(const struct station *station)
{
    return &station->device;
}

static bool serves(const struct station *station, const struct device *device,
                   const Pretune__LibrarySet *libraries)
{
    return strcmp(station->device.uuid, device->uuid) == 0 &&
           strcmp(station->libraries->cudnn_id, libraries->cudnn_id) == 0 &&
           strcmp(station->libraries->cublaslt_id, libraries->cublaslt_id) == 0;
}

struct station *station_for(const struct device *device, const Pretune__LibrarySet *libraries)
{
    struct station *station = stations;

    while (station && !serves(station, device, libraries))
        station = station->next;
    if (!station) {
        station = NEW(struct station);
        uv_timer_init(uv_default_loop(), &station->idle_timer);
        LL_PREPEND(stations, station);
    }
    /* The same build may have moved, and the newest path is the likeliest to exist. */
    message_free(station->libraries);
    station->libraries = must(message_copy(&libraries->base));
    station->device = *device;
    return station;
}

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

static void finish(struct station *station, Pretune__Entry *entry, const struct error *error)
{
    struct search *search = station->search;

    station->search = NULL;
    if (station->worker && station->state == WORKER_BUSY) {
        station->state = WORKER_IDLE;
        process_unwatch(station->worker);
        uv_timer_start(&station->idle_timer, on_idle, settings.idle_timeout_ms, 0);
    }
    history_free(&search->history);
    search->done(search->context, entry, error);
    free(search);
}

static void on_result(struct station *station, const Pretune__Entry *result)
{
    const struct slot *slot = station->search->slot;
    bool plans_only = station->search->plans_only;

    /* The entry was cleared in the meantime. */
    if (plans_only && !slot->entry) {
        station->state = WORKER_IDLE;
        advance(station);
        return;
    }
    Pretune__Entry entry = plans_only ? *slot->entry : *result;

    entry.n_plans = 0;
    entry.type = (char *)slot->type->name;
    entry.problem = (char *)slot->problem;
    entry.environment = station->environment;
    entry.tuning_ms = (clock_us() - station->search->started_us) / 1e3 +
                      (slot->entry ? slot->entry->tuning_ms : 0);

    Pretune__Entry *whole = must(message_copy(&entry.base));
    plans_adopt(whole, result);
    if (slot->entry)
        plans_adopt(whole, slot->entry);
    finish(station, whole, NULL);
}

static void on_failure(struct station *station, const Pretune__Failure *failure)
{
    bool starting = station->state == WORKER_STARTING;
    struct error error;
    Pretune__Status status = failure->status == STATUS_SHORTAGE ? STATUS_SHORTAGE : STATUS_FAILED;

    /* The libraries' files are not where this daemon can read them. */
    if (starting && failure->status == STATUS_INVALID)
        status = STATUS_DENIED;
    error_set(&error, status, "%s%s", starting ? "the worker cannot start: " : "",
              failure->message);
    if (starting && error.status == STATUS_FAILED)
        inventory_doubt();
    if (starting || error.status == STATUS_FAILED)
        retire(station);
    finish(station, NULL, &error);
}

/* Results are stored under the key that the request gave, so the worker must be what that says. */
static bool check_environment(const struct station *station, const Pretune__Environment *found,
                              struct error *error)
{
    const struct device *device = &station->device;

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
    Pretune__Environment environment = *found;
    struct error error;

    if (!check_environment(station, found, &error)) {
        retire(station);
        finish(station, NULL, &error);
        return;
    }
    environment.gpu = station->device.name;
    environment.compute_capability = station->device.compute_capability;
    environment.sm_count = station->device.sm_count;
    environment.profile = station->device.profile_json != NULL;
    message_free(station->environment);
    station->environment = must(message_copy(&environment.base));
    station->state = WORKER_IDLE;
    log_info("started a worker for %s with cuDNN %s (%s) and cuBLASLt %s", station->device.name,
             found->cudnn_version, station->libraries->cudnn_path, found->cublaslt_version);
    advance(station);
}

/* False if a busy worker has no business sending it. */
static bool on_progress(struct station *station, const Pretune__Report *report)
{
    struct search *search = station->search;

    switch (report->body_case) {
    case PRETUNE__REPORT__BODY_STEP:
        history_step(&search->history, report->step->candidate);
        process_watch(station->worker, report->step->allowance_ms);
        return true;
    case PRETUNE__REPORT__BODY_SETTLED:
        history_settle(&search->history, report->settled);
        return true;
    case PRETUNE__REPORT__BODY_FAULT:
        search->wrong_result = report->fault->wrong_result;
        process_kill(station->worker, report->fault->cause);
        return true;
    case PRETUNE__REPORT__BODY_RESULT:
        on_result(station, report->result);
        return true;
    default:
        return false;
    }
}

/* False if the worker has no business sending it now. */
static bool take_report(struct station *station, const Pretune__Report *report)
{
    if (!station->search)
        return false;
    if (report->body_case == PRETUNE__REPORT__BODY_FAILURE)
        on_failure(station, report->failure);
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
    struct search *search = station->search;
    char host[HOST_NAME_MAX + 1] = "";
    char origin[256];

    if (end->from_outside)
        history_step(&search->history, NULL);
    log_warning("%.300s: %s: %s", search->slot->problem,
                search->history.current ? search->history.current->algo : "the worker", end->cause);

    Pretune__Candidate *banned = history_fault(&search->history, end->cause, search->wrong_result);
    search->wrong_result = false;
    if (!banned)
        return;
    gethostname(host, sizeof host - 1);
    snprintf(origin, sizeof origin, "%s %s", host, station->device.uuid);
    index_ban(search->slot, station->environment, banned, origin);
    log_warning("%.300s: %s is banned", search->slot->problem, banned->algo);
}

static void on_end(void *context, const struct process_end *end)
{
    struct station *station = context;
    struct error error;

    station->worker = NULL;
    uv_timer_stop(&station->idle_timer);
    if (!station->search)
        return;
    if (station->state == WORKER_BUSY)
        record_fault(station, end);
    if (station->state == WORKER_STARTING) {
        error_set(&error, STATUS_FAILED, "the worker %s as it started", end->cause);
        finish(station, NULL, &error);
    } else if (history_is_hopeless(&station->search->history)) {
        error_set(&error, STATUS_FAILED, "gave up after %d workers failed; the last: %s",
                  station->search->history.faults, end->cause);
        finish(station, NULL, &error);
    } else {
        advance(station);
    }
}

static void start_worker(struct station *station)
{
    const struct device *device = &station->device;
    const char *arguments[] = {station->libraries->cudnn_path, station->libraries->cublaslt_path,
                               device->profile_json, NULL};
    /* CUDA takes a MIG instance only by its own name. */
    const char *gpu = strncmp(device->alias, "MIG-", 4) == 0 ? device->alias : device->uuid;
    struct error error;

    station->state = WORKER_STARTING;
    station->worker = process_start(arguments, device->profile_json ? "" : gpu,
                                    (struct process_owner){on_report, on_end, station}, &error);
    if (!station->worker)
        finish(station, NULL, &error);
}

/* A fault calls for a whole search, which can take its culprit out of the ranking. */
static void list_planned(struct search *search, Pretune__Job *job)
{
    const Pretune__Entry *entry = search->slot->entry;

    if (search->needs.graph && search->history.faults == 0 &&
        coverage_holds(entry, &search->needs)) {
        struct short_list missing = plans_missing(entry, job->constraints, search->needs.graph);
        for (size_t i = 0; i < missing.count; i++)
            job->planned[job->n_planned++] = entry->candidates[missing.items[i].place];
    }
    search->plans_only = job->n_planned > 0;
}

static void send_job(struct station *station)
{
    struct search *search = station->search;
    Pretune__Candidate *planned[MAX_SHORT_LIST];
    Pretune__Job job = PRETUNE__JOB__INIT;

    job.problem = (char *)search->slot->problem;
    job.effort = search->needs.effort;
    job.constraints = &search->needs.constraints;
    job.workspace_cap_bytes =
        MAX(job.constraints->workspace_limit_bytes, station_default_workspace(&station->device));
    job.exact = search->needs.graph ? (char *)search->needs.graph : "";
    job.hurried = search->needs.hurried;
    job.planned = planned;
    list_planned(search, &job);
    history_brief(&search->history, &job);
    uv_timer_stop(&station->idle_timer);
    station->state = WORKER_BUSY;
    process_send(station->worker, &job);
}

/* A worker that is starting or retiring calls this again when it has. */
static void advance(struct station *station)
{
    if (!station->worker)
        start_worker(station);
    else if (station->state == WORKER_IDLE)
        send_job(station);
}

void station_search(struct station *station, struct slot *slot, const struct needs *needs,
                    station_done *done, void *context)
{
    struct search *search = NEW(struct search);

    *search =
        (struct search){slot, *needs, .started_us = clock_us(), .done = done, .context = context};
    /* Extending a search never lowers its entry's effort. */
    if (slot->entry && slot->entry->effort > needs->effort)
        search->needs.effort = slot->entry->effort;
    history_begin(&search->history, slot->entry, &slot->bans);
    station->search = search;
    advance(station);
}
