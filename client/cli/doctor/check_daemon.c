/* Whether a daemon can answer and tune for this client. Nothing here counts as a hit or a miss, or
 * makes an entry. */
#include <ftw.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "client/cli/doctor/diagnosis.h"
#include "client/lib/call.h"
#include "proto/base/memory.h"
#include "proto/base/paths.h"

#define PROBLEM "conv_forward x=1x8x8x8 k=8 filter=1x1 dtype=f16 layout=nhwc"
#define AS_DAEMON "run pretune doctor as the daemon's user, and read the daemon's log"

/* It gives up in time to say why before the check counts as hung. */
static Pretune__Response *ask(const struct exam *exam, const char *socket_path,
                              Pretune__Action action, Pretune__Response__BodyCase expected,
                              struct error *error)
{
    struct options options = *exam->options;

    options.socket_path = socket_path;
    options.request.deadline_ms = (uint32_t)(exam->timeout_ms * 3 / 4 + 1);
    pretune_client *client = cli_open(&options, error);
    if (!client)
        return NULL;
    client->timeout_ms = options.request.deadline_ms;
    return client_act(client, action, PROBLEM, &options.request, expected, error);
}

void check_daemon(struct exam *exam)
{
    struct error error;

    exam->doing = "asking the daemon for its GPU";
    if (!*exam->socket_path || !cli_open(exam->options, &error)) {
        exam_find(exam, RESULT_SKIPPED, "%s",
                  *exam->socket_path ? "there are no libraries to ask about" : "none answers");
        return;
    }
    Pretune__Response *response = ask(exam, exam->socket_path, PRETUNE__ACTION__EXPLAIN,
                                      PRETUNE__RESPONSE__BODY_EXPLANATION, &error);
    if (!response) {
        exam_find(exam, RESULT_FAULT, "%s", error.message);
        exam_cure(exam, "%s",
                  error.status == STATUS_INVALID
                      ? "name one of the daemon's GPUs in CUDA_VISIBLE_DEVICES or with --device"
                      : AS_DAEMON);
        return;
    }
    const Pretune__Environment *environment = response->explanation->environment;
    exam->daemon_serves = true;
    exam->uses_profile = environment->profile;
    exam_find(exam, RESULT_OK, "it answers for %s%s", environment->gpu,
              environment->profile ? " from a profile, unmeasured" : "");
}

/* Listing engines takes a worker that has loaded the libraries and opened the GPU. */
static void try_worker(struct exam *exam, const char *socket_path, const char *whose)
{
    struct error error;
    Pretune__Response *response = ask(exam, socket_path, PRETUNE__ACTION__LIST_ENGINES,
                                      PRETUNE__RESPONSE__BODY_ENGINES, &error);

    if (response) {
        exam_find(exam, RESULT_OK, "%s worker lists %zu engines for a convolution on %s", whose,
                  response->engines->n_engines, response->engines->environment->gpu);
    } else if (error.status == STATUS_DENIED) {
        exam_find(exam, RESULT_FAULT,
                  "your libraries are not the daemon's, so you get only what is cached: %s",
                  error.message);
        exam_cure(exam,
                  "have an administrator run pretune libs add on their folder, or use pretune run, "
                  "which then starts a daemon of your own");
    } else if (error.status == STATUS_SHORTAGE || error.status == STATUS_TIMEOUT) {
        exam_find(exam, RESULT_WARNING, "%s worker cannot work now: %s", whose, error.message);
        exam_cure(exam, "try again when the GPU is free; nvidia-smi shows who has it");
    } else {
        exam_find(exam, RESULT_FAULT, "%s worker fails: %s", whose, error.message);
        exam_cure(exam, "%s",
                  *exam->socket_path ? AS_DAEMON : "start pretuned, and read its log as it tunes");
    }
}

/* It must not join a tier, load bundles, or speak for a service that this process is part of. */
static pid_t start_trial(const struct exam *exam, char *socket_path, char *db_path, FILE **log)
{
    char program[PATH_MAX];
    char *command[16] = {program, "--config=/dev/null", "--socket", socket_path, "--db", db_path};
    const char *settings[][2] = {{"--device-profile", exam->profile_path},
                                 {"--libs", exam->libs},
                                 {"--python", exam->python}};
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
    return program_start(command, log);
}

static void try_trial_daemon(struct exam *exam, const char *folder)
{
    char socket_path[PATH_MAX];
    char db_path[PATH_MAX];
    char line[512] = "";
    FILE *log;

    path_format(socket_path, "%s/socket", folder);
    path_format(db_path, "%s/cache.db", folder);
    pid_t daemon = start_trial(exam, socket_path, db_path, &log);
    while (!strstr(line, "listening on") && fgets(line, sizeof line, log))
        line[strcspn(line, "\n")] = '\0';
    if (feof(log)) {
        exam_find(exam, RESULT_FAULT, "a daemon does not start: %s", line);
        exam_cure(exam, "mend what it names");
    } else {
        try_worker(exam, socket_path, "a trial daemon's");
    }
    kill(daemon, SIGKILL);
    waitpid(daemon, NULL, 0);
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    (void)status;
    (void)type;
    (void)walk;
    return remove(path);
}

void check_tuning(struct exam *exam)
{
    char folder[] = "/tmp/pretune-doctor-XXXXXX";
    bool could_work = exam->has_libraries && (exam->has_gpu || exam->uses_profile);

    exam->doing = "starting a worker";
    if (exam->daemon_serves) {
        try_worker(exam, exam->socket_path, "the daemon's");
    } else if (*exam->socket_path || !could_work) {
        exam_find(exam, RESULT_SKIPPED, "it needs what is at fault above");
    } else if (!mkdtemp(folder)) {
        exam_find(exam, RESULT_SKIPPED, "there is no room in /tmp for a trial daemon: %m");
    } else {
        try_trial_daemon(exam, folder);
        nftw(folder, remove_entry, 1, FTW_DEPTH | FTW_PHYS);
    }
}
