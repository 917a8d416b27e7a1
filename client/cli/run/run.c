/* `pretune run` starts a program with the preload, and stays as its parent until it ends. The steps
 * are:
 *
 *     prepare()          makes the run's folder, finds a daemon, and loads --cache-dir
 *     start_program()    forks the program and the signal watcher
 *     supervise()        passes signals to the program, and its counts and requests to the daemon
 *     run_to_end()       calls supervise(), saves the view and --cache-dir, and prints the summary
 *     end_like_program() exits as the program did
 */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "client/cli/daemon/own_daemon.h"
#include "client/cli/last/last_run.h"
#include "client/cli/run/background_work.h"
#include "client/cli/run/cache_dir.h"
#include "client/cli/run/commands.h"
#include "client/cli/run/launch.h"
#include "client/cli/run/run_folder.h"
#include "client/cli/run/signal_watcher.h"
#include "client/cli/run/summary.h"
#include "client/run/run_statistics.h"
#include "client/run/variables.h"
#include "proto/base/clock.h"
#include "proto/base/paths.h"

/* These are the codes that shells use. */
#define EXIT_CANNOT_RUN 126
#define EXIT_NOT_FOUND 127

struct run {
    char folder[PATH_MAX];
    struct run_counters *counters;
    struct launch launch;
    struct cache_dir cache_dir;
    int launcher; /* the listening socket RUN_LAUNCHER, or -1 */
    bool tried_own_daemon;
    int64_t reasons_due_ms;
    pid_t program;
    struct signal_watcher watcher;
    bool is_told_to_end; /* a signal has asked this process to end */
};

/* ---- Before the program ---- */

/* Opens the socket on which the program asks for a daemon of the user's own. Whether it needs one
 * depends on its libraries, which are known only once it has loaded them. */
static void listen_for_program(struct run *run)
{
    struct sockaddr_un address;
    char path[PATH_MAX];
    struct error ignored;

    if (run->launch.options->preload.no_daemon ||
        !path_format(path, "%s/" RUN_LAUNCHER, run->folder) ||
        !path_to_socket_address(path, &address, &ignored))
        return;
    run->launcher = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (bind(run->launcher, (struct sockaddr *)&address, sizeof address) != 0 ||
        listen(run->launcher, SOMAXCONN) != 0) {
        close(run->launcher);
        run->launcher = -1;
    }
}

static bool prepare(struct run *run, const struct options *options, struct error *error)
{
    if ((options->cache_dir && !cache_dir_open(&run->cache_dir, options->cache_dir, error)) ||
        !(run->counters = run_folder_make(run->folder, error)) ||
        !launch_prepare(&run->launch, options, run->folder, error))
        return false;
    /* The program can run without the folder's results, so a failure to load is only a warning. */
    error_set(error, STATUS_NO_DAEMON, "there is no daemon");
    if (options->cache_dir &&
        !(run->launch.daemon && cache_dir_load(&run->cache_dir, run->launch.daemon, error)))
        fprintf(stderr, "pretune: --cache-dir: nothing is loaded: %s\n", error->message);
    listen_for_program(run);
    outbox_open(&run->counters->outbox, run->launch.daemon);
    run->reasons_due_ms = clock_ms() + RUN_STATISTICS_INTERVAL_MS;
    background_work_pause(run->launch.daemon);
    return true;
}

/* ---- While it runs ---- */

static _Noreturn void exec_program(const struct run *run)
{
    char **command = run->launch.options->arguments;

    /* This process cannot pass SIGKILL on, so the kernel kills the program when it dies. */
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    for (size_t i = 0; i < run->launch.variable_count; i++)
        setenv(run->launch.variables[i].name, run->launch.variables[i].value, 1);
    execvp(command[0], command);
    int code = errno == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
    fprintf(stderr, "pretune: cannot run %s: %s\n", command[0], strerror(errno));
    _exit(code);
}

/* Blocks the signals that are to be passed on, and starts the program. Returns a signalfd for those
 * signals, or -1 on failure. */
static int start_program(struct run *run, struct error *error)
{
    /* These stay unblocked, so that the terminal stops this process along with the program. */
    static const int own[] = {SIGTSTP, SIGTTIN, SIGTTOU};
    sigset_t passed;
    sigset_t before;
    int gate[2];

    sigfillset(&passed);
    for (size_t i = 0; i < COUNT_OF(own); i++)
        sigdelset(&passed, own[i]);
    sigprocmask(SIG_BLOCK, &passed, &before);
    sighandler_t on_child = signal(SIGCHLD, SIG_DFL);
    int signals = signalfd(-1, &passed, SFD_CLOEXEC);
    run->program = signals < 0 || pipe2(gate, O_CLOEXEC) != 0 ? -1 : fork();
    if (run->program == 0) {
        close(gate[1]);
        (void)!read(gate[0], &(char){0}, 1);
        signal(SIGCHLD, on_child);
        sigprocmask(SIG_SETMASK, &before, NULL);
        exec_program(run);
    }
    /* The program waits on the pipe until the watcher exists, so the watcher gets every signal for
     * the group that the program's code does. */
    if (run->program > 0) {
        signal_watcher_start(&run->watcher, signals, run->launch.options->arguments);
        close(gate[0]);
        close(gate[1]);
        return signals;
    }
    error_set(error, STATUS_FAILED, "cannot start the program: %m");
    return -1;
}

/* Starts the user's own daemon at the first request, and answers with the path of its socket. The
 * answer is empty if it does not start, or is the daemon that the program already has. */
static void answer_launcher_socket(struct run *run)
{
    struct launch *launch = &run->launch;
    const char *first = launch->daemon ? launch->daemon->socket_path : NULL;
    int peer = accept4(run->launcher, NULL, NULL, SOCK_CLOEXEC);
    struct error error;

    if (peer < 0)
        return;
    if (!run->tried_own_daemon &&
        !(launch->own_daemon = own_daemon_start(launch->options, NULL, &error)))
        fprintf(stderr, "pretune: cannot start a daemon of your own: %s\n", error.message);
    run->tried_own_daemon = true;
    const char *path = launch->own_daemon ? launch->own_daemon->socket_path : NULL;
    if (path && !(first && strcmp(first, path) == 0))
        send(peer, path, strlen(path), MSG_NOSIGNAL);
    close(peer);
}

static void take_signal(struct run *run, const struct signalfd_siginfo *info)
{
    if (info->ssi_signo == SIGCHLD || (pid_t)info->ssi_pid == getpid())
        return;
    run->is_told_to_end |= background_work_is_ended_by((int)info->ssi_signo);
    signal_watcher_hold(&run->watcher, info);
}

static void tell_reasons(struct run *run)
{
    struct error ignored;

    if (run->launch.daemon)
        run_statistics_send(run->counters, run->launch.daemon, &ignored);
    run->reasons_due_ms = clock_ms() + RUN_STATISTICS_INTERVAL_MS;
}

static void forward_to_daemon(struct run *run)
{
    outbox_send(&run->counters->outbox, run->launch.daemon);
    if (clock_ms() >= run->reasons_due_ms)
        tell_reasons(run);
}

/* Serves the program until it ends, and returns its wait status. As a container's first process,
 * this also reaps orphans. */
static int supervise(struct run *run, int signals)
{
    struct pollfd watched[] = {{signals, POLLIN, 0}, {run->launcher, POLLIN, 0}};

    for (;;) {
        struct signalfd_siginfo info;
        int status;
        for (pid_t ended; (ended = waitpid(-1, &status, WNOHANG)) > 0;)
            if (ended == run->program)
                return status;
        int due_ms = signal_watcher_pass_on(&run->watcher, run->program);
        watched[0].events = run->watcher.held_count < MAX_HELD_SIGNALS ? POLLIN : 0;
        int ready = poll(watched, COUNT_OF(watched), due_ms < 0 ? OUTBOX_INTERVAL_MS : due_ms);
        if (ready == 0 && due_ms < 0)
            forward_to_daemon(run);
        if (ready <= 0)
            continue;
        if (watched[1].revents)
            answer_launcher_socket(run);
        if (watched[0].revents && read(signals, &info, sizeof info) == sizeof info)
            take_signal(run, &info);
    }
}

/* ---- After the program ---- */

/* A scheduler that ends a job signals the job's daemon too, so one that has gone is started again
 * to export its database. */
static void save_from(struct run *run, pretune_client *daemon)
{
    struct error error;

    if (daemon && !cache_dir_save(&run->cache_dir, daemon, &error) &&
        !(error.status == STATUS_NO_DAEMON && own_daemon_revive(run->launch.options, daemon) &&
          cache_dir_save(&run->cache_dir, daemon, &error)))
        fprintf(stderr, "pretune: --cache-dir: nothing is saved: %s\n", error.message);
}

static bool is_quiet(const struct run *run)
{
    return run->launch.options->preload.quiet || variables_is_on(VARIABLE_QUIET);
}

static bool may_wait_for_tuning(const struct options *options)
{
    const char *variable = options->preload.wait ? NULL : path_from_environment(VARIABLE_WAIT);
    int64_t wait_ms;

    return !options->preload.frozen && !options->preload.strict && !options->preload.no_wait &&
           !variables_is_on(VARIABLE_FROZEN) && !variables_is_on(VARIABLE_STRICT) &&
           !(variable && variables_read_wait(variable, &wait_ms) && wait_ms == 0);
}

/* Lets the daemon work on its backlog first, since what it tunes after the results are saved would
 * be lost with the job. */
static void tune_before_saving(struct run *run, int status, int64_t program_ms, int signals)
{
    const struct options *options = run->launch.options;

    if (options->cache_dir && may_wait_for_tuning(options) && !run->is_told_to_end &&
        WIFEXITED(status) && access(run->cache_dir.path, W_OK) == 0)
        background_work_await(run->launch.own_daemon ? run->launch.own_daemon : run->launch.daemon,
                              program_ms, signals, is_quiet(run));
}

static void save(struct run *run)
{
    const struct cache_dir *dir = &run->cache_dir;

    if (!run->launch.options->cache_dir)
        return;
    save_from(run, run->launch.daemon);
    save_from(run, run->launch.own_daemon);
    if (!run->launch.options->json && !is_quiet(run))
        fprintf(stderr, "pretune: results in %s: %" PRIu64 " taken, %" PRIu64 " saved\n", dir->path,
                dir->taken, dir->saved);
}

/* Returns the program's wait status. All the time that the run spends before and after the program
 * is subtracted from the estimated gain. */
static int run_to_end(struct run *run, int signals, double started_us)
{
    _Atomic int64_t *gained_us = &run->counters->gained_us[GAIN_OF_LAUNCH];
    double launched_us = clock_us();

    *gained_us -= (int64_t)(launched_us - started_us);
    int status = supervise(run, signals);
    double ended_us = clock_us();
    signal_watcher_stop(&run->watcher);
    outbox_close(&run->counters->outbox, run->launch.daemon);
    background_work_resume(run->launch.daemon);
    background_work_resume(run->launch.own_daemon);
    int64_t program_ms = (int64_t)(ended_us - launched_us) / 1000;
    last_run_save(run->counters, run->launch.options->arguments, program_ms);
    tune_before_saving(run, status, program_ms, signals);
    save(run);
    *gained_us -= (int64_t)(clock_us() - ended_us);
    tell_reasons(run);
    if (run->launch.options->json)
        summary_print_json(run->counters);
    else if (!is_quiet(run))
        summary_print_text(run->counters);
    return status;
}

/* Returns the program's exit code, or dies of the signal that killed it, without a core dump. A
 * program that exited with 0 still fails the run after a miss under --strict or a failure of the
 * lock file. */
static int end_like_program(int status, const struct run_counters *counters)
{
    sigset_t fatal;

    if (WIFEXITED(status) && WEXITSTATUS(status) != 0)
        return WEXITSTATUS(status);
    if (WIFEXITED(status))
        return counters->strict_errors                   ? EXIT_MISS
               : counters->said & 1U << SAID_LOCK_FAILED ? EXIT_FAILED
                                                         : EXIT_DONE;
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    signal(WTERMSIG(status), SIG_DFL);
    raise(WTERMSIG(status));
    sigemptyset(&fatal);
    sigaddset(&fatal, WTERMSIG(status));
    sigprocmask(SIG_UNBLOCK, &fatal, NULL);
    return 128 + WTERMSIG(status);
}

int command_run(const struct options *options)
{
    double started_us = clock_us();
    struct run run = {.launcher = -1};
    struct error error;
    int signals = prepare(&run, options, &error) ? start_program(&run, &error) : -1;
    int status = signals >= 0 ? run_to_end(&run, signals, started_us) : 0;

    launch_free(&run.launch);
    cache_dir_free(&run.cache_dir);
    run_folder_remove(run.folder);
    return signals >= 0 ? end_like_program(status, run.counters) : cli_fail(options, &error);
}
