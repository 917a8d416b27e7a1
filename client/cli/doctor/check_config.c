/* What a daemon that is started here would use, as it says itself. */
#include <string.h>
#include <sysexits.h>
#include <unistd.h>

#include "client/cli/doctor/diagnosis.h"
#include "proto/base/paths.h"

/* From its line "NAME = VALUE # ORIGIN". Empty if it is not set. */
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

static void keep_given(char *path, const char *given)
{
    if (given)
        path_format(path, "%s", given);
}

void check_config(struct exam *exam)
{
    static char listing[16 * PATH_MAX] = "\n";
    char program[PATH_MAX];
    char config[PATH_MAX] = "";

    exam->doing = "pretuned --check-config";
    path_beside_program(program, "pretuned");
    int code =
        program_run((char *[]){program, "--check-config", NULL}, listing + 1, sizeof listing - 1);
    read_setting(listing, "config", config);
    read_setting(listing, "socket", exam->listen_path);
    read_setting(listing, "db", exam->db_path);
    read_setting(listing, "device-profile", exam->profile_path);
    read_setting(listing, "libs", exam->libs);
    read_setting(listing, "python", exam->python);
    keep_given(exam->db_path, exam->options->preload.db);
    keep_given(exam->profile_path, exam->options->preload.device_profile);
    exam->uses_profile = *exam->profile_path;

    if (code == EX_CONFIG) {
        exam_find(exam, RESULT_FAULT, "%s", strrchr(listing, '\n') + 1);
        exam_cure(exam, "mend that setting; until then no daemon starts or reloads");
    } else if (code != 0) {
        exam_find(exam, RESULT_SKIPPED, "pretuned does not check it (exit code %d)", code);
    } else if (access(config, F_OK) == 0) {
        exam_find(exam, RESULT_OK, "%s is valid", config);
    } else {
        exam_find(exam, RESULT_OK, "there is none, and none is needed");
    }
}
