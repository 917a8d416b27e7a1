/* This check finds out whether the daemon, the worker and the preload are installed beside
 * `pretune`, and can be run or loaded. */
#include <dlfcn.h>
#include <string.h>

#include "client/cli/base/cli.h"
#include "client/cli/doctor/checks.h"
#include "client/cli/doctor/os.h"
#include "proto/base/paths.h"
#include "proto/base/version.h"

#define REINSTALL "reinstall pretune, and keep its bin and lib folders side by side"

/* Runs the program with --version, and says whether its output starts with `expected`. Adds a fault
 * if it does not. */
static bool program_says(struct diagnosis *state, const char *name, const char *expected)
{
    char path[PATH_MAX];
    char said[512];

    path_beside_program(path, name);
    int code = os_run_program((char *[]){path, "--version", NULL}, said, sizeof said);
    if (code <= EXIT_USAGE && strstr(said, expected) == said)
        return true;
    if (code == 0)
        diagnosis_add(state, RESULT_FAULT, "%s is not of version " VERSION ": it says \"%s\"", path,
                      said);
    else
        diagnosis_add(state, RESULT_FAULT, "%s does not run (exit code %d): %s", path, code, said);
    diagnosis_add_fix(state, REINSTALL);
    return false;
}

static bool preload_loads(struct diagnosis *state)
{
    char path[PATH_MAX];

    state->doing = "loading the preload";
    path_beside_program(path, "../lib/libpretune-preload.so");
    if (!dlopen(path, RTLD_NOW | RTLD_LOCAL)) {
        diagnosis_add(state, RESULT_FAULT, "the preload does not load: %s", dlerror());
        diagnosis_add_fix(state, REINSTALL);
        return false;
    }
    if (!strpbrk(path, " :"))
        return true;
    diagnosis_add(state, RESULT_FAULT, "LD_PRELOAD cannot hold %s", path);
    diagnosis_add_fix(state, "move pretune to a path with no space or colon");
    return false;
}

void check_programs(struct diagnosis *state)
{
    char path[PATH_MAX];

    state->doing = "running pretuned and pretune-worker";
    bool has_daemon = program_says(state, "pretuned", "pretuned " VERSION);
    bool has_worker = program_says(state, "pretune-worker", "pretune-worker ");
    if (preload_loads(state) && has_daemon && has_worker && path_beside_program(path, "pretune"))
        diagnosis_add(state, RESULT_OK, "%s " VERSION " has its daemon, worker and preload", path);
}
