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

#include "client/preload/core/settings.h"
#include "proto/base/paths.h"

static void say(const struct error *error)
{
    dprintf(STDERR_FILENO, "pretune: %s\n", error->message);
}

static void say_once(enum said what, const struct error *error)
{
    if (!(atomic_fetch_or(&state_get()->counters->said, 1U << what) & 1U << what))
        say(error);
}

/* One write, so that the lines of several ranks do not mix. A failure is not the program's. */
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
    say_once(path == state_get()->trace_path ? SAID_TRACE_FAILED : SAID_RECORD_FAILED, &error);
}

/* -1 if there is none. Read each time: a launcher may set it after the fork. */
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
    return state_get()->trace_path;
}

/* Takes `more`. */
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
        append_line(state_get()->trace_path, text);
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
    static const uint32_t worth_saying = 1U << REASON_NO_LIBRARY | 1U << REASON_DENIED |
                                         1U << REASON_SILENT_DAEMON | 1U << REASON_TUNING_FAILED;
    struct run_counters *counters = state_get()->counters;
    uint32_t bit = 1U << reason;

    counters->reasons[reason]++;
    ask_tell_reasons();
    if ((bit & worth_saying) && !(atomic_fetch_or(&counters->said, bit) & bit))
        dprintf(STDERR_FILENO, "pretune: stepping aside: %s\n", detail);
    if (is_tracing())
        trace("stepped_aside", problem,
              json_pack("{ss ss}", "reason", reason_name(reason), "detail", detail));
}

void trace_miss(const char *other_libraries)
{
    struct run_counters *counters = state_get()->counters;

    counters->misses++;
    if (*other_libraries && counters->version_misses++ == 0)
        snprintf(counters->other_libraries, sizeof counters->other_libraries, "%s",
                 other_libraries);
}

void trace_strict_error(const char *problem, enum reason reason, const char *detail)
{
    struct error error;

    state_get()->counters->strict_errors++;
    error_set(&error, STATUS_MISS, "--strict: no answer (%s) for %.300s: %s", reason_name(reason),
              problem, detail);
    say(&error);
}

void trace_all_banned(const char *problem, const Pretune__Candidate *ban)
{
    struct error error;

    error_set(
        &error, STATUS_UNSUPPORTED,
        "the call fails, since all that the library suggests is banned, first %s algo %" PRId64
        " (%.120s); pretune unban lifts the bans of %.200s",
        ban->family, ban->algo_id, ban->reason, problem);
    state_get()->counters->strict_errors += state_get()->strict;
    say(&error);
    if (is_tracing())
        trace("all_banned", problem, json_pack("{ss}", "detail", error.message));
}

void trace_choice_lost(const struct error *cause)
{
    struct error error;

    error_set(&error, STATUS_FAILED, "%s; %s", cause->message,
              state_get()->has_lock ? "--lock is not keeping this run's choices"
                                    : "the run's processes may get different kernels");
    say_once(state_get()->has_lock ? SAID_LOCK_FAILED : SAID_CHOICES_FAILED, &error);
}

void trace_plan_loaded(const char *problem, int64_t engine, bool ahead)
{
    state_get()->counters->plans_loaded++;
    if (is_tracing())
        trace("plan_loaded", problem,
              json_pack("{sI sb}", "algo_id", (json_int_t)engine, "ahead", ahead));
}

void trace_plan_compiled(const char *problem, int64_t engine, bool ahead)
{
    state_get()->counters->plans_compiled++;
    if (is_tracing())
        trace("plan_compiled", problem,
              json_pack("{sI sb}", "algo_id", (json_int_t)engine, "ahead", ahead));
}

void trace_fallback_declined(const char *problem)
{
    if (is_tracing())
        trace("fallback_declined", problem, NULL);
}

void trace_record(const char *problem)
{
    const struct state *state = state_get();

    if (state->record_path && run_counters_is_new(state->counters, problem))
        append_line(state->record_path, problem);
}

void trace_asked(const struct question *question)
{
    const struct library_set *set = &question->library->set;
    struct run_counters *counters = state_get()->counters;

    if (!atomic_exchange(&counters->has_environment, true)) {
        memcpy(counters->gpu, question->device.name, sizeof counters->gpu);
        memcpy(counters->cudnn_id, set->cudnn_id, sizeof counters->cudnn_id);
        memcpy(counters->cublaslt_id, set->cublaslt_id, sizeof counters->cublaslt_id);
    }
    counters->ranks |= UINT64_C(1) << MAX(rank(), 0) % 64;
    ask_tell_reasons();
}

void trace_gain(const struct question *question, double gained_us)
{
    state_get()->counters->gained_us[question->key.type - problem_types] += (int64_t)gained_us;
}

void trace_waiting(void)
{
    const struct state *state = state_get();

    if (state->quiet || atomic_exchange(&state->counters->has_said_waiting, true))
        return;
    dprintf(
        STDERR_FILENO, "pretune: waiting while new problems are tuned, for up to %g s in all; %s\n",
        (double)state->wait_ms / 1e3,
        state->waits_for_all ? "--wait asks for that"
                             : "this replaces the program's own search, unless --no-wait is given");
}
