/* Reading a database or a bundle that no running daemon has. */
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/support/fleet.h"
#include "tests/support/preloading.h"

PRELOAD_SUITE(no_daemon, 60);

#define DB in_folder("cache.db")
#define PLAIN CUED(CUE_PLAIN)

/* Leaves that many entries and one row of the backlog in DB, and no daemon. */
static void make_database(int entries)
{
    daemon_start(ARGUMENTS(SCRIPTED_ARGUMENTS));
    assert_exit(CLI("warm", write_list("list", entries)), 0);
    occupy_gpus();
    assert_exit(CLI("tune", "--background", "matmul m=999 n=999 k=1"), 0);
    cr_assert_eq(daemon_stop(SIGTERM), 0);
    mkdir(in_folder("tmp"), S_IRWXU);
    setenv("TMPDIR", in_folder("tmp"), 1);
}

static bool has_left_nothing(void)
{
    return !*RUN("ls", "-A", in_folder("tmp")).out &&
           RUN("flock", "-n", format("%s.lock", DB), "true").exit_code == 0;
}

Test(no_daemon, each_reading_command_works_on_a_named_database)
{
    make_database(3);
    cr_expect_eq(int_at(CLI_JSON("stats", "--db", DB), "entries"), 3);
    cr_expect_eq(json_array_size(CLI_JSON("list", "--db", DB)), 3);
    cr_expect_eq(int_at(CLI_JSON("report", "--db", DB, "-o", in_folder("page")), "entries"), 3);
    cr_expect_eq(int_at(CLI_JSON("export", "--db", DB, in_folder("bundle")), "entries"), 3);
    cr_expect(has_left_nothing());

    node_start("other", NULL);
    cr_expect_eq(json_array_size(CLI_JSON("list", "--db", DB)), 3);
    assert_refused(CLI("list", "--db", in_folder("none")), 2, "No such file");
    cr_expect_neq(access(in_folder("none"), F_OK), 0);
    assert_refused(CLI("list", "--db", write_text("notes", format("%999s", "words"))), 1,
                   "not a database");
}

Test(no_daemon, the_users_database_is_read_unless_a_daemon_is_what_is_asked_about)
{
    const char *own = in_folder("state/pretune/cache.db");

    if (access("/run/pretune/pretune.sock", F_OK) == 0)
        SKIP("this machine has a system daemon");
    make_database(2);
    unsetenv("PRETUNE_SOCKET");
    assert_refused(CLI("stats"), 69, format("cannot open the database %s", own));
    cr_expect_neq(access(in_folder("state"), F_OK), 0);

    assert_exit(RUN("install", "-D", DB, own), 0);
    chmod(in_folder("state/pretune"), S_IRWXU);
    struct run run = CLI("--json", "stats");
    cr_expect_eq(int_at(json_of(run, 0), "entries"), 2);
    assert_contains(run.err, format("this is read from %s", own));
    assert_contains(CLI("stats", "--prometheus").out, "pretune_up 0");
    assert_exit(CLI("stats", "--socket", in_folder("none")), 69);
    assert_exit(CLI("status"), 69);
}

Test(no_daemon, reading_evicts_nothing_and_tunes_nothing)
{
    make_database(3000);
    size_t jobs = count_jobs();
    setenv("PRETUNE_WORKER", use_scripted_worker(), 1);
    daemon_start(ARGUMENTS("--passive", "--db-size", "1MiB"));

    cr_assert_gt(stat_of("database.bytes"), 1 << 20);
    sleep(1);
    cr_expect_eq(stat_of("entries"), 3000);
    cr_expect_eq(stat_of("backlog.quick"), 1);
    cr_expect_eq(stat_of("workers_started"), 0);
    cr_expect_eq(count_jobs(), jobs);
}

Test(no_daemon, a_command_that_is_killed_leaves_nothing)
{
    make_database(1);
    struct run watching = CLI_START("stats", "--watch", "--db", DB);

    while (!strstr(read_text(watching.out), "TYPE"))
        usleep(2000);
    cr_expect_not(has_left_nothing());
    kill(watching.pid, SIGKILL);
    run_wait(watching);
    while (!has_left_nothing())
        usleep(2000);
}

Test(no_daemon, a_bundle_is_listed_as_its_cache_was_and_is_imported_nowhere)
{
    daemon_start(ARGUMENTS(SCRIPTED_ARGUMENTS));
    assert_exit(CLI("warm", write_list("list", 3)), 0);
    assert_exit(CLI("pin", PLAIN, "--deterministic"), 0);
    const char *bundle = export_as("a.bundle");
    const char *listed = CLI("list", "--only=unused", "--sort=problem").out;
    cr_assert_eq(daemon_stop(SIGTERM), 0);

    cr_expect_eq(json_array_size(CLI_JSON("list", "--bundle", bundle)), 3);
    cr_expect_str_eq(text_at(CLI_JSON("list", "--bundle", bundle, "--only=pinned"), "0.algo"),
                     "tf32");
    assert_contains(listed, text_at(CLI_JSON("list", "--bundle", in_folder(""), "--only=unused",
                                             "--sort=problem"),
                                    "0.problem"));

    node_start("other", NULL);
    assert_exit(CLI("list", "--bundle", bundle), 0);
    cr_expect_eq(stat_of("entries"), 0);
    assert_refused(CLI("list", "--bundle", in_folder("list")), 2, "not a");
    assert_refused(CLI("list", "--bundle", bundle, "--db", DB), 2, "not both");
}
