/* These checks find out whether a daemon can answer this client, and whether a worker can tune for
 * it. If no daemon runs, the second check starts a temporary one with an empty database. Nothing
 * here counts as a hit or a miss, or makes an entry. */
#include <ftw.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "client/cli/base/cli.h"
#include "client/cli/doctor/checks.h"
#include "client/cli/doctor/os.h"
#include "client/lib/call.h"
#include "proto/base/paths.h"

#define PROBLEM "conv_forward x=1x8x8x8 k=8 filter=1x1 dtype=f16 layout=nhwc"
#define AS_DAEMON "run pretune doctor as the daemon's user, and read the daemon's log"

/* Makes a request about PROBLEM. Its deadline is shorter than the check's, so that it can say why
 * it failed before the check counts as hung. */
static Pretune__Response *ask(const struct diagnosis *state, const char *socket_path,
                              Pretune__Action action, Pretune__Response__BodyCase expected,
                              struct error *error)
{
    struct options options = *state->options;

    options.socket_path = socket_path;
    options.request.deadline_ms = (uint32_t)(state->timeout_ms * 3 / 4 + 1);
    pretune_client *client = cli_open(&options, error);
    if (!client)
        return NULL;
    client->timeout_ms = options.request.deadline_ms;
    return call_act_once(client, action, PROBLEM, &options.request, expected, error);
}

void check_daemon(struct diagnosis *state)
{
    struct error error;

    state->doing = "asking the daemon for its GPU";
    if (!*state->socket_path || !cli_open(state->options, &error)) {
        diagnosis_add(state, RESULT_SKIPPED, "%s",
                      *state->socket_path ? "there are no libraries to ask about" : "none answers");
        return;
    }
    Pretune__Response *response = ask(state, state->socket_path, PRETUNE__ACTION__EXPLAIN,
                                      PRETUNE__RESPONSE__BODY_EXPLANATION, &error);
    if (!response) {
        diagnosis_add(state, RESULT_FAULT, "%s", error.message);
        diagnosis_add_fix(
            state, "%s",
            error.status == STATUS_INVALID
                ? "name one of the daemon's GPUs in CUDA_VISIBLE_DEVICES or with --device"
                : AS_DAEMON);
        return;
    }
    const Pretune__Environment *environment = response->explanation->environment;
    state->daemon_serves = true;
    state->uses_profile = environment->profile;
    diagnosis_add(state, RESULT_OK, "it answers for %s%s", environment->gpu,
                  environment->profile ? " from a profile, unmeasured" : "");
}

/* Listing engines takes a worker that has loaded the libraries and opened the GPU. */
static void try_worker(struct diagnosis *state, const char *socket_path, const char *whose)
{
    struct error error;
    Pretune__Response *response = ask(state, socket_path, PRETUNE__ACTION__LIST_ENGINES,
                                      PRETUNE__RESPONSE__BODY_ENGINES, &error);

    if (response) {
        diagnosis_add(state, RESULT_OK, "%s worker lists %zu engines for a convolution on %s",
                      whose, response->engines->n_engines, response->engines->environment->gpu);
    } else if (error.status == STATUS_DENIED) {
        diagnosis_add(state, RESULT_FAULT,
                      "your libraries are not the daemon's, so you get only what is cached: %s",
                      error.message);
        diagnosis_add_fix(
            state,
            "have an administrator run pretune libs add on their folder, or use pretune run, "
            "which then starts a daemon of your own");
    } else if (error.status == STATUS_SHORTAGE || error.status == STATUS_TIMEOUT) {
        diagnosis_add(state, RESULT_WARNING, "%s worker cannot work now: %s", whose, error.message);
        diagnosis_add_fix(state, "try again when the GPU is free; nvidia-smi shows who has it");
    } else {
        diagnosis_add(state, RESULT_FAULT, "%s worker fails: %s", whose, error.message);
        diagnosis_add_fix(state, "%s",
                          *state->socket_path ? AS_DAEMON
                                              : "start pretuned, and read its log as it tunes");
    }
}

/* The daemon must not join a tier, load bundles, or report to systemd for a service that this
 * process is part of. */
static pid_t start_temporary_daemon(const struct diagnosis *state, char *socket_path, char *db_path,
                                    FILE **log)
{
    char program[PATH_MAX];
    char *command[16] = {program, "--config=/dev/null", "--socket", socket_path, "--db", db_path};
    const char *settings[][2] = {{"--device-profile", state->profile_path},
                                 {"--libs", state->libs},
                                 {"--python", state->python}};
    const char *unwanted[] = {"PRETUNE_TIER_ADDRESS", "PRETUNE_BUNDLE", "PRETUNE_LOG_LEVEL",
                              "NOTIFY_SOCKET"};
    size_t count = 6;

    for (size_t i = 0; i < COUNT_OF(unwanted); i++)
        unsetenv(unwanted[i]);
    path_beside_program(program, "pretuned");
    for (size_t i = 0; i < COUNT_OF(settings); i++) {
        if (*settings[i][1]) {
            command[count++] = (char *)settings[i][0];
            command[count++] = (char *)settings[i][1];
        }
    }
    return os_start_program(command, log);
}

static void try_temporary_daemon(struct diagnosis *state, const char *folder)
{
    char socket_path[PATH_MAX];
    char db_path[PATH_MAX];
    char line[512] = "";
    FILE *log;

    path_format(socket_path, "%s/socket", folder);
    path_format(db_path, "%s/cache.db", folder);
    pid_t daemon = start_temporary_daemon(state, socket_path, db_path, &log);
    while (!strstr(line, "listening on") && fgets(line, sizeof line, log))
        line[strcspn(line, "\n")] = '\0';
    if (feof(log)) {
        diagnosis_add(state, RESULT_FAULT, "a daemon does not start: %s", line);
        diagnosis_add_fix(state, "mend what it names");
    } else {
        try_worker(state, socket_path, "a trial daemon's");
    }
    kill(daemon, SIGKILL);
    waitpid(daemon, NULL, 0);
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *position)
{
    (void)status;
    (void)type;
    (void)position;
    return remove(path);
}

void check_tuning(struct diagnosis *state)
{
    char folder[] = "/tmp/pretune-doctor-XXXXXX";
    bool could_work = state->has_libraries && (state->has_gpu || state->uses_profile);

    state->doing = "starting a worker";
    if (state->daemon_serves) {
        try_worker(state, state->socket_path, "the daemon's");
    } else if (*state->socket_path || !could_work) {
        diagnosis_add(state, RESULT_SKIPPED, "it needs what is at fault above");
    } else if (!mkdtemp(folder)) {
        diagnosis_add(state, RESULT_SKIPPED, "there is no room in /tmp for a trial daemon: %m");
    } else {
        try_temporary_daemon(state, folder);
        nftw(folder, remove_entry, 1, FTW_DEPTH | FTW_PHYS);
    }
}
