/* The daemon as systemd runs it, and the units. */
#include <fcntl.h>
#include <glob.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "proto/base/paths.h"
#include "tests/support/fleet.h"
#include "tests/support/preloading.h"

PRELOAD_SUITE(service, 90);

#define PLAIN CUED(CUE_PLAIN)
#define PRETUNED in_build("bin/pretuned"), "--db", in_folder("cache.db"), SCRIPTED_ARGUMENTS

static int notices;

static void listen_for_notices(void)
{
    struct sockaddr_un address;
    struct error error;

    notices = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    cr_assert(path_to_socket_address(in_folder("notify"), &address, &error) &&
              bind(notices, (struct sockaddr *)&address, sizeof address) == 0);
    setenv("NOTIFY_SOCKET", address.sun_path, 1);
}

/* Empty if MSG_DONTWAIT finds none. */
static const char *take_notice(int flags)
{
    char text[1024];
    ssize_t bytes = recv(notices, text, sizeof text, flags);

    return format("%.*s", bytes < 0 ? 0 : (int)bytes, text);
}

static const char *take_news(void)
{
    const char *notice;

    while (strcmp(notice = take_notice(0), "WATCHDOG=1") == 0)
        continue;
    return notice;
}

/* The notices queue up unless they are read, and the daemon would wait for room. */
static void stop_while_listening(pid_t daemon)
{
    kill(daemon, SIGTERM);
    cr_expect_str_eq(take_news(), "STOPPING=1");
    close(notices);
    cr_expect_eq(daemon_stop(0), 0);
}

Test(service, systemd_hears_of_readiness_reloads_and_the_end)
{
    listen_for_notices();
    pid_t daemon = daemon_launch(ARGUMENTS(PRETUNED, "--config", write_text("config", "")));

    cr_expect_str_eq(take_notice(0), "READY=1\nSTATUS=Serving");
    assert_exit(CLI("stats"), 0);
    write_text("config", "workers = all\n");
    kill(daemon, SIGHUP);
    assert_contains(take_notice(0), "RELOADING=1\nMONOTONIC_USEC=");
    assert_contains(take_notice(0), "READY=1\nSTATUS=cannot reload, so nothing changes: ");
    write_text("config", "workers = 1\n");
    kill(daemon, SIGHUP);
    assert_contains(take_notice(0), "RELOADING=1");
    cr_expect_str_eq(take_notice(0), "READY=1\nSTATUS=Serving");
    stop_while_listening(daemon);
}

/* The daemon is in the middle of its start until end_slow_start(). */
static int slow_bundle;

static pid_t begin_slow_start(void)
{
    node_start("source", NULL);
    assert_exit(CLI("tune", PLAIN), 0);
    export_as("bundle");
    use_node("slow");
    listen_for_notices();
    setenv("WATCHDOG_USEC", "40000", 1);
    cr_assert_eq(mkfifo(in_folder("fifo"), 0600), 0);
    pid_t daemon = daemon_launch(ARGUMENTS(PRETUNED, "--bundle", in_folder("fifo")));
    slow_bundle = open(in_folder("fifo"), O_WRONLY | O_CLOEXEC);
    return daemon;
}

static void end_slow_start(void)
{
    assert_exit(RUN("cp", in_folder("bundle"), in_folder("fifo")), 0);
    close(slow_bundle);
}

Test(service, the_watchdog_is_fed_only_after_a_long_start)
{
    pid_t daemon = begin_slow_start();

    kill(daemon, SIGHUP);
    usleep(200000);
    cr_expect_str_empty(take_notice(MSG_DONTWAIT));
    end_slow_start();
    assert_contains(take_notice(0), "READY=1");
    assert_contains(take_news(), "RELOADING=1");
    assert_contains(take_news(), "READY=1");
    for (int i = 0; i < 10; i++)
        cr_expect_str_eq(take_notice(0), "WATCHDOG=1");
    stop_while_listening(daemon);
}

Test(service, a_stop_during_a_long_start_is_not_lost)
{
    kill(begin_slow_start(), SIGTERM);
    end_slow_start();
    cr_expect_str_eq(take_notice(0), "STOPPING=1");
    cr_expect_eq(daemon_stop(0), 0);
}

/* It hands on only the variables that it is told to. */
#define ACTIVATOR                                                                               \
    "systemd-socket-activate", "-E", "PRETUNE_CONFIG", "-E", "PRETUNE_TEST_FOLDER", "-E",       \
        format("NOTIFY_SOCKET=%s", in_folder("notify")), "-E", "WATCHDOG_USEC=600000000", "-E", \
        "PRETUNE_TIER_PASSWORD=hunter2"

static void require_activator(void)
{
    require("needs systemd-socket-activate", ARGUMENTS("systemd-socket-activate", "--version"));
}

/* The scripted worker, after noting what it has inherited. */
static const char *write_telling_worker(void)
{
    const char *path =
        write_text("worker", format("#!/bin/sh\ncd %s\nenv >>variables\n"
                                    "ls -l /proc/self/fd >>files\nexec '%s' \"$@\"\n",
                                    in_folder(""), use_scripted_worker()));

    chmod(path, 0700);
    return path;
}

static void expect_to_inherit_nothing(pid_t daemon)
{
    const char *variables = read_text(in_folder("variables"));
    const char *files = read_text(in_folder("files"));
    const char *listening = RUN("readlink", format("/proc/%d/fd/3", daemon)).out;

    assert_contains(variables, "CUDA_VISIBLE_DEVICES=");
    cr_expect(!strstr(variables, "NOTIFY_SOCKET") && !strstr(variables, "LISTEN_") &&
                  !strstr(variables, "WATCHDOG_") && !strstr(variables, "hunter2"),
              "%s", variables);
    assert_contains(listening, "socket:");
    assert_contains(files, "socket:");
    cr_expect_null(strstr(files, listening), "%s", files);
}

Test(service, a_client_starts_it_and_the_socket_stays_systemds)
{
    require_activator();
    pid_t daemon =
        daemon_launch(ARGUMENTS(ACTIVATOR, "-l", in_folder("socket"), PRETUNED, "--socket",
                                in_folder("unused"), "--worker", write_telling_worker()));
    await_log("Listening on");
    listen_for_notices();
    assert_exit(CLI("tune", PLAIN), 0);
    assert_contains(take_news(), "READY=1");
    expect_to_inherit_nothing(daemon);

    cr_expect_null(strstr(daemon_reload(), "takes a restart"));
    assert_refused(RUN(in_build("bin/pretuned"), "--db", in_folder("other.db")), 1,
                   "another program listens on");
    cr_expect_eq(daemon_stop(SIGTERM), 0);
    cr_expect_eq(access(in_folder("socket"), F_OK), 0);
    cr_expect_neq(access(in_folder("unused"), F_OK), 0);
}

Test(service, a_socket_of_another_kind_is_refused)
{
    require_activator();
    struct run two = run_start(
        ARGUMENTS(ACTIVATOR, "-l", in_folder("socket"), "-l", in_folder("second"), PRETUNED), NULL);

    while (listener_of(in_folder("second")) == 0 && !strstr(read_text(two.err), "error"))
        usleep(5000);
    assert_refused(run_wait(two), 78, "must have one ListenStream=");
}

Test(service, a_runs_daemon_does_not_speak_for_the_service_around_it)
{
    listen_for_notices();
    assert_exit(CLI("run", "true"), 0);
    assert_exit(CLI("stats"), 0);
    cr_expect_str_empty(take_notice(MSG_DONTWAIT));
}

Test(service, the_journal_gets_priorities_if_it_is_standard_error)
{
    const char *script = "JOURNAL_STREAM=$(stat -Lc %d:%i /proc/$$/fd/$0) exec \"$@\"";
    const char *config = write_text("config", "errata = absent\n");
    struct run run = RUN("sh", "-c", script, "2", PRETUNED, "--config", config);

    assert_refused(run, 78, "<6>the default libraries");
    assert_contains(run.err, format("\n<3>%s:1: ", config));
    assert_refused(RUN("sh", "-c", script, "1", PRETUNED, "--config", config), 78,
                   "\npretuned: error: ");
}

/* It passes over a mistake with a warning, so it must say nothing about them at all. */
static void expect_verified(const char *manager, size_t count)
{
    const char *folder = in_folder(manager);
    glob_t units;

    assert_exit(RUN("cp", "-r", in_build(format("tests/shipped/systemd/%s", manager)), folder), 0);
    cr_assert(glob(format("%s/*", folder), 0, NULL, &units) == 0 && units.gl_pathc == count);
    for (size_t i = 0; i < count; i++)
        assert_exit(RUN("sed", "-i", format("s|/usr/bin/pretune|%s|", in_build("bin/pretune")),
                        units.gl_pathv[i]),
                    0);
    for (size_t i = 0; i < count; i++) {
        struct run run = RUN("systemd-analyze", "verify", "--man=no", format("--%s", manager),
                             units.gl_pathv[i]);
        assert_exit(run, 0);
        cr_expect_null(strstr(run.err, "pretune"), "%s", run.err);
    }
    globfree(&units);
}

Test(service, systemd_accepts_the_units)
{
    require("needs systemd-analyze", ARGUMENTS("systemd-analyze", "--version"));
    expect_verified("system", 4);
    expect_verified("user", 2);
}

Test(service, the_account_is_the_one_that_clients_trust)
{
    require("needs systemd-sysusers and user namespaces",
            ARGUMENTS("unshare", "-Ur", "systemd-sysusers", "--version"));
    cr_assert_eq(mkdir(in_folder("etc"), 0700), 0);
    assert_exit(RUN("unshare", "-Ur", "systemd-sysusers", "--root", in_folder(""),
                    in_build("tests/shipped/systemd/pretune.sysusers")),
                0);
    assert_contains(read_text(in_folder("etc/passwd")), SERVICE_ACCOUNT ":x:");
    assert_contains(read_text(in_build("tests/shipped/systemd/system/pretune.service")),
                    "\nUser=" SERVICE_ACCOUNT "\n");
    assert_contains(read_text(in_build("tests/shipped/systemd/system/pretune.socket")),
                    "\nListenStream=" SYSTEM_SOCKET "\n");
}
