/* A disk that is full, read-only or failing. */
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/support/fleet.h"

SUITE(disk, 50);

#define PLAIN CUED(CUE_PLAIN)
#define OTHER "matmul m=1 n=2 k=1"

static void start_on_faulty_disk(void)
{
    setenv("ASAN_OPTIONS", "verify_asan_link_order=0", 1);
    setenv("LD_PRELOAD", in_build("tests/faulty_disk.so"), 1);
    daemon_start(ARGUMENTS(SCRIPTED_ARGUMENTS));
    unsetenv("LD_PRELOAD");
}

static void expect_trouble(const char *cause)
{
    assert_refused(CLI("tune", OTHER), 1, cause);
    assert_exit(CLI("get", OTHER), 3);
    cr_expect_str_eq(winner_of(PLAIN), "atomic");
    assert_contains(daemon_log(), cause);
    assert_contains(text_at(CLI_JSON("stats"), "database.trouble"), cause);
    assert_contains(CLI("stats").out, cause);
    assert_contains(CLI("stats", "--prometheus").out, "\npretune_database_failing 1\n");
}

static void expect_recovery(void)
{
    while (CLI("tune", OTHER).exit_code != 0)
        usleep(100000);
    cr_expect(json_is_null(json_at(CLI_JSON("stats"), "database.trouble")));
    assert_contains(daemon_log(), "is being written again");
    cr_expect_eq(stat_of("entries"), 2);
    await_stat("hits", 1);
}

static void fail_writes(const char *fault, const char *cause)
{
    start_on_faulty_disk();
    assert_exit(CLI("tune", PLAIN), 0);
    write_text(fault, "");
    expect_trouble(cause);
    unlink(in_folder(fault));
    expect_recovery();
    cr_expect_str_eq(sql("PRAGMA integrity_check"), "ok");
}

Test(disk, when_it_is_full_hits_go_on_and_no_count_is_lost)
{
    fail_writes("full", "disk is full");
}

Test(disk, when_writes_fail_hits_go_on)
{
    fail_writes("writes fail", "disk I/O error");
}

Test(disk, a_result_that_cannot_be_synced_is_not_answered)
{
    start_on_faulty_disk();
    assert_exit(CLI("tune", PLAIN), 0);
    write_text("syncs fail", "");
    assert_refused(CLI("tune", OTHER), 1, "disk I/O error");
    cr_expect_str_eq(winner_of(PLAIN), "atomic");
    unlink(in_folder("syncs fail"));
    expect_recovery();
}

Test(disk, counts_end_the_report_of_failing_syncs_only_once_syncs_work)
{
    start_on_faulty_disk();
    assert_exit(CLI("tune", PLAIN), 0);
    write_text("syncs fail", "");
    assert_refused(CLI("tune", OTHER), 1, "disk I/O error");
    for (int i = 0; i < 4; i++) {
        assert_exit(CLI("get", PLAIN), 0);
        usleep(200000);
    }
    cr_expect_null(strstr(daemon_log(), "is being written again"));
    assert_contains(CLI("stats").out, "disk I/O error");

    unlink(in_folder("syncs fail"));
    await_log("is being written again");
    cr_expect_eq(stat_of("hits"), 4);
}

Test(disk, when_reads_fail_hits_in_memory_go_on_and_the_file_stays)
{
    start_on_faulty_disk();
    assert_exit(CLI("warm", write_list("list", 300)), 0);
    daemon_stop(SIGTERM);
    start_on_faulty_disk();
    assert_exit(CLI("get", PLAIN), 0);

    write_text("reads fail", "");
    cr_expect_str_eq(winner_of(PLAIN), "atomic");
    assert_refused(CLI("get", "matmul m=2000 n=8 k=1"), 1, "the database");
    await_log("hits go on");
    unlink(in_folder("reads fail"));
    while (CLI("get", "matmul m=2000 n=8 k=1").exit_code != 0)
        usleep(100000);
    cr_expect_eq(stat_of("entries"), 300);
    cr_expect(json_is_null(json_at(CLI_JSON("stats"), "database.set_aside")));
}

/* Without this capability root is bound by permissions too. */
static void start_bound_by_permissions(const char *db)
{
    const char *const *command =
        ARGUMENTS("setpriv", "--bounding-set=-dac_override", "--inh-caps=-all",
                  in_build("bin/pretuned"), "--db", db, SCRIPTED_ARGUMENTS);

    daemon_launch(geteuid() == 0 ? command : command + 3);
    await_log("listening on");
}

static void serve_from_read_only_folder(int ending_signal)
{
    const char *db = in_folder("frozen/cache.db");

    start_bound_by_permissions(db);
    assert_exit(CLI("tune", PLAIN), 0);
    daemon_stop(ending_signal);
    assert_exit(RUN("chmod", "-R", "a-w", in_folder("frozen")), 0);
    start_bound_by_permissions(db);
    expect_trouble("read-only");
    assert_exit(RUN("chmod", "-R", "u+w", in_folder("frozen")), 0);
    expect_recovery();
}

Test(disk, a_read_only_folder_is_served_from)
{
    serve_from_read_only_folder(SIGTERM);
}

Test(disk, a_read_only_folder_is_served_from_with_the_log_that_a_kill_left)
{
    serve_from_read_only_folder(SIGKILL);
}

Test(disk, a_daemon_starts_on_a_real_one_that_is_full)
{
    static const char script[] =
        "mount -t tmpfs -o size=2m none \"$0\" && cp \"$0\"/../cache.db \"$0\" && "
        "{ cat /dev/zero >\"$0\"/ballast 2>/dev/null; exec \"$@\"; }";

    require("needs mount namespaces",
            ARGUMENTS("unshare", "-rm", "mount", "-t", "tmpfs", "none", in_folder("")));
    daemon_start(ARGUMENTS(SCRIPTED_ARGUMENTS));
    assert_exit(CLI("tune", PLAIN), 0);
    daemon_stop(SIGTERM);
    mkdir(in_folder("small"), 0700);
    pid_t pid = daemon_launch(ARGUMENTS("unshare", "-rm", "sh", "-c", script, in_folder("small"),
                                        in_build("bin/pretuned"), "--db",
                                        in_folder("small/cache.db"), SCRIPTED_ARGUMENTS));
    await_log("listening on");
    expect_trouble("No space left");
    cr_assert_eq(unlink(format("/proc/%d/root%s", pid, in_folder("small/ballast"))), 0);
    expect_recovery();
}
