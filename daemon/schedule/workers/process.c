#include "daemon/schedule/workers/process.h"

#include <signal.h>
#include <unistd.h>
#include <utlist.h>

#include "daemon/base/channel.h"
#include "daemon/settings/settings.h"
#include "proto/base/limits.h"
#include "proto/base/memory.h"
#include "proto/wire/message.h"
#include "proto/wire/worker_link.h"

#define VISIBLE_DEVICES "CUDA_VISIBLE_DEVICES="

struct process {
    uv_process_t handle;
    uv_timer_t watchdog;
    struct channel channel;
    int open_handles;
    struct process_owner owner; /* all NULL if it never started */
    uint64_t limit_ms;
    bool exited;
    bool killed;
    struct process_end end;
    struct process *prev, *next;
};

/* A worker does not inherit the environment variables that begin with these. NVIDIA's libraries
 * read variables that change their arithmetic or their choice of kernels. No key holds those, and a
 * daemon has them by chance, from whichever program started it. Prefixes also catch the variables
 * of later versions. */
static const char *const dropped_prefixes[] = {
    "CUDA_",  "CUDNN_", "CUBLAS", "CUTLASS_",       "CASK_", "NVIDIA_",
    "NVRTC_", "__CUDA", "__NV",   "NOTIFY_SOCKET=", NULL,
};

/* These are exceptions. They only say which GPUs there are, how much of their memory may be used,
 * and where the JIT cache and the logs go. */
static const char *const allowed_prefixes[] = {
    VISIBLE_DEVICES, "CUDA_DEVICE_ORDER=", "CUDA_DEVICE_MEMORY_",     "CUDA_CACHE_",
    "CUDNN_LOG",     "CUBLASLT_LOG_",      "NVIDIA_VISIBLE_DEVICES=", NULL,
};

static struct process *running;
static uint64_t started;
static bool stopping;

/* The process ends when its three handles have closed. The socket closes only after the last report
 * has been read, so the owner hears of the end last. */
static void count_closed(struct process *process)
{
    if (--process->open_handles > 0)
        return;
    if (process->owner.on_end) {
        DL_DELETE(running, process);
        process->owner.on_end(process->owner.context, &process->end);
    }
    free(process);
}

static void on_handle_closed(uv_handle_t *handle)
{
    count_closed(handle->data);
}

static void close_handles(struct process *process)
{
    process->exited = true;
    uv_close((uv_handle_t *)&process->handle, on_handle_closed);
    uv_close((uv_handle_t *)&process->watchdog, on_handle_closed);
}

/* A candidate's crash raises one of these. SIGBUS is not among them, since that comes of a mapped
 * file whose disk is full, or which has gone. */
static bool is_crash(int signal_number)
{
    return signal_number == SIGSEGV || signal_number == SIGABRT || signal_number == SIGFPE ||
           signal_number == SIGILL || signal_number == SIGTRAP;
}

static void describe_end(int64_t status, int signal_number, struct process_end *end)
{
    end->from_outside = signal_number ? !is_crash(signal_number) : status == WORKER_EXIT_NO_MEMORY;
    end->by_itself = !end->from_outside;
    if (signal_number)
        snprintf(end->cause, sizeof end->cause, "%s (%s)",
                 end->from_outside ? "was killed" : "crashed", strsignal(signal_number));
    else if (end->from_outside)
        snprintf(end->cause, sizeof end->cause, "ran out of the host's memory");
    else
        snprintf(end->cause, sizeof end->cause, "exited with status %d", (int)status);
}

static void on_process_exit(uv_process_t *handle, int64_t status, int signal_number)
{
    struct process *process = handle->data;

    if (!process->killed)
        describe_end(status, signal_number, &process->end);
    close_handles(process);
}

void process_kill(struct process *process, const char *cause)
{
    if (process->killed)
        return;
    process->killed = true;
    process->end.from_outside = process->end.by_itself = false;
    snprintf(process->end.cause, sizeof process->end.cause, "%.255s", cause);
    if (!process->exited)
        uv_process_kill(&process->handle, SIGKILL);
    channel_close(&process->channel);
}

static void on_watchdog(uv_timer_t *timer)
{
    struct process *process = timer->data;
    char cause[64];

    snprintf(cause, sizeof cause, "hung for over %.1f s", (double)process->limit_ms / 1e3);
    process_kill(process, cause);
}

void process_watch(struct process *process, uint64_t allowance_ms)
{
    process->limit_ms = settings.hang_timeout_ms + allowance_ms;
    if (!process->exited)
        uv_timer_start(&process->watchdog, on_watchdog, process->limit_ms, 0);
}

void process_unwatch(struct process *process)
{
    uv_timer_stop(&process->watchdog);
}

static bool on_frame(struct channel *channel, struct wire frame, struct error *error)
{
    struct process *process = CONTAINER_OF(channel, struct process, channel);
    Pretune__Report *report =
        message_unpack(&pretune__report__descriptor, frame, MAX_RECORD_FIELDS, error);

    if (!report)
        return false;
    process_watch(process, 0);
    process->owner.on_report(process->owner.context, report);
    message_free(report);
    return true;
}

static void on_channel_end(struct channel *channel, const struct error *error)
{
    struct process *process = CONTAINER_OF(channel, struct process, channel);

    if (!error) {
        process_watch(process, 0);
    } else if (!process->killed) {
        /* The stream also breaks when the kernel kills a worker that is reading or writing it. */
        process_kill(process, "sent something that is not a report");
        process->end.from_outside = true;
    }
}

static void on_channel_closed(struct channel *channel)
{
    count_closed(CONTAINER_OF(channel, struct process, channel));
}

static bool begins_with_any(const char *variable, const char *const *prefixes)
{
    while (*prefixes && strncmp(variable, *prefixes, strlen(*prefixes)) != 0)
        prefixes++;
    return *prefixes;
}

/* Returns a worker's environment, with `visible_devices` in place of the daemon's own unless it is
 * NULL. The caller frees the array, which only points to the strings. */
static char **list_variables(char *visible_devices)
{
    char **inherited = NULL;
    size_t count = 0;

    for (char **each = environ; *each; each++) {
        if (visible_devices && strncmp(*each, VISIBLE_DEVICES, strlen(VISIBLE_DEVICES)) == 0)
            continue;
        if (!begins_with_any(*each, dropped_prefixes) || begins_with_any(*each, allowed_prefixes))
            APPEND(inherited, count) = *each;
    }
    APPEND(inherited, count) = visible_devices;
    APPEND(inherited, count) = NULL;
    return inherited;
}

static int spawn(struct process *process, const char *const *arguments, const char *gpu)
{
    char *command[8] = {(char *)settings.worker_path};
    char setting[128];
    uv_stdio_container_t streams[] = {
        [STDIN_FILENO] = {.flags = UV_IGNORE},
        [STDOUT_FILENO] = {UV_INHERIT_FD, .data.fd = STDERR_FILENO},
        [STDERR_FILENO] = {UV_INHERIT_FD, .data.fd = STDERR_FILENO},
        [WORKER_FD] = {UV_CREATE_PIPE | UV_READABLE_PIPE | UV_WRITABLE_PIPE,
                       .data.stream = (uv_stream_t *)&process->channel.pipe},
    };

    for (size_t i = 0; arguments[i]; i++)
        command[i + 1] = (char *)arguments[i];
    snprintf(setting, sizeof setting, VISIBLE_DEVICES "%s", gpu ? gpu : "");
    uv_process_options_t options = {
        .exit_cb = on_process_exit,
        .file = command[0],
        .args = command,
        .env = list_variables(gpu ? setting : NULL),
        .stdio_count = COUNT_OF(streams),
        .stdio = streams,
    };
    int code = uv_spawn(uv_default_loop(), &process->handle, &options);
    free(options.env);
    return code;
}

struct process *process_start(const char *const *arguments, const char *gpu,
                              struct process_owner owner, struct error *error)
{
    static const struct channel_kind kind = {MAX_RESPONSE_BYTES, on_frame, on_channel_end,
                                             .on_closed = on_channel_closed};

    if (stopping) {
        error_set(error, STATUS_NO_DAEMON, "the daemon is stopping");
        return NULL;
    }
    struct process *process = NEW(struct process);
    channel_init(&process->channel, &kind);
    uv_timer_init(uv_default_loop(), &process->watchdog);
    int code = spawn(process, arguments, gpu);
    process->handle.data = process->watchdog.data = process;
    process->open_handles = 3;
    if (code != 0) {
        error_set(error, STATUS_FAILED, "cannot start %s: %s", settings.worker_path,
                  uv_strerror(code));
        close_handles(process);
        channel_close(&process->channel);
        return NULL;
    }
    started += !owner.uncounted;
    process->owner = owner;
    DL_APPEND(running, process);
    channel_start(&process->channel);
    process_watch(process, WORKER_SLOW_STEP_MS);
    return process;
}

void process_send(struct process *process, const Pretune__Order *order)
{
    channel_send(&process->channel, &order->base);
    process_watch(process, 0);
}

void process_stop_all(void)
{
    stopping = true;
    for (struct process *process = running; process; process = process->next) {
        process_kill(process, "was stopped with the daemon");
        process->end.from_outside = true;
    }
    while (running)
        uv_run(uv_default_loop(), UV_RUN_ONCE);
}

void process_read_stats(Pretune__Stats *stats)
{
    stats->workers_started = started;
    stats->workers_running = 0;
    for (const struct process *process = running; process; process = process->next)
        stats->workers_running += !process->owner.uncounted;
}
