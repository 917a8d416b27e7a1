#include "client/preload/core/trace.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/time.h>
#include <sys/uio.h>
#include <unistd.h>

#include "client/preload/core/daemon_client.h"
#include "client/preload/core/settings.h"
#include "proto/base/paths.h"

static void print_message(const struct error *error)
{
    dprintf(STDERR_FILENO, "pretune: %s\n", error->message);
}

static void print_once(enum said what, const struct error *error)
{
    if (run_counters_say_once(settings_get()->counters, what))
        print_message(error);
}

/* Appends with one write, so that the lines of several ranks do not mix. */
static void append_line(const char *path, const char *text)
{
    struct iovec parts[] = {{(char *)text, strlen(text)}, {"\n", 1}};
    int fd = open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0666);
    ssize_t written = fd < 0 ? -1 : writev(fd, parts, COUNT_OF(parts));
    bool ok = written == (ssize_t)parts[0].iov_len + 1;
    struct error error;

    if (!ok && written >= 0)
        errno = ENOSPC;
    ok = (fd < 0 || close(fd) == 0) && ok;
    if (ok)
        return;
    error_set(&error, STATUS_FAILED, "cannot write %s: %m; it lacks lines", path);
    print_once(path == settings_get()->trace_path ? SAID_TRACE_FAILED : SAID_RECORD_FAILED, &error);
}

/* Returns the process's rank, or -1. It is read each time, as a launcher may set it after a
 * fork. */
static int64_t rank(void)
{
    static const char *const variables[] = {"RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK",
                                            "SLURM_PROCID"};
    uint64_t number;

    for (size_t i = 0; i < COUNT_OF(variables); i++) {
        const char *value = path_from_environment(variables[i]);
        if (value && text_read_number(value, INT32_MAX, &number))
            return (int64_t)number;
    }
    return -1;
}

static bool is_tracing(void)
{
    return settings_get()->trace_path;
}

/* Appends a line to the trace. It takes `more`, an object with further fields or NULL. */
static void trace(const char *event, const char *problem, json_t *more)
{
    struct timeval now;

    gettimeofday(&now, NULL);
    json_t *line = json_pack(
        "{sI so si ss}", "unix_us", (json_int_t)now.tv_sec * 1000000 + now.tv_usec, "rank",
        rank() < 0 ? json_null() : json_integer(rank()), "pid", (int)getpid(), "event", event);
    json_object_update_new(line, more);
    json_object_set_new(line, "problem", problem ? json_string(problem) : json_null());
    char *text = json_dumps(line, JSON_REAL_PRECISION(7));
    if (text)
        append_line(settings_get()->trace_path, text);
    free(text);
    json_decref(line);
}

void trace_served(const char *problem, const char *event, json_t *choices)
{
    if (is_tracing())
        trace(event, problem,
              json_pack("{so}", "choices", choices ? json_incref(choices) : json_array()));
}

void trace_step_aside(const char *problem, enum reason reason, const char *detail)
{
    /* These mean that the whole program goes unserved. */
    static const uint32_t worth_printing = 1U << REASON_NO_LIBRARY | 1U << REASON_DENIED |
                                           1U << REASON_SILENT_DAEMON | 1U << REASON_TUNING_FAILED;
    struct run_counters *counters = settings_get()->counters;

    counters->reasons[reason]++;
    daemon_client_send_reasons();
    if ((worth_printing & 1U << reason) && run_counters_say_once(counters, reason))
        dprintf(STDERR_FILENO, "pretune: stepping aside: %s\n", detail);
    if (reason == REASON_BAD_ANSWER && run_counters_say_once(counters, reason))
        snprintf(counters->daemon_error, sizeof counters->daemon_error, "%s", detail);
    if (is_tracing())
        trace("stepped_aside", problem,
              json_pack("{ss ss}", "reason", reason_name(reason), "detail", detail));
}

void trace_miss(const char *other_libraries)
{
    struct run_counters *counters = settings_get()->counters;

    counters->misses++;
    if (*other_libraries && counters->version_misses++ == 0)
        snprintf(counters->other_libraries, sizeof counters->other_libraries, "%s",
                 other_libraries);
}

void trace_strict_error(const char *problem, enum reason reason, const char *detail)
{
    struct error error;

    settings_get()->counters->strict_errors++;
    error_set(&error, STATUS_MISS, "--strict: no answer (%s) for %.300s: %s", reason_name(reason),
              problem, detail);
    print_message(&error);
}

void trace_all_banned(const char *problem, const Pretune__Candidate *ban)
{
    struct error error;

    error_set(
        &error, STATUS_UNSUPPORTED,
        "the call fails, since all that the library suggests is banned, first %s algo %" PRId64
        " (%.120s); pretune unban lifts the bans of %.200s",
        ban->family, ban->algo_id, ban->reason, problem);
    settings_get()->counters->strict_errors += settings_get()->strict;
    print_message(&error);
    if (is_tracing())
        trace("all_banned", problem, json_pack("{ss}", "detail", error.message));
}

void trace_choice_lost(const struct error *cause)
{
    struct error error;

    error_set(&error, STATUS_FAILED, "%s; %s", cause->message,
              settings_get()->has_lock_file ? "--lock is not keeping this run's choices"
                                            : "the run's processes may get different kernels");
    print_once(settings_get()->has_lock_file ? SAID_LOCK_FAILED : SAID_CHOICES_FAILED, &error);
}

void trace_plan(const char *problem, enum trace_plan_source source, int64_t engine,
                bool is_prefetched)
{
    struct run_counters *counters = settings_get()->counters;

    ++*(source == PLAN_LOADED ? &counters->plans_loaded : &counters->plans_compiled);
    if (is_tracing())
        trace(source == PLAN_LOADED ? "plan_loaded" : "plan_compiled", problem,
              json_pack("{sI sb}", "algo_id", (json_int_t)engine, "ahead", is_prefetched));
}

void trace_replaced(const char *problem, const char *family, const char *algo)
{
    settings_get()->counters->replaced++;
    if (is_tracing())
        trace("replaced", problem, json_pack("{ss ss}", "family", family, "algo", algo));
}

void trace_attention(bool is_moved, const int64_t query_sizes[4], int64_t key_length)
{
    settings_get()->counters->attention_moved += is_moved;
    if (is_tracing())
        trace(is_moved ? "attention_moved" : "attention_returned", NULL,
              json_pack("{s[IIII] sI}", "q", (json_int_t)query_sizes[0], (json_int_t)query_sizes[1],
                        (json_int_t)query_sizes[2], (json_int_t)query_sizes[3], "key_length",
                        (json_int_t)key_length));
}

void trace_fallback_declined(const char *problem)
{
    if (is_tracing())
        trace("fallback_declined", problem, NULL);
}

void trace_record(const char *problem)
{
    const struct settings *settings = settings_get();

    if (settings->record_path && run_counters_is_new(settings->counters, problem))
        append_line(settings->record_path, problem);
}

void trace_asked(const struct lookup *lookup)
{
    const struct library_set *set = &lookup->library->set;
    struct run_counters *counters = settings_get()->counters;

    if (!atomic_exchange(&counters->has_environment, true)) {
        memcpy(counters->gpu, lookup->device.name, sizeof counters->gpu);
        memcpy(counters->cudnn_id, set->cudnn_id, sizeof counters->cudnn_id);
        memcpy(counters->cublaslt_id, set->cublaslt_id, sizeof counters->cublaslt_id);
    }
    counters->ranks |= UINT64_C(1) << MAX(rank(), 0) % 64;
    daemon_client_send_reasons();
}

void trace_gain(const struct lookup *lookup, double gained_us)
{
    trace_gain_of_type(lookup->key.type, gained_us);
}

void trace_gain_of_type(const struct problem_type *type, double gained_us)
{
    settings_get()->counters->gained_us[type - problem_types] += (int64_t)gained_us;
}
