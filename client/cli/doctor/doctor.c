#include "client/cli/doctor/doctor.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "client/cli/base/output.h"
#include "client/cli/doctor/checks.h"
#include "proto/base/clock.h"
#include "proto/base/memory.h"
#include "proto/base/text.h"

#define DEFAULT_TIMEOUT_MS 60000
#define PAUSE_US 2000

#define RESTART "restart the daemon, and read its log"
#define REINSTALL_DRIVER "look for NVRM lines in dmesg; reboot, or reinstall the driver"

static const struct check {
    const char *name;
    void (*run)(struct diagnosis *state);
    const char *fix; /* what the user should do if the check crashes or hangs */
} checks[] = {
    {"programs", check_programs, "reinstall pretune"},
    {"config", check_config, "keep it on a sound local disk"},
    {"socket", check_socket, RESTART},
    {"daemon", check_daemon, RESTART},
    {"database", check_database, "keep it on a sound local disk"},
    {"devices", check_devices, REINSTALL_DRIVER},
    {"driver", check_driver, REINSTALL_DRIVER},
    {"gpus", check_gpus, REINSTALL_DRIVER},
    {"libraries", check_libraries, "reinstall them, or name others with --libs or --python"},
    {"tuning", check_tuning, RESTART},
};

static const char *const result_names[] = {"ok", "skipped", "warning", "fault"};

/* The standard streams go to /dev/null, because what vendor code prints must not get into the
 * JSON. */
static _Noreturn void run_in_child(struct diagnosis *state, const struct check *check)
{
    int null = open("/dev/null", O_RDWR);

    setpgid(0, 0);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        dup2(null, fd);
    check->run(state);
    state->finished = true;
    _exit(0);
}

/* Returns false if the deadline passes. The child is then killed but not waited for, since one that
 * is stuck in the kernel outlives SIGKILL. */
static bool await_child(const struct diagnosis *state, pid_t child, int *status)
{
    while (waitpid(child, status, WNOHANG) == 0) {
        if (clock_ms() > state->deadline_ms) {
            kill(-child, SIGKILL);
            return false;
        }
        usleep(PAUSE_US);
    }
    return true;
}

static void run_check(struct diagnosis *state, const struct check *check)
{
    int status = 0;

    state->check = check->name;
    state->doing = "the check";
    state->finished = false;
    diagnosis_reset_deadline(state);
    pid_t child = fork();
    if (child == 0)
        run_in_child(state, check);
    if (child < 0) {
        diagnosis_add(state, RESULT_FAULT, "cannot start a process: %m");
        diagnosis_add_fix(state, "free memory, or raise the limit on processes (ulimit -u)");
        return;
    }
    bool ended = await_child(state, child, &status);
    if (state->finished)
        return;
    if (!ended)
        diagnosis_add(state, RESULT_FAULT, "%s hung for %g s", state->doing,
                      (double)state->timeout_ms / 1e3);
    else if (WIFSIGNALED(status))
        diagnosis_add(state, RESULT_FAULT, "%s crashed: %s", state->doing,
                      strsignal(WTERMSIG(status)));
    else
        diagnosis_add(state, RESULT_FAULT, "%s ended the process with code %d", state->doing,
                      WEXITSTATUS(status));
    diagnosis_add_fix(state, "%s", check->fix);
}

static void print_finding(const struct finding *finding)
{
    printf("%-7s  %-9s  %s\n", result_names[finding->result], finding->check,
           finding->what.message);
    if (*finding->fix.message)
        printf("%20scure: %s\n", "", finding->fix.message);
}

static uint64_t count_of(const struct diagnosis *state, enum result result)
{
    uint64_t count = 0;

    for (size_t i = 0; i < state->finding_count; i++)
        count += state->findings[i].result == result;
    return count;
}

static void print_totals(const struct diagnosis *state)
{
    char line[64];
    struct text text = text_on(line, sizeof line);

    text_add_count(&text, count_of(state, RESULT_FAULT), "fault", "faults");
    text_add(&text, ", ");
    text_add_count(&text, count_of(state, RESULT_WARNING), "warning", "warnings");
    printf("\n%s\n", line);
}

static void print_json(const struct diagnosis *state)
{
    json_int_t faults = (json_int_t)count_of(state, RESULT_FAULT);
    json_t *findings = json_array();

    for (size_t i = 0; i < state->finding_count; i++) {
        const struct finding *finding = &state->findings[i];
        json_array_append_new(
            findings, json_pack("{ss ss ss ss?}", "check", finding->check, "result",
                                result_names[finding->result], "message", finding->what.message,
                                "cure", *finding->fix.message ? finding->fix.message : NULL));
    }
    output_json(json_pack("{ss sI sI so}", "status", faults ? "failed" : "ok", "faults", faults,
                          "warnings", (json_int_t)count_of(state, RESULT_WARNING), "findings",
                          findings));
}

int command_doctor(const struct options *options)
{
    uint32_t timeout_ms = options->request.deadline_ms;
    size_t printed = 0;
    struct diagnosis *state =
        mmap(NULL, sizeof *state, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    must(state == MAP_FAILED ? NULL : state);
    state->options = options;
    state->timeout_ms = timeout_ms == PRETUNE_NO_DEADLINE ? DEFAULT_TIMEOUT_MS : timeout_ms;
    signal(SIGCHLD, SIG_DFL);
    for (size_t i = 0; i < COUNT_OF(checks); i++) {
        run_check(state, &checks[i]);
        while (!options->json && printed < state->finding_count)
            print_finding(&state->findings[printed++]);
        fflush(stdout);
    }
    if (options->json)
        print_json(state);
    else
        print_totals(state);
    return count_of(state, RESULT_FAULT) ? EXIT_FAILED : EXIT_DONE;
}
