/* A lock file that cannot be written, is too large, or has lines of a later version. */
#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

#include "proto/base/error.h"
#include "proto/base/limits.h"
#include "proto/base/memory.h"
#include "tests/support/preloading.h"

PRELOAD_SUITE(lock_files, 120);

#define CONV "conv_forward x=128x64x56x56 k=64 filter=3x3 pad=1 dtype=f16 layout=nhwc"

/* A limit of 512 bytes on the program's files stands in for a full disk. */
#define WITH_LITTLE_ROOM "sh", "-c", "trap '' XFSZ; ulimit -f 1; \"$@\" >/dev/null", "sh", FRAMEWORK

static const char *write_filled(const char *name, char filling, size_t bytes)
{
    char *text = memset(must(malloc(bytes)), filling, bytes);
    const char *path = write_file(name, text, bytes);

    free(text);
    return path;
}

Test(lock_files, one_that_cannot_be_written_fails_the_run_and_keeps_no_half_line)
{
    daemon_start(ARGUMENTS(PROFILE_ARGUMENTS));
    for (size_t bytes = 412; bytes <= 512; bytes += 100) {
        const char *lock = write_filled("lock", '\n', bytes);
        assert_refused(CLI("run", "--lock", lock, WITH_LITTLE_ROOM, CONV), 1,
                       "--lock is not keeping this run's choices");
        cr_expect_eq(strlen(read_text(lock)), bytes);
    }
}

Test(lock_files, a_trace_that_cannot_be_written_is_reported_and_fails_nothing)
{
    daemon_start(ARGUMENTS(PROFILE_ARGUMENTS));
    assert_refused(
        CLI("run", "--trace", in_folder("trace"), WITH_LITTLE_ROOM, "torch=", CONV, CONV, CONV), 0,
        "it lacks lines");
}

Test(lock_files, no_file_of_a_run_may_be_a_database)
{
    static const char *const options[] = {"--lock", "--record", "--trace"};

    daemon_start(ARGUMENTS(PROFILE_ARGUMENTS));
    assert_exit(CLI("tune", CONV), 0);
    for (size_t i = 0; i < COUNT_OF(options); i++) {
        assert_refused(CLI("run", options[i], in_folder("cache.db"), "true"), 2, "database");
        assert_refused(CLI("env", options[i], in_folder("cache.db-wal")), 2, "database");
    }
    setenv("PRETUNE_TRACE", in_folder("cache.db"), 1);
    assert_refused(CLI("run", FRAMEWORK, CONV), 0, "PRETUNE_TRACE is ignored");
    cr_expect_str_eq(sql("SELECT count(*) FROM entries"), "1");

    daemon_stop(SIGTERM);
    assert_refused(CLI("run", "--db", in_folder("new"), "--record", in_folder("new"), "true"), 2,
                   "database");
}

Test(lock_files, a_missing_daemon_holds_for_the_run_and_is_not_locked)
{
    const char *lock = in_folder("lock");

    cr_expect_eq(int_at(summary_of(PRELOADED("--no-daemon", "--lock", lock, FRAMEWORK, CONV)),
                        "stepped_aside.no_daemon"),
                 1);
    cr_expect_str_empty(read_text(lock));
    daemon_start(ARGUMENTS(PROFILE_ARGUMENTS));
    struct run ranks = WAITING("--lock", lock, "sh", "-c", "PRETUNE_SOCKET=$0 \"$@\" && \"$@\"",
                               in_folder("absent"), FRAMEWORK, CONV);
    cr_expect(json_equal(json_at(results_of(ranks), "0"), json_at(results_of(ranks), "1")));
    cr_expect_str_empty(read_text(lock));
    summary_of(WAITING("--lock", lock, FRAMEWORK, CONV));
    assert_contains(read_text(lock), "\"algo_id\"");
}

/* After three failures a process stops waiting, and its later problems are plain misses. */
Test(lock_files, nothing_is_locked_while_the_tuning_keeps_failing)
{
    const char *lock = in_folder("lock");
    const char *worker =
        write_text("worker", format("#!/bin/sh\ntest ! -e %s && exec %s \"$@\"\n",
                                    in_folder("broken"), in_build("bin/pretune-worker")));

    chmod(worker, S_IRWXU);
    daemon_start(ARGUMENTS(PROFILE_ARGUMENTS, "--worker", worker, "--idle-timeout-ms=50"));
    assert_exit(CLI("tune", CONV), 0);
    write_text("broken", "");
    await_stat("workers_running", 0);
    json_t *summary = summary_of(
        WAITING("--lock", lock, FRAMEWORK, "shapes=5", "conv_forward x=%dx8x9x9 k=8 filter=3"));
    cr_expect_eq(int_at(summary, "stepped_aside.tuning_failed"), 3);
    cr_expect_eq(int_at(summary, "stepped_aside.out_of_time"), 2);
    cr_expect_str_empty(read_text(lock));
}

Test(lock_files, a_line_of_an_unknown_type_is_named_and_kept_and_the_rest_holds)
{
    daemon_start(ARGUMENTS(PROFILE_ARGUMENTS));
    json_t *first = results_of(WAITING("--lock", in_folder("lock"), FRAMEWORK, CONV));
    const char *text =
        format("{\"gpu\": \"\", \"cudnn\": \"\", \"cublaslt\": \"\", \"limits\": \"\", "
               "\"problem\": \"fourier n=8\", \"choices\": [{\"radix\": 2}]}\n%s",
               read_text(in_folder("lock")));
    daemon_stop(SIGTERM);

    struct run run = PRELOADED("--no-daemon", "--lock", write_text("later", text), FRAMEWORK, CONV);
    assert_contains(run.err, "later:1 is skipped: this version has no problem type \"fourier\"");
    cr_expect(json_equal(results_of(run), first));
    cr_expect_str_eq(read_text(in_folder("later")), text);
}

/* No version has the family "later". */
Test(lock_files, a_replacement_that_cannot_run_leaves_the_choice_and_a_malformed_one_is_refused)
{
    daemon_start(ARGUMENTS(PROFILE_ARGUMENTS));
    json_t *first = results_of(WAITING("--lock", in_folder("lock"), FRAMEWORK, CONV));
    json_t *line = json_at(json_lines(read_text(in_folder("lock"))), "0");
    json_t *replacement =
        json_pack("{ss ss si si si si s{}}", "family", "later", "algo", "later", "family_version",
                  1, "algo_id", 0, "notes", 0, "workspace_bytes", 0, "knobs");

    json_object_set_new(json_at(line, "choices.0"), "replacement", replacement);
    char *text = json_dumps(line, 0);
    struct run run =
        PRELOADED("--lock", write_text("whole", format("%s\n", text)), FRAMEWORK, CONV);
    cr_expect_eq(int_at(results_of(run), "0.plan.engine.engineId"),
                 int_at(first, "0.plan.engine.engineId"));
    cr_expect_eq(int_at(summary_of(run), "replaced"), 0);
    free(text);

    json_object_del(replacement, "family");
    text = json_dumps(line, 0);
    assert_refused(PRELOADED("--lock", write_text("edited", format("%s\n", text)), FRAMEWORK, CONV),
                   2, "a replacement cannot be read");
    free(text);
}

Test(lock_files, one_that_is_past_a_limit_is_refused)
{
    const char *huge = write_text("huge", "");

    cr_assert_eq(truncate(huge, 3 * GIB), 0);
    assert_refused(CLI("run", "--lock", huge, "true"), 2, "over the limit of 256.0 MiB");
    cr_assert_eq(truncate(huge, 200 * MIB), 0);
    assert_refused(CLI("run", "--lock", huge, "true"), 2,
                   "huge:1: a line of a lock file takes at most 1.0 MiB");
    assert_refused(CLI("run", "--lock", write_filled("blank", '\n', 2 * MIB), "true"), 2,
                   "at most 1000000 lines");
}
