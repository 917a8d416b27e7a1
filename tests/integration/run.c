/* pretune run and env: the program's exit, signals and variables; daemons on demand; choices. */
#include <limits.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/support/preloading.h"
#include "tests/support/script.h"

PRELOAD_SUITE(run, 120);

#define CONV "conv_forward x=128x64x56x56 k=64 filter=3x3 pad=1 dtype=f16 layout=nhwc"
#define OTHER "conv_backward_data x=32x32x16x16 k=64 filter=3x3 pad=1"
#define LAUNCHES 8

static void await_file(const char *name)
{
    while (access(in_folder(name), F_OK) != 0)
        usleep(2000);
}

Test(run, the_program_keeps_its_arguments_output_and_exit_code)
{
    struct run run =
        CLI("run", "--no-daemon", "sh", "-c", "echo \"$@\"; exit 42", "sh", "--json", "--", "-h");

    assert_exit(run, 42);
    cr_expect_str_eq(run.out, "--json -- -h\n");
    cr_expect_str_eq(run.err,
                     "pretune: 0 hits, 0 misses, 0 kernels loaded, 0 compiled, 0.00 s waiting\n");
    assert_refused(CLI("run", "--no-daemon", "--", "no-such-program"), 127,
                   "cannot run no-such-program");
    assert_refused(CLI("run", "--no-daemon", "--", in_folder("")), 126, "cannot run");
}

Test(run, bad_usage_is_named)
{
    assert_refused(CLI("run"), 2, "run needs -- PROGRAM");
    assert_refused(CLI("run", "--wait", "soon", "true"), 2, "--wait cannot be \"soon\"");
    assert_refused(CLI("run", "--wait=5", "--frozen", "true"), 2, "do not go with");
    assert_refused(CLI("run", "--effort=quick", "true"), 2, "run does not take --effort");
    assert_refused(CLI("run", "--trace", in_folder("no/trace"), "true"), 2, "cannot write");
    assert_refused(CLI("run", "--lock", in_folder("a"), "--trace", in_folder("./a"), "true"), 2,
                   "is the lock");
}

Test(run, signals_reach_the_program_and_its_death_is_ours)
{
    const char *script = "trap 'exit 7' USR1; touch \"$0\"; while :; do sleep 0.01; done";
    struct run trapping = CLI_START("run", "--no-daemon", "sh", "-c", script, in_folder("a"));
    struct run dying = CLI_START("run", "--no-daemon", "sh", "-c", script, in_folder("b"));
    int status;

    await_file("a");
    await_file("b");
    kill(trapping.pid, SIGUSR1);
    kill(dying.pid, SIGTERM);
    assert_exit(run_wait(trapping), 7);
    waitpid(dying.pid, &status, 0);
    cr_expect(WIFSIGNALED(status) && WTERMSIG(status) == SIGTERM);
    assert_contains(read_text(dying.err), "0 hits");
    cr_expect_str_eq(CLI("run", "--no-daemon", "grep", "^Sig[BI]", "/proc/self/status").out,
                     RUN("grep", "^Sig[BI]", "/proc/self/status").out);
}

/* The shell runs a trap once for all signals that come during one command, so it sleeps briefly. */
Test(run, a_signal_to_the_process_group_reaches_the_program_once)
{
    const char *script = "trap 'echo got' USR1; trap exit USR2; touch \"$0\"; "
                         "while :; do sleep 0.001; done 2>/dev/null";
    struct run run = run_start(ARGUMENTS("setsid", in_build("bin/pretune"), "run", "--no-daemon",
                                         "sh", "-c", script, in_folder("started")),
                               NULL);

    await_file("started");
    for (int i = 0; i < 3; i++) {
        kill(-run.pid, SIGUSR1);
        usleep(300000);
    }
    kill(run.pid, SIGUSR1);
    usleep(300000);
    kill(run.pid, SIGUSR2);
    cr_expect_str_eq(run_wait(run).out, "got\ngot\ngot\ngot\n");
}

Test(run, a_signal_that_the_program_has_not_had_is_never_lost)
{
    const char *script = "trap 'echo got' USR1; trap exit USR2; touch \"$0\"; "
                         "while :; do sleep 0.001; done 2>/dev/null";
    struct run run = CLI_START("run", "--no-daemon", "sh", "-c", script, in_folder("started"));

    await_file("started");
    const char *children = read_text(format("/proc/%d/task/%d/children", run.pid, run.pid));
    pid_t watcher = (pid_t)strtol(strchr(children, ' '), NULL, 10);
    while (strcmp(read_text(format("/proc/%d/comm", watcher)), "signal-watcher\n") != 0)
        usleep(1000);
    kill(watcher, SIGUSR1);
    usleep(500000);
    cr_expect_str_empty(read_text(format("/proc/%d/cmdline", watcher)));
    kill(run.pid, SIGUSR1);
    kill(run.pid, SIGUSR2);
    cr_expect_str_eq(run_wait(run).out, "got\n");
    cr_expect_eq(kill(watcher, 0), -1, "the watcher is reaped");
}

Test(run, the_users_preload_stays_first_and_the_runs_folder_goes)
{
    setenv("LD_PRELOAD", in_build("tests/interposer.so"), 1);
    const char *said =
        CLI("run", "--no-daemon", "sh", "-c", "printf '%s %s %s' $PPID $LD_PRELOAD $PRETUNE_RUN")
            .out;

    assert_contains(said, format("2222 %s:/", in_build("tests/interposer.so")));
    assert_contains(said, "/libpretune-preload.so /");
    cr_expect_neq(access(strrchr(said, ' ') + 1, F_OK), 0);
}

static struct run start_sleeper(const char *mark)
{
    struct run run = CLI_START("run", "--no-daemon", "sh", "-c",
                               "ln -s \"$PRETUNE_RUN\" \"$0\"; exec sleep 600", in_folder(mark));

    await_file(mark);
    return run;
}

static bool has_folder(const char *mark)
{
    return access(format("%s/tally", in_folder(mark)), F_OK) == 0;
}

Test(run, the_next_run_removes_the_folder_of_a_killed_run_and_no_other)
{
    setenv("TMPDIR", in_folder(""), 1);
    struct run living = start_sleeper("living");
    struct run killed = start_sleeper("killed");
    const char *path = realpath(in_folder("killed"), (char[PATH_MAX]){0});
    const char *link = format("%s-link", path);

    cr_assert_eq(mkdir(in_folder("other"), S_IRWXU), 0);
    write_text("other/tally", "not pretune's");
    cr_assert_eq(symlink(in_folder("other"), link), 0);
    kill(killed.pid, SIGKILL);
    run_wait(killed);
    cr_assert(has_folder("killed"));

    assert_exit(CLI("run", "--no-daemon", "true"), 0);
    cr_expect_neq(access(path, F_OK), 0);
    cr_expect(has_folder("living"));
    cr_expect(has_folder("other"));
    kill(living.pid, SIGTERM);
    run_wait(living);
}

Test(run, env_does_the_same_through_a_shell)
{
    const char *trace = in_folder("it's $(a) trace");

    daemon_start(ARGUMENTS(PROFILE_ARGUMENTS));
    const char *exports = CLI("env", "--wait", "60", "--trace", trace).out;
    assert_exit(RUN("sh", "-c", format("%s exec \"$@\"", exports), "sh", FRAMEWORK, CONV), 0);
    cr_expect_str_eq(text_at(json_lines(read_text(trace)), "1.event"), "plan_loaded");
    cr_expect_str_eq(text_at(CLI_JSON("env", "--no-wait"), "PRETUNE_WAIT"), "0");
}

Test(run, eight_launches_start_one_daemon)
{
    struct run runs[LAUNCHES];

    for (int i = 0; i < LAUNCHES; i++)
        runs[i] = PRELOADED_START("--wait=60", PROFILE_ARGUMENTS, FRAMEWORK, CONV);
    for (int i = 0; i < LAUNCHES; i++)
        cr_expect_eq(int_at(summary_of(run_wait(runs[i])), "plans_loaded"), 1);
    cr_expect_eq(stat_of("hits") + stat_of("misses"), LAUNCHES);
    cr_expect_eq(stat_of("jobs_started"), 1);
    cr_expect_eq(access(in_folder("state/pretune/cache.db"), F_OK), 0);
    cr_expect_eq(listener_of(in_folder("pretune/pretune.sock")), 0);
}

Test(run, the_gpus_are_found_while_the_program_starts)
{
    daemon_start(ARGUMENTS(SCRIPTED_ARGUMENTS));
    summary_of(PRELOADED("true"));
    await_stat("workers_running", 0);
    cr_expect_str_eq(sql("SELECT count(*) FROM devices"), "3");
    summary_of(PRELOADED("true"));
    cr_expect_eq(stat_of("workers_started"), 1);
}

Test(run, a_daemon_that_cannot_start_leaves_the_program_running)
{
    struct run run =
        CLI("run", "--db", write_text("db", "This is not a database, but a note."), "echo", "ran");

    assert_refused(run, 0, "going on without a daemon: the daemon ended as it started");
    assert_contains(run.err, "not a database");
    cr_expect_str_eq(run.out, "ran\n");
}

/* Its worker finds nothing at the program's paths, as a host's would for a container. */
Test(run, a_daemon_that_cannot_load_the_libraries_is_joined_by_ones_own)
{
    const char *worker = write_text("worker", format("#!/bin/sh\nexec %s /none/a /none/b \"$3\"\n",
                                                     in_build("bin/pretune-worker")));

    chmod(worker, S_IRWXU);
    daemon_start(ARGUMENTS(PROFILE_ARGUMENTS, "--worker", worker));
    occupy_gpus();
    cr_expect_eq(int_at(summary_of(WAITING(PROFILE_ARGUMENTS, FRAMEWORK, CONV, OTHER)), "tuned"),
                 2);
    cr_expect_eq(stat_of("workers_started"), 1);
    cr_expect_eq(
        int_at(CLI_JSON("stats", "--socket", in_folder("pretune/pretune.sock")), "entries"), 2);
    cr_expect_eq(int_at(summary_of(WAITING(FRAMEWORK, CONV)), "hits"), 1);
}

Test(run, each_job_of_a_scheduler_has_its_own_daemon)
{
    setenv("PRETUNE_SOCKET", "/proc/none/socket", 1);
    for (int job = 1; job <= 2; job++) {
        setenv("SLURM_JOB_ID", format("%d", job), 1);
        summary_of(PRELOADED("true"));
        cr_expect_gt(listener_of(in_folder(format("pretune/job-%d.sock", job))), 0);
    }
    cr_expect_eq(access(in_folder("state/pretune/cache.db"), F_OK), 0);
    cr_expect_neq(access(in_folder("state/pretune/cache.db.2"), F_OK), 0);
}

Test(run, a_daemon_on_demand_ends_when_nobody_needs_it)
{
    pid_t daemon = daemon_start(ARGUMENTS(SCRIPTED_ARGUMENTS, "--linger-ms", "1000"));

    cr_expect_eq(int_at(json_of(CLI("run", "sh", "-c", "sleep 1.5; \"$0\" stats --json",
                                    in_build("bin/pretune")),
                                0),
                        "entries"),
                 0);
    cr_assert_eq(waitid(P_PID, (id_t)daemon, &(siginfo_t){0}, WEXITED | WNOWAIT), 0);
    cr_expect_eq(daemon_stop(0), 0);
}

static const char *cli_step(const char *arguments)
{
    return format("!%s %s >/dev/null", in_build("bin/pretune"), arguments);
}

Test(run, choices_do_not_change_while_it_lasts)
{
    daemon_start(ARGUMENTS(PROFILE_ARGUMENTS));
    struct run late = PRELOADED("--no-wait", FRAMEWORK, CONV, cli_step("tune " CONV), "fork", CONV);
    struct run early = PRELOADED("--frozen", FRAMEWORK, CONV, cli_step("clear"), "fork", CONV);

    cr_expect_eq(int_at(summary_of(late), "stepped_aside.locked"), 2);
    cr_expect_gt(json_array_size(json_at(results_of(late), "2.algos")), 20);
    cr_expect_eq(stat_of("entries"), 0);
    for (int i = 1; i <= 2; i++)
        cr_expect(json_equal(json_at(results_of(early), "0"),
                             json_at(results_of(early), format("%d", i))));
}

Test(run, a_miss_holds_for_a_rank_that_would_wait_and_a_lock_keeps_it)
{
    const char *lock = in_folder("lock");

    daemon_start(ARGUMENTS(PROFILE_ARGUMENTS));
    struct run ranks =
        WAITING("sh", "-c", "PRETUNE_FROZEN=1 \"$@\" && \"$@\"", "sh", FRAMEWORK, CONV);
    cr_expect_eq(int_at(summary_of(ranks), "misses"), 2);
    cr_expect_eq(int_at(summary_of(ranks), "tuned"), 0);

    await_stat("jobs_pending", 0);
    assert_exit(CLI("clear"), 0);
    assert_exit(PRELOADED("--frozen", "--lock", lock, FRAMEWORK, CONV), 0);
    assert_exit(CLI("tune", CONV), 0);
    cr_expect_eq(
        int_at(summary_of(PRELOADED("--lock", lock, FRAMEWORK, CONV)), "stepped_aside.locked"), 1);
}

Test(run, a_lock_replays_its_choices_with_no_daemon_and_however_it_was_saved)
{
    daemon_start(ARGUMENTS(PROFILE_ARGUMENTS));
    json_t *first = results_of(WAITING("--lock", in_folder("lock"), FRAMEWORK, CONV));
    const char *line = read_text(in_folder("lock"));
    daemon_stop(SIGTERM);

    const char *saved = format("\xef\xbb\xbf\r\n\t%.*s\r", (int)strlen(line) - 1, line);
    struct run again = PRELOADED("--no-daemon", "--lock", write_text("saved", saved), FRAMEWORK,
                                 CONV, OTHER, CONV);
    cr_expect(json_equal(json_at(first, "0"), json_at(results_of(again), "0")));
    cr_expect(json_equal(json_at(first, "0"), json_at(results_of(again), "2")));
    cr_expect_str_eq(read_text(in_folder("saved")), saved, "a missing daemon is no choice");
    daemon_start(ARGUMENTS(PROFILE_ARGUMENTS));
    summary_of(PRELOADED("--lock", in_folder("saved"), FRAMEWORK, OTHER));
    assert_contains(read_text(in_folder("saved")), format("%s\n{", saved));
    assert_exit(CLI("run", "--no-daemon", "--lock", in_folder("saved"), "true"), 0);
    assert_refused(CLI("run", "--lock", write_text("bad", format("%s" CONV, line)), "true"), 2,
                   "bad:2: this is not a line of a lock file");
}

Test(run, an_edited_lock_that_would_not_apply_is_refused)
{
    static const char *const cases[][3] = {
        {"matmul m=1", "", "lock:1: matmul needs n="},
        {"matmul k=1 n=1 m=1", "", "must be spelled matmul m=1 n=1 k=1 trans=nn dtype=f32"},
        {"graph [[15]]", "{'algo_id':1}", "a choice cannot be read"},
        {"graph [[15]]", "{'algo_id':1,'notes':0,'workspace_bytes':0,'knobs':{'a':'2'}}", "knob a"},
    };

    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++) {
        char *line = (char *)format(
            "{'gpu':'','cudnn':'','cublaslt':'','limits':'','problem':'%s','choices':[%s]}",
            cases[i][0], cases[i][1]);
        for (char *quote = line; (quote = strchr(quote, '\''));)
            *quote = '"';
        assert_refused(CLI("run", "--lock", write_text("lock", line), "true"), 2, cases[i][2]);
    }
}
