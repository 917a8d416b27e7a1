/* A run goes through these steps:
 *
 *   1. advance() gets a worker with the right libraries, and sends it the order when it is ready.
 *   2. on_report() follows the worker's steps, and gets it the GPU's lock when it asks.
 *   3. A result or a failure leads to finish(), which hands the run back.
 *   4. If the worker dies before that, on_worker_end() records the fault, and step 1 follows. */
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
#include "proto/wire/message.h"
#include "proto/wire/worker_link.h"

#define BRIEF_IDLE_MS 300 /* long enough for the next job to be handed out */

struct supervisor {
    struct gpu_queue *gpu_queue;
    struct process *worker;
    const Pretune__LibrarySet *libraries; /* the worker's */
    struct backoff *backoff;              /* of workers with those */
    Pretune__Environment *environment;    /* with the versions that it reported */
    enum {
        WORKER_STARTING,
        WORKER_IDLE,
        WORKER_BUSY,
        WORKER_RETIRING, /* its end is no fault of any search */
    } state;
    uv_timer_t idle_timer;
    struct gpu_lock_waiter lock_waiter;

    struct job_run *run; /* NULL when idle */
    bool wrong_result;   /* of the fault that the worker is being ended for */
    bool was_background; /* its last run was background work */
    bool is_over;        /* the run gets `outcome` once the worker has gone */
    struct error outcome;
    struct supervisor *next;
};

static void advance(struct supervisor *supervisor);
static void on_granted(struct gpu_lock_waiter *granted);
static void on_report(void *context, const Pretune__Report *report);
static void finish(struct supervisor *supervisor, const struct error *error);
static void on_worker_end(void *context, const struct process_end *end);

/* Kills the worker without blaming any candidate. */
static void retire(struct supervisor *supervisor)
{
    uv_timer_stop(&supervisor->idle_timer);
    supervisor->state = WORKER_RETIRING;
    process_kill(supervisor->worker, "was retired");
}

/* ---- 1. Finding a worker, and sending it the order ---- */

/* Returns a supervisor without a run, and prefers one whose idle worker has these libraries. An
 * idle worker with other libraries is left alone, unless the GPU takes only one process. */
static struct supervisor *find_supervisor(struct gpu_queue *gpu_queue,
                                          const Pretune__LibrarySet *libraries)
{
    struct supervisor *found = NULL;

    for (struct supervisor *supervisor = gpu_queue->supervisors; supervisor;
         supervisor = supervisor->next) {
        if (supervisor->run)
            continue;
        if (supervisor->worker &&
            (gpu_queue->monitor.exclusive ||
             (supervisor->state == WORKER_IDLE && supervisor->libraries == libraries)))
            return supervisor;
        if (!supervisor->worker || supervisor->state == WORKER_RETIRING)
            found = supervisor;
    }
    if (found)
        return found;
    found = NEW(struct supervisor);
    found->gpu_queue = gpu_queue;
    found->lock_waiter.on_granted = on_granted;
    uv_timer_init(uv_default_loop(), &found->idle_timer);
    LL_APPEND(gpu_queue->supervisors, found);
    return found;
}

void supervisor_assign(struct job_run *run)
{
    struct supervisor *supervisor = find_supervisor(run->gpu_queue, run->libraries);

    job_run_begin(run);
    supervisor->run = run;
    advance(supervisor);
}

static void watch_if_background(const struct supervisor *supervisor)
{
    if (supervisor->run->priority == PRIORITY_BACKGROUND)
        occupancy_monitor_watch(&supervisor->gpu_queue->monitor);
}

static void start_worker(struct supervisor *supervisor)
{
    const struct device *device = &supervisor->gpu_queue->device;
    const Pretune__LibrarySet *libraries = supervisor->run->libraries;
    const char *mode = device->without_context ? WORKER_NO_CONTEXT_FLAG : NULL;
    const char *arguments[] = {libraries->cudnn_path, libraries->cublaslt_path,
                               device->profile_json ? device->profile_json : mode, NULL};
    struct error error;

    supervisor->state = WORKER_STARTING;
    supervisor->libraries = libraries;
    supervisor->backoff = backoff_of(supervisor->gpu_queue, libraries);
    if (backoff_allows(supervisor->backoff, &error))
        supervisor->worker = process_start(
            arguments, inventory_cuda_name(device),
            (struct process_owner){on_report, on_worker_end, supervisor, false}, &error);
    if (!supervisor->worker) {
        finish(supervisor, &error);
        return;
    }
    occupancy_monitor_worker_started(&supervisor->gpu_queue->monitor);
    watch_if_background(supervisor);
}

/* Takes the next step towards a worker that has the run's order. If the worker is starting or
 * retiring, this is called again when it is ready or gone. */
static void advance(struct supervisor *supervisor)
{
    struct job_run *run = supervisor->run;

    if (!supervisor->worker) {
        start_worker(supervisor);
    } else if (supervisor->state == WORKER_IDLE && supervisor->libraries != run->libraries) {
        retire(supervisor);
    } else if (supervisor->state == WORKER_IDLE) {
        uv_timer_stop(&supervisor->idle_timer);
        supervisor->state = WORKER_BUSY;
        message_free(run->environment);
        run->environment = must(message_copy(&supervisor->environment->base));
        job_run_send(run, supervisor->worker);
        watch_if_background(supervisor);
    }
}

/* ---- 2. The worker's reports ---- */

/* Results are stored under the key that the request gave, so the worker must be what that says. */
static bool check_environment(const struct supervisor *supervisor,
                              const Pretune__Environment *found, struct error *error)
{
    const struct device *device = &supervisor->gpu_queue->device;

    if (strcmp(found->cudnn_id, supervisor->libraries->cudnn_id) != 0 ||
        strcmp(found->cublaslt_id, supervisor->libraries->cublaslt_id) != 0)
        return fail(error, STATUS_DENIED,
                    "the daemon finds other builds at %s and %s than were asked for; if they were "
                    "upgraded, restart whatever named them",
                    supervisor->libraries->cudnn_path, supervisor->libraries->cublaslt_path);
    if (device->profile_json || (strcmp(found->gpu, device->name) == 0 &&
                                 found->compute_capability == device->compute_capability &&
                                 found->sm_count == device->sm_count))
        return true;
    inventory_invalidate();
    return fail(error, STATUS_FAILED, "GPU %s has changed to %s; ask again", device->alias,
                found->gpu);
}

static void on_ready(struct supervisor *supervisor, const Pretune__Environment *found)
{
    const struct device *device = &supervisor->gpu_queue->device;
    Pretune__Environment environment = inventory_environment(device, supervisor->libraries);
    struct error error;

    if (!check_environment(supervisor, found, &error)) {
        retire(supervisor);
        finish(supervisor, &error);
        return;
    }
    environment.cudnn_version = found->cudnn_version;
    environment.cublaslt_version = found->cublaslt_version;
    message_free(supervisor->environment);
    supervisor->environment = must(message_copy(&environment.base));
    supervisor->state = WORKER_IDLE;
    backoff_note(supervisor->backoff, NULL);
    log_info("started a worker for %s with cuDNN %s (%s) and cuBLASLt %s", device->name,
             found->cudnn_version, supervisor->libraries->cudnn_path, found->cublaslt_version);
    advance(supervisor);
}

static void on_lock_report(struct supervisor *supervisor, bool wants_lock)
{
    if (wants_lock) {
        process_unwatch(supervisor->worker);
        supervisor->lock_waiter.priority = supervisor->run->priority;
        gpu_lock_acquire(&supervisor->gpu_queue->lock, &supervisor->lock_waiter);
    } else {
        process_watch(supervisor->worker, WORKER_SLOW_STEP_MS);
        gpu_lock_release(&supervisor->gpu_queue->lock, &supervisor->lock_waiter);
    }
}

static void on_granted(struct gpu_lock_waiter *granted)
{
    struct supervisor *supervisor = CONTAINER_OF(granted, struct supervisor, lock_waiter);
    const struct occupancy_monitor *monitor = &supervisor->gpu_queue->monitor;
    Pretune__Order order = PRETUNE__ORDER__INIT;
    Pretune__LockGranted lock_granted = PRETUNE__LOCK_GRANTED__INIT;

    lock_granted.shared = monitor->others;
    lock_granted.others = monitor->others || !monitor->known;
    if (supervisor->run)
        supervisor->run->history.was_shared |=
            monitor->others || presence_covers(&supervisor->gpu_queue->device);
    order.body_case = PRETUNE__ORDER__BODY_LOCK_GRANTED;
    order.lock_granted = &lock_granted;
    process_send(supervisor->worker, &order);
}

static bool on_result(struct supervisor *supervisor, const Pretune__Report *report)
{
    struct job_run *run = supervisor->run;

    if (!job_run_take_result(run, report))
        return false;
    occupancy_monitor_note_job(&supervisor->gpu_queue->monitor, run->entry && run->entry->noisy);
    finish(supervisor, NULL);
    return true;
}

static void on_fault(struct supervisor *supervisor, const Pretune__Fault *fault)
{
    struct error shortage;

    if (!fault->shortage) {
        supervisor->wrong_result = fault->wrong_result;
        process_kill(supervisor->worker, fault->cause);
        return;
    }
    error_set(&shortage, STATUS_SHORTAGE, "%s", fault->cause);
    retire(supervisor);
    finish(supervisor, &shortage);
}

static void on_failure(struct supervisor *supervisor, const Pretune__Failure *failure)
{
    bool starting = supervisor->state == WORKER_STARTING;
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
        inventory_invalidate();
        backoff_note(supervisor->backoff, &error);
    }
    if (starting || error.status == STATUS_FAILED)
        retire(supervisor);
    finish(supervisor, &error);
}

/* Takes the report of a busy worker. It returns false if a busy worker should not send it. */
static bool on_progress(struct supervisor *supervisor, const Pretune__Report *report)
{
    struct job_history *history = &supervisor->run->history;

    switch (report->body_case) {
    case PRETUNE__REPORT__BODY_STEP:
        job_history_step(history, report->step->candidate);
        history->compiling = report->step->compiling;
        history->prescreening = report->step->prescreening;
        process_watch(supervisor->worker, report->step->allowance_ms);
        return true;
    case PRETUNE__REPORT__BODY_SETTLED:
        job_history_settle(history, report->settled);
        return true;
    case PRETUNE__REPORT__BODY_WANTS_LOCK:
        on_lock_report(supervisor, report->wants_lock);
        return true;
    case PRETUNE__REPORT__BODY_FAULT:
        on_fault(supervisor, report->fault);
        return true;
    case PRETUNE__REPORT__BODY_RESULT:
    case PRETUNE__REPORT__BODY_ENGINES:
        return on_result(supervisor, report);
    default:
        return false;
    }
}

static void on_report(void *context, const Pretune__Report *report)
{
    struct supervisor *supervisor = context;
    bool is_starting = supervisor->state == WORKER_STARTING;

    if (supervisor->run && report->body_case == PRETUNE__REPORT__BODY_FAILURE) {
        on_failure(supervisor, report->failure);
    } else if (supervisor->run && report->body_case == PRETUNE__REPORT__BODY_OCCUPANCY) {
        occupancy_monitor_take(&supervisor->gpu_queue->monitor, report->occupancy, !is_starting);
        process_watch(supervisor->worker, WORKER_SLOW_STEP_MS);
    } else if (supervisor->run && is_starting && report->body_case == PRETUNE__REPORT__BODY_READY) {
        on_ready(supervisor, report->ready);
    } else if (!supervisor->run || supervisor->state != WORKER_BUSY ||
               !on_progress(supervisor, report)) {
        process_kill(supervisor->worker, "sent a report out of turn");
    }
}

/* ---- 3. The end of the run ---- */

/* Says whether an earlier supervisor of the GPU has a worker with the same libraries. Only one such
 * worker stays for long: together they hold gigabytes, and the program that they have warmed the
 * cache for may be starting. */
static bool is_surplus(const struct supervisor *supervisor)
{
    for (const struct supervisor *other = supervisor->gpu_queue->supervisors; other != supervisor;
         other = other->next)
        if (other->worker && other->state != WORKER_RETIRING &&
            other->libraries == supervisor->libraries)
            return true;
    return false;
}

static void on_idle_timeout(uv_timer_t *timer)
{
    retire(CONTAINER_OF(timer, struct supervisor, idle_timer));
}

static void hand_back(struct supervisor *supervisor, const struct error *error)
{
    struct job_run *run = supervisor->run;

    supervisor->run = NULL;
    supervisor->is_over = false;
    run->done(run, error);
}

/* Ends the run, and leaves a healthy worker idle. In exclusive-process mode the client's program
 * cannot start until the worker has gone. So there the run is handed back only after the worker's
 * end, unless more jobs are queued for it. */
static void finish(struct supervisor *supervisor, const struct error *error)
{
    struct gpu_queue *gpu_queue = supervisor->gpu_queue;
    bool exclusive = gpu_queue->monitor.exclusive;

    supervisor->was_background = supervisor->run->priority == PRIORITY_BACKGROUND;
    if (supervisor->worker && supervisor->state == WORKER_BUSY) {
        gpu_lock_release(&gpu_queue->lock, &supervisor->lock_waiter);
        supervisor->state = WORKER_IDLE;
        process_unwatch(supervisor->worker);
        bool is_brief = exclusive || supervisor->was_background || is_surplus(supervisor);
        uv_timer_start(&supervisor->idle_timer, on_idle_timeout,
                       is_brief ? BRIEF_IDLE_MS : settings.idle_timeout_ms, 0);
    }
    if (!supervisor->worker || !exclusive ||
        (gpu_queue->queued_jobs > 0 && supervisor->state == WORKER_IDLE)) {
        hand_back(supervisor, error);
        return;
    }
    supervisor->is_over = true;
    supervisor->outcome = error ? *error : (struct error){STATUS_OK, ""};
    retire(supervisor);
}

/* ---- 4. The end of the worker ---- */

/* Blames the worker's death on the candidate that it was running, unless something else may have
 * caused it. That may ban the candidate. */
static void record_fault(struct supervisor *supervisor, const struct process_end *end)
{
    struct job_history *history = &supervisor->run->history;
    struct slot *slot = supervisor->run->slot;
    char host[HOST_NAME_MAX + 1] = "";
    char origin[256];

    if (end->from_outside || (end->by_itself && history->compiling))
        job_history_step(history, NULL);
    log_warning("%.300s: %s: %s", slot->problem,
                history->current ? history->current->algo : "the worker", end->cause);

    Pretune__Candidate *banned = job_history_fault(history, end->cause, supervisor->wrong_result);
    supervisor->wrong_result = false;
    if (!banned)
        return;
    gethostname(host, sizeof host - 1);
    snprintf(origin, sizeof origin, "%s %s", host, supervisor->gpu_queue->device.uuid);
    changes_add_ban(slot, supervisor->environment, banned, origin, NULL, NULL);
    log_warning("%.300s: %s is banned", slot->problem, banned->algo);
}

static void on_worker_end(void *context, const struct process_end *end)
{
    struct supervisor *supervisor = context;
    struct job_run *run = supervisor->run;
    struct error error;

    log_debug("a worker of GPU %s %s", supervisor->gpu_queue->device.alias, end->cause);
    supervisor->worker = NULL;
    uv_timer_stop(&supervisor->idle_timer);
    occupancy_monitor_worker_ended(&supervisor->gpu_queue->monitor);
    gpu_lock_release(&supervisor->gpu_queue->lock, &supervisor->lock_waiter);
    if (!run)
        return;
    if (supervisor->state == WORKER_BUSY)
        record_fault(supervisor, end);
    if (supervisor->is_over) {
        hand_back(supervisor,
                  supervisor->outcome.status == STATUS_OK ? NULL : &supervisor->outcome);
    } else if (supervisor->state == WORKER_STARTING) {
        error_set(&error, STATUS_FAILED, "the worker %s as it started", end->cause);
        backoff_note(supervisor->backoff, &error);
        finish(supervisor, &error);
    } else if (job_history_is_hopeless(&run->history)) {
        error_set(&error, STATUS_FAILED, "gave up after %d workers failed; the last: %s",
                  run->history.faults, end->cause);
        finish(supervisor, &error);
    } else {
        advance(supervisor);
    }
}

/* ---- Making way ---- */

bool supervisor_interrupt(struct gpu_queue *gpu_queue, supervisor_test *gives_way,
                          const void *context)
{
    static const struct error interrupted = {STATUS_PENDING,
                                             "it has given way to a program or a client"};

    for (struct supervisor *supervisor = gpu_queue->supervisors; supervisor;
         supervisor = supervisor->next) {
        if (supervisor->run && !supervisor->is_over && gives_way(supervisor->run, context)) {
            retire(supervisor);
            finish(supervisor, &interrupted);
            return true;
        }
    }
    return false;
}

void supervisor_retire_idle(struct gpu_queue *gpu_queue, bool only_background)
{
    for (struct supervisor *supervisor = gpu_queue->supervisors; supervisor;
         supervisor = supervisor->next)
        if (supervisor->worker && !supervisor->run &&
            (supervisor->was_background || !only_background))
            retire(supervisor);
}

bool supervisor_is_vacating(const struct gpu_queue *gpu_queue)
{
    for (const struct supervisor *supervisor = gpu_queue->supervisors; supervisor;
         supervisor = supervisor->next)
        if (supervisor->worker &&
            (supervisor->state == WORKER_RETIRING ||
             (supervisor->run && supervisor->run->priority == PRIORITY_BACKGROUND)))
            return true;
    return false;
}
