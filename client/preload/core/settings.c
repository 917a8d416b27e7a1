#include "client/preload/core/settings.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "client/run/variables.h"
#include "proto/base/output_path.h"
#include "proto/base/paths.h"
#include "proto/result/candidate.h"

static struct state state;
static struct run_counters own_counters;
static pthread_mutex_t locks[LOCK_COUNT];

void state_lock(enum lock lock)
{
    state_get();
    pthread_mutex_lock(&locks[lock]);
}

void state_unlock(enum lock lock)
{
    pthread_mutex_unlock(&locks[lock]);
}

static void lock_all(void)
{
    for (int i = 0; i < LOCK_COUNT; i++)
        pthread_mutex_lock(&locks[i]);
}

static void unlock_all(void)
{
    for (int i = 0; i < LOCK_COUNT; i++)
        pthread_mutex_unlock(&locks[i]);
}

/* The parent tells the daemon of what was counted before the fork. */
static void start_child(void)
{
    for (int reason = 0; reason < REASON_COUNT; reason++)
        own_counters.told[reason] = own_counters.reasons[reason];
    for (int gain = 0; gain < GAIN_COUNT; gain++)
        own_counters.told_gained_us[gain] = run_counters_gained_us(&own_counters, gain);
    unlock_all();
}

static char *copy_of(const char *variable)
{
    const char *value = path_from_environment(variable);

    return value ? strdup(value) : NULL;
}

static char *output_of(const char *variable)
{
    const char *path = path_from_environment(variable);
    struct error error;

    if (!path || output_path_check(path, &error))
        return copy_of(variable);
    dprintf(STDERR_FILENO, "pretune: %s is ignored: %s\n", variable, error.message);
    return NULL;
}

static void read_policy(void)
{
    const char *disabled = path_from_environment(VARIABLE_DISABLE);
    const char *wait = path_from_environment(VARIABLE_WAIT);
    const char *tf32 = "NVIDIA_TF32_OVERRIDE";
    struct error error;

    if (disabled && !variables_read_types(disabled, &state.disabled_types, &error))
        dprintf(STDERR_FILENO, "pretune: " VARIABLE_DISABLE ": %s\n", error.message);
    state.wait_ms = DEFAULT_WAIT_MS;
    state.waits_for_all = wait && variables_read_wait(wait, &state.wait_ms);
    if (wait && !state.waits_for_all)
        dprintf(STDERR_FILENO,
                "pretune: " VARIABLE_WAIT " is not a number of seconds, and is ignored\n");
    state.wait_matmul = variables_is_on(VARIABLE_WAIT_MATMUL);
    state.waits_for_all |= state.wait_matmul;
    state.strict = variables_is_on(VARIABLE_STRICT);
    state.frozen = state.strict || variables_is_on(VARIABLE_FROZEN);
    state.quiet = variables_is_on(VARIABLE_QUIET);
    if (state.frozen)
        state.wait_ms = 0;
    if (path_from_environment(tf32) && !variables_is_on(tf32))
        state.excluded_notes = NOTE_TF32;
}

/* Such as CUBLAS_EMULATE_SINGLE_PRECISION and CUBLAS_FIXEDPOINT_EMULATION_MANTISSA_BIT_COUNT. */
static bool has_emulation_variable(void)
{
    for (char **variable = environ; variable && *variable; variable++) {
        const char *value = strchr(*variable, '=');
        const char *mark = strstr(*variable, "_EMULAT");
        if (strstr(*variable, "CUBLAS") == *variable && value && mark && mark < value && value[1] &&
            strcmp(value, "=0") != 0)
            return true;
    }
    return false;
}

static void set_up(void)
{
    char path[PATH_MAX];

    for (int i = 0; i < LOCK_COUNT; i++)
        pthread_mutex_init(&locks[i], NULL);
    pthread_atfork(lock_all, unlock_all, start_child);
    read_policy();
    state.has_errata = getenv("CUDNN_ERRATA_JSON_FILE");
    state.emulates_products = has_emulation_variable();
    state.run_folder = copy_of(VARIABLE_RUN);
    state.record_path = output_of(VARIABLE_RECORD);
    state.trace_path = output_of(VARIABLE_TRACE);
    state.lock_file_path = output_of(VARIABLE_LOCK);
    state.has_lock = state.lock_file_path;
    state.counters = state.run_folder ? run_counters_open(state.run_folder) : NULL;
    if (!state.lock_file_path && state.counters &&
        path_format(path, "%s/" RUN_CHOICES, state.run_folder))
        state.lock_file_path = strdup(path);
    if (!state.counters)
        state.counters = &own_counters;
}

const struct state *state_get(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, set_up);
    return &state;
}

bool state_disables(const struct problem_type *type)
{
    return state_get()->disabled_types & 1U << (type - problem_types);
}

bool state_disables_all(void)
{
    return state_get()->disabled_types == UINT32_MAX;
}
