/* This check has `pretuned --check-config` validate the configuration. From its output it notes the
 * settings that a daemon would use if it were started here. */
#include <string.h>
#include <sysexits.h>
#include <unistd.h>

#include "client/cli/doctor/checks.h"
#include "client/cli/doctor/os.h"
#include "proto/base/paths.h"

/* Copies the value out of the line "NAME = VALUE # ORIGIN". If there is no such line, `value` stays
 * as it is. */
static void read_setting(const char *listing, const char *name, char *value)
{
    char start[32];

    snprintf(start, sizeof start, "\n%s ", name);
    const char *line = strstr(listing, start);
    const char *from = line ? strstr(line, " = ") : NULL;
    const char *to = from ? strstr(from + strlen(" = "), " # ") : NULL;

    if (!to)
        return;
    from += strlen(" = ");
    while (to > from && to[-1] == ' ')
        to--;
    path_format(value, "%.*s", (int)(to - from), from);
}

static void override_if_given(char *path, const char *given)
{
    if (given)
        path_format(path, "%s", given);
}

/* On a node that has no system daemon, the daemon is the one that `pretune run` starts. For root,
 * that has another config and may have another database. Returns the flag that selects it, or NULL.
 */
static char *on_demand_flag(void)
{
    return access(SYSTEM_CONFIG, F_OK) == 0 || access(SYSTEM_SOCKET, F_OK) == 0 ? NULL
                                                                                : "--linger-ms=1";
}

void check_config(struct diagnosis *state)
{
    static char listing[16 * PATH_MAX] = "\n";
    char program[PATH_MAX];
    char config[PATH_MAX] = "";

    state->doing = "pretuned --check-config";
    path_beside_program(program, "pretuned");
    int code = os_run_program((char *[]){program, "--check-config", on_demand_flag(), NULL},
                              listing + 1, sizeof listing - 1);
    read_setting(listing, "config", config);
    read_setting(listing, "socket", state->listen_path);
    read_setting(listing, "db", state->db_path);
    read_setting(listing, "device-profile", state->profile_path);
    read_setting(listing, "libs", state->libs);
    read_setting(listing, "python", state->python);
    override_if_given(state->db_path, state->options->preload.db);
    override_if_given(state->profile_path, state->options->preload.device_profile);
    state->uses_profile = *state->profile_path;

    if (code == EX_CONFIG) {
        diagnosis_add(state, RESULT_FAULT, "%s", strrchr(listing, '\n') + 1);
        diagnosis_add_fix(state, "mend that setting; until then no daemon starts or reloads");
    } else if (code != 0) {
        diagnosis_add(state, RESULT_SKIPPED, "pretuned does not check it (exit code %d)", code);
    } else if (access(config, F_OK) == 0) {
        diagnosis_add(state, RESULT_OK, "%s is valid", config);
    } else {
        diagnosis_add(state, RESULT_OK, "there is none, and none is needed");
    }
}
