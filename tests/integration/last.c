/* `pretune last`, and what a run stores for it. The times that the tests write into the database
 * are labels, not measurements. */
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/support/editing.h"
#include "tests/support/preloading.h"

PRELOAD_SUITE(last, 120);

#define CONV(batch) \
    format("conv_forward x=%dx64x56x56 k=64 filter=3x3 pad=1 dtype=f16 layout=nhwc", batch)
#define WINNER "cudnn_engine_28"
#define RECORD in_folder("state/pretune/last-run.json")
#define SHORT_JOB "--no-daemon", FRAMEWORK, "calls=3", CONV(8)

static double number_at(json_t *value, const char *path)
{
    cr_assert(json_is_number(json_at(value, path)), "%s is no number", path);
    return json_number_value(json_at(value, path));
}

/* Gives each problem a winner that the library does not suggest, of 100 us for each image of the
 * batch. The library's first suggestion takes 2.5 times as long, and its others twice. */
static void tune_with_times(void)
{
    daemon_start(ARGUMENTS(PROFILE_ARGUMENTS));
    assert_exit(CLI("pin", CONV(1), "--engine", WINNER), 0);
    assert_exit(CLI("pin", CONV(8), "--engine", WINNER), 0);
    daemon_stop(SIGTERM);
    sql_with_checksums(
        "UPDATE entries SET measured = 1;"
        "UPDATE candidates SET library_rank = iif(pinned, 0, library_rank), time_us ="
        " iif(pinned, 100, iif(library_rank = 1, 250, 200)) * iif(entry = 1, 1, 8)");
    daemon_start(ARGUMENTS(PROFILE_ARGUMENTS));
}

Test(last, ranks_add_up_and_the_costliest_problem_comes_first_with_no_daemon_left)
{
    tune_with_times();
    assert_exit(PRELOADED(FRAMEWORK, "fork", "calls=50", CONV(1), "calls=10", CONV(8), "calls=500",
                          CONV(2)),
                0);
    daemon_stop(SIGTERM);

    json_t *view = CLI_JSON("last");
    assert_contains(text_at(view, "lines.0.problem"), " x=8x64x");
    cr_expect_eq(int_at(view, "lines.0.calls"), 20);
    cr_expect_str_eq(text_at(view, "lines.0.ran"), "offered");
    cr_expect_str_eq(text_at(view, "lines.0.algo"), WINNER);
    cr_expect_eq(number_at(view, "lines.0.time_us"), 800);
    cr_expect_eq(number_at(view, "lines.0.library_time_us"), 2000);
    cr_expect_eq(number_at(view, "lines.0.cost_ms"), 16);
    cr_expect_eq(number_at(view, "lines.1.saved_ms"), 15);
    cr_expect_eq(int_at(view, "lines.2.calls"), 1000);
    cr_expect(json_is_null(json_at(view, "lines.2.time_us")));
    cr_expect_eq(int_at(view, "calls"), 1120);
    cr_expect_eq(int_at(view, "problems"), 3);

    const char *text = CLI("last", "--limit", "1").out;
    assert_contains(text, "pretune saved 39.00 ms of GPU time: 26.00 ms against 65.00 ms");
    assert_contains(text, "for the 120 of the calls that");
    assert_contains(text, "20  2000.0 us  800.0 us  16.00 ms  24.00 ms  offered: " WINNER);
    assert_contains(text, "CUDA graph cannot be counted");
    cr_expect_null(strstr(text, " x=1x64x56x56 k=64 filter=3x3 pad=1 stride"));
}

Test(last, the_time_is_that_of_what_ran_and_not_of_the_stored_winner)
{
    tune_with_times();
    assert_exit(PRELOADED(FRAMEWORK, "torch=deterministic", "calls=10", CONV(1)), 0);
    json_t *view = CLI_JSON("last");
    cr_expect_str_eq(text_at(view, "lines.0.ran"), "library");
    cr_expect_eq(int_at(view, "lines.0.calls"), 10);
    cr_expect_eq(number_at(view, "lines.0.time_us"), 250);
    cr_expect_eq(number_at(view, "saved_ms"), 0);
}

Test(last, a_program_that_searches_is_compared_with_the_librarys_fastest)
{
    tune_with_times();
    assert_exit(PRELOADED(FRAMEWORK, "torch=benchmark", "calls=1", CONV(1)), 0);
    json_t *view = CLI_JSON("last");
    cr_expect_eq(number_at(view, "lines.0.time_us"), 100);
    cr_expect_eq(number_at(view, "lines.0.library_time_us"), 200);
}

static void expect_no_time(struct run run, const char *state, const char *phrase)
{
    assert_exit(run, 0);
    json_t *view = CLI_JSON("last");
    cr_expect_str_eq(text_at(view, "lines.0.state"), state);
    cr_expect_eq(int_at(view, "lines.0.calls"), 3);
    cr_expect(json_is_null(json_at(view, "lines.0.time_us")));
    cr_expect(json_is_null(json_at(view, "lines.0.library_time_us")));
    cr_expect(json_is_null(json_at(view, "saved_ms")));
    assert_contains(CLI("last").out, phrase);
    assert_contains(CLI("last").out, "the GPU time saved is not known");
}

Test(last, a_problem_without_a_measurement_has_no_time_and_says_why)
{
    expect_no_time(PRELOADED(SHORT_JOB), "no_answer", "choice (no result from a daemon)");
    daemon_start(ARGUMENTS(PROFILE_ARGUMENTS));
    occupy_gpus();
    expect_no_time(PRELOADED("--frozen", SHORT_JOB), "not_tuned", "choice (not tuned yet)");
    assert_exit(PRELOADED(FRAMEWORK, "torch=", CONV(8)), 0);
    await_stat("entries", 1);
    expect_no_time(PRELOADED(FRAMEWORK, "torch=", "calls=3", CONV(8)), "provisional",
                   "(provisional, not tuned yet)");
    vacate_gpus();
    assert_exit(CLI("tune", CONV(8)), 0);
    expect_no_time(PRELOADED(SHORT_JOB), "unmeasured", "(unmeasured)");
    cr_expect_str_eq(text_at(CLI_JSON("last"), "lines.0.ran"), "library");
}

Test(last, a_killed_program_keeps_its_counts_and_one_without_kernels_is_not_recorded)
{
    assert_refused(CLI("last"), 1, "no run is recorded in ");
    assert_exit(CLI("run", SHORT_JOB, "!kill -9 $PPID"), 128 + SIGKILL);
    assert_exit(CLI("run", "--no-daemon", "true"), 0);
    cr_expect_eq(int_at(CLI_JSON("last"), "calls"), 3);
}

Test(last, the_record_is_private_and_the_command_stays_text)
{
    struct stat status;

    umask(0);
    assert_exit(CLI("run", SHORT_JOB, "!: '\x1b[2J\n\xff</script>'"), 0);
    cr_expect(stat(RECORD, &status) == 0 && (status.st_mode & 0777) == 0600);
    cr_expect(stat(in_folder("state/pretune"), &status) == 0 && (status.st_mode & 0777) == 0700);
    assert_contains(CLI("last").out, "!: '\\x1b[2J\\x0a\\xff</script>'\n");
    daemon_start(ARGUMENTS(PROFILE_ARGUMENTS));
    assert_contains(CLI("report").out, "\\\\xff\\u003c/script>");
}

Test(last, concurrent_runs_leave_one_whole_record)
{
    struct run runs[4];

    for (int i = 0; i < 4; i++)
        runs[i] = CLI_START("run", "--no-daemon", FRAMEWORK, format("calls=%d", i + 1), CONV(8));
    for (int i = 0; i < 4; i++)
        assert_exit(run_wait(runs[i]), 0);
    json_t *view = CLI_JSON("last");
    assert_contains(text_at(view, "command"), format("calls=%d ", (int)int_at(view, "calls")));
    cr_expect_str_eq(RUN("ls", "-A", in_folder("state/pretune")).out, "last-run.json\n");
}

Test(last, a_run_that_cannot_be_recorded_ends_as_usual_and_no_older_one_passes_for_it)
{
    struct run usual = CLI("run", SHORT_JOB);

    /* The limit on the size of files, which the program sets on the run, stands for a full disk. */
    assert_exit(CLI("run", "--quiet", "--no-daemon", "sh", "-c",
                    "prlimit --pid $PPID --fsize=100 && exec \"$@\"", "sh", FRAMEWORK, CONV(8)),
                0);
    cr_expect_str_eq(RUN("ls", "-A", in_folder("state/pretune")).out, "");
    setenv("XDG_STATE_HOME", write_text("not-a-folder", ""), 1);
    struct run unrecorded = CLI("run", SHORT_JOB);
    assert_exit(unrecorded, 0);
    cr_expect_str_eq(unrecorded.out, usual.out);
    cr_expect_eq(strchr(unrecorded.err, '\n')[1], '\0', "%s", unrecorded.err);
    assert_refused(CLI("last"), 1, "no run is recorded in ");
}

Test(last, a_damaged_record_is_named_and_does_not_fail_the_report)
{
    assert_exit(CLI("run", SHORT_JOB), 0);
    assert_exit(RUN("sed", "-i", "s/\"problem\":/\"x\":/", RECORD), 0);
    assert_refused(CLI("last"), 1, "last-run.json is damaged");
    daemon_start(ARGUMENTS(PROFILE_ARGUMENTS));
    assert_contains(CLI("report").out, "\"last_run\":null");
}
