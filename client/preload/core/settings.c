#include "client/preload/core/settings.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "client/run/variables.h"
#include "proto/base/output_path.h"
#include "proto/base/paths.h"
#include "proto/base/text.h"
#include "proto/result/candidate.h"

static struct settings settings;
static struct run_counters own_counters;

/* After a fork, it is the parent that sends the daemon what was counted before. */
static void start_child(void)
{
    for (int reason = 0; reason < REASON_COUNT; reason++)
        own_counters.sent[reason] = own_counters.reasons[reason];
    for (int gain = 0; gain < GAIN_COUNT; gain++)
        own_counters.sent_gained_us[gain] = run_counters_gained_us(&own_counters, gain);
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

    if (disabled && !variables_read_types(disabled, &settings.disabled_types, &error))
        dprintf(STDERR_FILENO, "pretune: " VARIABLE_DISABLE ": %s\n", error.message);
    settings.wait_ms = DEFAULT_WAIT_MS;
    settings.waits_for_all = wait && variables_read_wait(wait, &settings.wait_ms);
    if (wait && !settings.waits_for_all)
        dprintf(STDERR_FILENO,
                "pretune: " VARIABLE_WAIT " is not a number of seconds, and is ignored\n");
    settings.wait_matmul = variables_is_on(VARIABLE_WAIT_MATMUL);
    settings.waits_for_all |= settings.wait_matmul;
    settings.strict = variables_is_on(VARIABLE_STRICT);
    settings.frozen = settings.strict || variables_is_on(VARIABLE_FROZEN);
    settings.quiet = variables_is_on(VARIABLE_QUIET);
    if (settings.frozen)
        settings.wait_ms = 0;
    if (path_from_environment(tf32) && !variables_is_on(tf32))
        settings.excluded_notes = NOTE_TF32;
}

static void read_scratch(void)
{
    const char *size = path_from_environment(VARIABLE_SCRATCH);

    if (size && text_read_size(size, &settings.scratch_bytes))
        return;
    settings.scratch_bytes = DEFAULT_SCRATCH_BYTES;
    if (size)
        dprintf(STDERR_FILENO,
                "pretune: " VARIABLE_SCRATCH " is not a size such as 64MiB, and is ignored\n");
}

/* `variable` is NAME=VALUE. */
static bool name_has(const char *variable, const char *part)
{
    return memmem(variable, strcspn(variable, "="), part, strlen(part));
}

/* Looks for variables such as CUBLAS_EMULATE_SINGLE_PRECISION,
 * CUBLAS_FIXEDPOINT_EMULATION_MANTISSA_BIT_COUNT and CUBLAS_BATCH_INVARIANCE_FLAGS. */
static bool has_arithmetic_variable(void)
{
    for (char **variable = environ; variable && *variable; variable++) {
        const char *value = strchr(*variable, '=');
        if (strstr(*variable, "CUBLAS") != *variable || !value || !value[1] ||
            strcmp(value, "=0") == 0)
            continue;
        if (name_has(*variable, "_EMULAT") || name_has(*variable, "_INVARIAN"))
            return true;
    }
    return false;
}

/* `pretune run` replays a read-only lock file from a copy, which is the run's own file. */
static bool is_read_only(const char *lock_file_path, const char *own_path)
{
    return strcmp(lock_file_path, own_path) == 0 ||
           (access(lock_file_path, F_OK) == 0 && access(lock_file_path, W_OK) != 0);
}

static void set_up(void)
{
    char path[PATH_MAX] = "";

    pthread_atfork(NULL, NULL, start_child);
    read_policy();
    read_scratch();
    settings.has_errata = getenv("CUDNN_ERRATA_JSON_FILE");
    settings.alters_products = has_arithmetic_variable();
    settings.attention_type = problem_type_find("attention_forward", &(struct error){0});
    settings.run_folder = copy_of(VARIABLE_RUN);
    settings.record_path = output_of(VARIABLE_RECORD);
    settings.trace_path = output_of(VARIABLE_TRACE);
    settings.lock_file_path = output_of(VARIABLE_LOCK);
    settings.has_lock_file = settings.lock_file_path;
    settings.counters = settings.run_folder ? run_counters_open(settings.run_folder) : NULL;
    bool has_own_file =
        settings.counters && path_format(path, "%s/" RUN_CHOICES, settings.run_folder);
    settings.is_lock_read_only =
        settings.has_lock_file && is_read_only(settings.lock_file_path, path);
    if (!settings.has_lock_file && has_own_file)
        settings.lock_file_path = strdup(path);
    if (!settings.counters)
        settings.counters = &own_counters;
}

const struct settings *settings_get(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, set_up);
    return &settings;
}

bool settings_disable_type(const struct problem_type *type)
{
    return settings_get()->disabled_types & 1U << (type - problem_types);
}

bool settings_disable_all(void)
{
    return settings_get()->disabled_types == UINT32_MAX;
}
