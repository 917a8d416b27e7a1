/* Whether pretune's own parts are there, and load. */
#include <dlfcn.h>
#include <string.h>

#include "client/cli/doctor/diagnosis.h"
#include "proto/base/paths.h"
#include "proto/base/version.h"

#define REINSTALL "reinstall pretune, and keep its bin and lib folders side by side"

static bool program_says(struct exam *exam, const char *name, const char *expected)
{
    char path[PATH_MAX];
    char said[512];

    path_beside_program(path, name);
    int code = program_run((char *[]){path, "--version", NULL}, said, sizeof said);
    if (code <= EXIT_USAGE && strstr(said, expected) == said)
        return true;
    if (code == 0)
        exam_find(exam, RESULT_FAULT, "%s is not of version " VERSION ": it says \"%s\"", path,
                  said);
    else
        exam_find(exam, RESULT_FAULT, "%s does not run (exit code %d): %s", path, code, said);
    exam_cure(exam, REINSTALL);
    return false;
}

static bool preload_loads(struct exam *exam)
{
    char path[PATH_MAX];

    exam->doing = "loading the preload";
    path_beside_program(path, "../lib/libpretune-preload.so");
    if (!dlopen(path, RTLD_NOW | RTLD_LOCAL)) {
        exam_find(exam, RESULT_FAULT, "the preload does not load: %s", dlerror());
        exam_cure(exam, REINSTALL);
        return false;
    }
    if (!strpbrk(path, " :"))
        return true;
    exam_find(exam, RESULT_FAULT, "LD_PRELOAD cannot hold %s", path);
    exam_cure(exam, "move pretune to a path with no space or colon");
    return false;
}

void check_programs(struct exam *exam)
{
    char path[PATH_MAX];

    exam->doing = "running pretuned and pretune-worker";
    bool has_daemon = program_says(exam, "pretuned", "pretuned " VERSION);
    bool has_worker = program_says(exam, "pretune-worker", "pretune-worker ");
    if (preload_loads(exam) && has_daemon && has_worker && path_beside_program(path, "pretune"))
        exam_find(exam, RESULT_OK, "%s " VERSION " has its daemon, worker and preload", path);
}
