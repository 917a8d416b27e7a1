/* SIGHUP, and the log. */
#include <signal.h>
#include <unistd.h>

#include "tests/support/fleet.h"

SUITE(reload, 90);

#define PLAIN CUED(CUE_PLAIN)
#define CONV "conv_forward x=32x64x28x28 k=64 filter=3x3 pad=1 dtype=f16 layout=nhwc"
#define CONFIG(text) "--config", write_text("config", text)

static const char *reload_with(const char *config)
{
    write_text("config", config);
    return daemon_reload();
}

static size_t count_of(const char *text, const char *part)
{
    size_t count = 0;

    for (; (text = strstr(text, part)); text++)
        count++;
    return count;
}

Test(reload, new_values_hold_at_once_and_a_job_goes_on)
{
    node_start("a", ARGUMENTS(CONFIG("workers = 1\n"), "--index-size=1MiB"));
    struct run held = CLI_START("tune", CUED(CUE_HELD));
    await_jobs(1);
    struct run queued = CLI_START("tune", PLAIN, "--effort=exhaustive");
    await_stat("jobs_pending", 2);

    assert_contains(reload_with("workers = 2\nindex-size = 2MiB\nidle-timeout-ms = 0\n"),
                    "reloaded; changed: workers, idle-timeout-ms\n");
    assert_exit(run_wait(queued), 0);
    write_text("go", "");
    assert_exit(run_wait(held), 0);
    cr_expect_eq(count_jobs(), 2);
    assert_contains(daemon_reload(), "reloaded\n");
    assert_contains(reload_with(""), "reloaded; changed: workers, idle-timeout-ms\n");
}

Test(reload, a_bad_one_changes_nothing)
{
    static const char *const mistakes[] = {"wrokers = 1",     "workers = -1",
                                           "errata = absent", "allow-libs = /",
                                           "worker = absent", "tier-password-file = absent"};

    daemon_start(ARGUMENTS(PROFILE_ARGUMENTS, CONFIG("timing = rotating\n")));
    for (size_t i = 0; i < sizeof mistakes / sizeof mistakes[0]; i++)
        assert_contains(
            reload_with(format("log-level = debug\n%s\n", mistakes[i])),
            format("error: cannot reload, so nothing changes: %s:2: ", in_folder("config")));
    unlink(in_folder("config"));
    assert_contains(daemon_reload(), "No such file");
    assert_exit(CLI("tune", CONV), 0);
    cr_expect_null(strstr(daemon_log(), "debug: "));
    assert_contains(reload_with("timing = rotating\n"), "reloaded\n");
}

Test(reload, what_needs_a_restart_is_named_and_kept)
{
    const char *config = "tier-address = /nowhere\nlinger-ms = 1\ntier-plans = off\nworkers = 1\n";

    node_start("a", ARGUMENTS(CONFIG("")));
    for (int round = 0; round < 2; round++) {
        const char *log = reload_with(config);
        assert_contains(log, "warning: linger-ms has changed, which takes a restart");
        assert_contains(log, "warning: tier-address has changed, which takes a restart");
        cr_expect_eq(count_of(log, "takes a restart"), 2);
        assert_contains(log, round ? "reloaded\n" : "reloaded; changed: workers\n");
    }
    assert_exit(CLI("tune", PLAIN), 0);
    cr_expect_null(strstr(daemon_log(), "the tier at"));
}

Test(reload, errata_come_and_go_for_what_is_in_memory)
{
    daemon_start(ARGUMENTS(PROFILE_ARGUMENTS, CONFIG("")));
    json_t *first = CLI_JSON("tune", CONV);
    const char *algo = text_at(first, "algo");

    write_text("errata", format("{\"rules\": [{\"operation\": \"ConvFwd\", \"engine\": %d}]}",
                                (int)int_at(first, "algo_id")));
    reload_with("errata = errata\n");
    cr_expect_str_neq(winner_of(CONV), algo);
    cr_expect_str_eq(text_at(CLI_JSON("list"), "0.algo"), winner_of(CONV));
    write_text("errata", "{\"rules\": [{\"operation\": \"Matmul\", \"engine\": 1}, {}]}");
    assert_contains(daemon_reload(), "rule 2");
    cr_expect_str_neq(winner_of(CONV), algo);
    write_text("errata", "{\"rules\": []}");
    daemon_reload();
    cr_expect_str_eq(winner_of(CONV), algo);
}

static void await_connected(bool connected)
{
    while (true_at(CLI_JSON("stats"), "tier.connected") != connected)
        usleep(5000);
}

Test(reload, a_new_password_is_tried_at_once)
{
    require("needs redis-server", ARGUMENTS("redis-server", "--version"));
    struct run server =
        run_start(ARGUMENTS("redis-server", "--port", "0", "--save", "", "--dir", in_folder(""),
                            "--unixsocket", in_folder("redis"), "--requirepass", "sesame-new"),
                  NULL);
    while (!*RUN("redis-cli", "-s", in_folder("redis"), "PING").out)
        usleep(5000);
    write_text("password", "sesame-old\n");
    node_start("a", ARGUMENTS("--tier-address", in_folder("redis"), "--tier-timeout-ms=30000",
                              CONFIG("tier-password-file = password\n")));
    await_log("does not accept the user and the password");

    write_text("password", "sesame-new\n");
    daemon_reload();
    await_connected(true);
    assert_exit(CLI("tune", PLAIN), 0);
    cr_expect_eq(stat_of("tier.published"), 1);
    reload_with("tier-password-file = password\ntier-lease-ms = 5000\n");
    cr_expect(true_at(CLI_JSON("stats"), "tier.connected"));
    cr_expect_eq(count_of(daemon_log(), "connected to the tier"), 1);

    reload_with("tier-password = sesame-wrong\n");
    while (count_of(daemon_log(), "does not accept") < 2)
        usleep(5000);
    cr_expect_null(strstr(daemon_log(), "sesame"));
    kill(server.pid, SIGKILL);
    run_wait(server);
}

Test(reload, the_log_has_a_line_for_each_job_and_levels)
{
    node_start("a", ARGUMENTS(CONFIG("")));
    assert_exit(CLI("warm", write_list("list", 5)), 0);
    assert_exit(CLI("warm", in_folder("list")), 0);
    cr_expect_eq(count_of(daemon_log(), "matmul"), 5);
    cr_expect_eq(count_of(daemon_log(), "pretuned: info: tuned matmul m="), 5);

    reload_with("log-level = DEBUG\n");
    assert_exit(CLI("tune", "matmul m=1 n=8 k=1"), 0);
    assert_contains(daemon_log(), "pretuned: debug: starting matmul m=1 ");
    daemon_stop(SIGTERM);

    daemon_launch(ARGUMENTS(in_build("bin/pretuned"), "--db", in_folder("db"), SCRIPTED_ARGUMENTS,
                            "--log-level=warning"));
    while (CLI("tune", PLAIN).exit_code != 0)
        usleep(5000);
    assert_exit(CLI("tune", CUED(CUE_SHORTAGE)), 1);
    assert_contains(daemon_log(), "pretuned: warning: cannot tune matmul");
    cr_expect_eq(count_lines(daemon_log()), 1, "%s", daemon_log());
}

Test(reload, a_users_text_cannot_forge_a_line)
{
    const char *forged = make_libraries("x\npretuned: error: forged\r\x1b[2K", "bin/pretune");

    daemon_start(ARGUMENTS(SCRIPTED_ARGUMENTS));
    assert_exit(CLI("tune", PLAIN, "--libs", forged), 0);
    assert_contains(daemon_log(), "x\\x0apretuned: error: forged\\x0d\\x1b[2K/libcudnn");
    cr_expect_null(strstr(daemon_log(), "\npretuned: error"));
}

Test(reload, the_default_libraries_follow_an_upgrade)
{
    const char *folder = make_libraries("libs", "bin/pretune");

    setenv("VIRTUAL_ENV", in_folder("no wheels"), 1);
    daemon_start(ARGUMENTS(SCRIPTED_ARGUMENTS, "--libs", folder));
    assert_exit(CLI("tune", PLAIN), 0);
    assert_exit(RUN("rm", "-r", folder), 0);
    make_libraries("libs", "bin/pretuned");
    daemon_reload();
    assert_exit(CLI("get", PLAIN), 3);
    assert_exit(CLI("tune", PLAIN), 0);
    cr_expect_eq(stat_of("entries"), 2);
}
