/* pretune status and stop, and which daemon --db selects. */
#include <signal.h>
#include <unistd.h>

#include "tests/support/fleet.h"
#include "tests/support/preloading.h"

PRELOAD_SUITE(status_stop, 60);

#define DATABASE_OF_RUN(...)                                                                  \
    text_at(json_of(CLI("run", __VA_ARGS__, in_build("bin/pretune"), "--json", "status"), 0), \
            "database")

Test(status_stop, status_shows_the_daemon_its_gpus_its_backlog_and_its_clients)
{
    pid_t daemon = daemon_start(ARGUMENTS(SCRIPTED_ARGUMENTS));

    assert_exit(CLI("tune", CUED(CUE_PLAIN)), 0);
    assert_contains(CLI("status").out, "\nClients   none\n");
    occupy_gpus();
    assert_exit(CLI("tune", "--background", "matmul m=1 n=1 k=1"), 0);
    json_t *status = CLI_JSON("status");
    cr_expect_eq(int_at(status, "pid"), daemon);
    cr_expect_str_eq(text_at(status, "socket"), getenv("PRETUNE_SOCKET"));
    cr_expect_str_eq(text_at(status, "database"), in_folder("cache.db"));
    cr_expect_eq(int_at(status, "entries"), 1);
    cr_expect_eq(json_array_size(json_at(status, "gpus")), 3);
    cr_expect_str_eq(text_at(status, "gpus.0.name"), SCRIPTED_GPU);
    cr_expect_eq(int_at(status, "backlog.quick"), 1);
    cr_expect_eq(json_array_size(json_at(status, "clients")), 1);
    int client = (int)int_at(status, "clients.0.pid");
    cr_expect_str_eq(read_text(format("/proc/%d/comm", client)), "pretune\n");
    cr_expect(true_at(status, "clients.0.on_gpu"));
    assert_contains(CLI("status").out, format("Clients   pid %d of ", client));
}

Test(status_stop, status_says_why_there_is_no_gpu)
{
    daemon_start(ARGUMENTS("--worker", "/bin/false"));
    json_t *status = CLI_JSON("status");

    cr_expect_eq(json_array_size(json_at(status, "gpus")), 0);
    assert_contains(CLI("status").out, format("none: %s\n", text_at(status, "gpu_error")));
}

Test(status_stop, stop_returns_when_the_next_daemon_can_start)
{
    assert_refused(CLI("status"), 69, "no daemon answers");
    assert_refused(CLI("stop"), 69, "no daemon answers");
    daemon_start(ARGUMENTS(SCRIPTED_ARGUMENTS));
    occupy_gpus();
    assert_exit(CLI("tune", "--background", CUED(CUE_PLAIN)), 0);

    assert_contains(CLI("stop").out, "Stopped the daemon at");
    assert_contains(daemon_log(), "stopped");
    assert_exit(RUN("flock", "-n", format("%s.lock", getenv("PRETUNE_SOCKET")), "true"), 0);
    cr_expect_eq(daemon_stop(0), 0);
    cr_expect_str_eq(sql("SELECT count(*) FROM backlog"), "1");
}

Test(status_stop, a_run_uses_the_database_that_it_names)
{
    const char *other = in_folder("other.db");
    pid_t first = daemon_start(ARGUMENTS(SCRIPTED_ARGUMENTS));

    cr_expect_str_eq(DATABASE_OF_RUN("--db", other), other);
    int64_t second = int_at(CLI_JSON("status", "--db", other), "pid");
    cr_expect_neq(second, first);
    cr_assert_eq(symlink(other, in_folder("link.db")), 0);
    cr_expect_str_eq(DATABASE_OF_RUN("--db", in_folder("link.db")), other);
    cr_expect_eq(int_at(CLI_JSON("stop", "--db", in_folder("./link.db")), "pid"), second);
    assert_refused(CLI("status", "--db", other), 69, "has the database");

    const char *exports = CLI("env", "--db", in_folder("cache.db")).out;
    assert_contains(exports, getenv("PRETUNE_SOCKET"));
    assert_refused(CLI("run", "--no-daemon", "--db", other, in_build("bin/pretune"), "status"), 69,
                   "no daemon answers");
    cr_expect_eq(int_at(CLI_JSON("status"), "pid"), first);
}
