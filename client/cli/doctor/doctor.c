/* pretune doctor: runs each check in a child process, and prints what they found. */
#include "client/cli/doctor/diagnosis.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "client/cli/base/output.h"
#include "proto/base/clock.h"
#include "proto/base/memory.h"
#include "proto/base/text.h"

#define DEFAULT_TIMEOUT_MS 60000
#define PAUSE_US 2000

#define RESTART "restart the daemon, and read its log"
#define REINSTALL_DRIVER "look for NVRM lines in dmesg; reboot, or reinstall the driver"

static const struct check {
    const char *name;
    void (*run)(struct exam *exam);
    const char *cure; /* for a crash or a hang */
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

/* What vendor code prints must not get into the JSON. */
static _Noreturn void be_child(struct exam *exam, const struct check *check)
{
    int null = open("/dev/null", O_RDWR);

    setpgid(0, 0);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        dup2(null, fd);
    check->run(exam);
    exam->finished = true;
    _exit(0);
}

/* One that is stuck in the kernel outlives SIGKILL, so it is not waited for. */
static bool await_child(const struct exam *exam, pid_t child, int *status)
{
    while (waitpid(child, status, WNOHANG) == 0) {
        if (clock_ms() > exam->deadline_ms) {
            kill(-child, SIGKILL);
            return false;
        }
        usleep(PAUSE_US);
    }
    return true;
}

static void run_check(struct exam *exam, const struct check *check)
{
    int status = 0;

    exam->check = check->name;
    exam->doing = "the check";
    exam->finished = false;
    exam_extend(exam);
    pid_t child = fork();
    if (child == 0)
        be_child(exam, check);
    if (child < 0) {
        exam_find(exam, RESULT_FAULT, "cannot start a process: %m");
        exam_cure(exam, "free memory, or raise the limit on processes (ulimit -u)");
        return;
    }
    bool ended = await_child(exam, child, &status);
    if (exam->finished)
        return;
    if (!ended)
        exam_find(exam, RESULT_FAULT, "%s hung for %g s", exam->doing,
                  (double)exam->timeout_ms / 1e3);
    else if (WIFSIGNALED(status))
        exam_find(exam, RESULT_FAULT, "%s crashed: %s", exam->doing, strsignal(WTERMSIG(status)));
    else
        exam_find(exam, RESULT_FAULT, "%s ended the process with code %d", exam->doing,
                  WEXITSTATUS(status));
    exam_cure(exam, "%s", check->cure);
}

static void print_finding(const struct finding *finding)
{
    printf("%-7s  %-9s  %s\n", result_names[finding->result], finding->check,
           finding->what.message);
    if (*finding->cure.message)
        printf("%20scure: %s\n", "", finding->cure.message);
}

static uint64_t count_of(const struct exam *exam, enum result result)
{
    uint64_t count = 0;

    for (size_t i = 0; i < exam->finding_count; i++)
        count += exam->findings[i].result == result;
    return count;
}

static void print_totals(const struct exam *exam)
{
    char line[64];
    struct text text = text_on(line, sizeof line);

    text_add_count(&text, count_of(exam, RESULT_FAULT), "fault", "faults");
    text_add(&text, ", ");
    text_add_count(&text, count_of(exam, RESULT_WARNING), "warning", "warnings");
    printf("\n%s\n", line);
}

static void print_json(const struct exam *exam)
{
    json_int_t faults = (json_int_t)count_of(exam, RESULT_FAULT);
    json_t *findings = json_array();

    for (size_t i = 0; i < exam->finding_count; i++) {
        const struct finding *finding = &exam->findings[i];
        json_array_append_new(
            findings, json_pack("{ss ss ss ss?}", "check", finding->check, "result",
                                result_names[finding->result], "message", finding->what.message,
                                "cure", *finding->cure.message ? finding->cure.message : NULL));
    }
    output_json(json_pack("{ss sI sI so}", "status", faults ? "failed" : "ok", "faults", faults,
                          "warnings", (json_int_t)count_of(exam, RESULT_WARNING), "findings",
                          findings));
}

int command_doctor(const struct options *options)
{
    uint32_t timeout_ms = options->request.deadline_ms;
    size_t printed = 0;

    if (options->libs && options->python)
        return cli_fail(options,
                        &(struct error){STATUS_INVALID, "give --libs or --python, not both"});
    struct exam *exam =
        mmap(NULL, sizeof *exam, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    must(exam == MAP_FAILED ? NULL : exam);
    exam->options = options;
    exam->timeout_ms = timeout_ms == PRETUNE_NO_DEADLINE ? DEFAULT_TIMEOUT_MS : timeout_ms;
    signal(SIGCHLD, SIG_DFL);
    for (size_t i = 0; i < COUNT_OF(checks); i++) {
        run_check(exam, &checks[i]);
        while (!options->json && printed < exam->finding_count)
            print_finding(&exam->findings[printed++]);
        fflush(stdout);
    }
    if (options->json)
        print_json(exam);
    else
        print_totals(exam);
    return count_of(exam, RESULT_FAULT) ? EXIT_FAILED : EXIT_DONE;
}
