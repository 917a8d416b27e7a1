/* Real second users: what they may do, and whose turn it is. */
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

#include "proto/base/error.h"
#include "tests/support/fleet.h"
#include "tests/support/preloading.h"

PRELOAD_SUITE(users, 60);

#define NOBODY 65534
#define PLAIN CUED(CUE_PLAIN)
#define CONV "conv_forward x=32x64x28x28 k=64 filter=3x3 pad=1 dtype=f16 layout=nhwc"

/* The programs are copied to where another user can reach them. */
static void open_to_everyone(void)
{
    if (geteuid() != 0)
        SKIP("needs root, to act as a second user");
    chmod(in_folder(""), 0777);
    umask(0);
    assert_exit(RUN("cp", "-r", in_build("bin"), in_build("lib"), in_folder("")), 0);
}

#define AS_USER(uid, program, ...)                                                          \
    run_start(ARGUMENTS("setpriv", "--reuid", format("%d", uid), "--regid", "65534",        \
                        "--clear-groups", "--pdeathsig", "KILL", in_folder("bin/" program), \
                        __VA_ARGS__),                                                       \
              NULL)

#define AS_NOBODY(...) run_wait(AS_USER(NOBODY, "pretune", __VA_ARGS__))

Test(users, another_gets_hits_but_loads_only_the_libraries_that_are_registered)
{
    open_to_everyone();
    const char *theirs = make_libraries("theirs", "bin/pretune");
    daemon_start(ARGUMENTS(SCRIPTED_ARGUMENTS));

    assert_refused(AS_NOBODY("tune", PLAIN, "--libs", theirs), 1, "only for its own user");
    assert_exit(AS_NOBODY("tune", PLAIN), 0);
    assert_exit(CLI("tune", PLAIN, "--libs", theirs), 0);
    assert_exit(AS_NOBODY("tune", PLAIN, "--libs", theirs), 0);

    assert_exit(CLI("libs", "add", theirs), 0);
    cr_assert_eq(daemon_stop(SIGKILL), 128 + SIGKILL);
    daemon_start(ARGUMENTS(SCRIPTED_ARGUMENTS));
    assert_contains(AS_NOBODY("libs").out, format("added %s\n", theirs));
    assert_exit(AS_NOBODY("tune", "matmul m=1 n=1 k=1", "--libs", theirs), 0);
    cr_expect_eq(json_array_size(json_at(CLI_JSON("libs", "remove", theirs), "libraries")), 1);
    assert_refused(AS_NOBODY("tune", "matmul m=2 n=1 k=1", "--libs", theirs), 1, "libs add");

    assert_refused(CLI("libs", "remove", theirs), 2, "is not an added folder");
    assert_refused(CLI("libs", "add", "/"), 2, "there is no libcudnn.so.9 in /");
    assert_refused(CLI("libs", "add"), 2, "libs takes add DIR");
}

Test(users, anothers_program_supplies_no_plan_and_the_daemon_builds_its_own)
{
    const char *depthwise =
        "conv_forward x=8x96x28x28 k=96 filter=7 pad=3 groups=96 dtype=bf16 layout=nhwc";

    open_to_everyone();
    assert_exit(RUN("cp", "-r", in_build("tests/framework"), in_build("tests/pretend"), PROFILE,
                    in_folder("bin")),
                0);
    setenv("LD_LIBRARY_PATH", in_folder("bin/pretend"), 1);
    daemon_start(ARGUMENTS(PROFILE_ARGUMENTS));
    occupy_gpus();
#define THEIR_PROGRAM                                                                \
    summary_of(AS_NOBODY("--json", "run", "--no-daemon", in_folder("bin/framework"), \
                         in_folder("bin/h100.json"), depthwise))

    cr_expect_eq(int_at(THEIR_PROGRAM, "plans_compiled"), 1);
    await_stat("entries", 1);
    cr_expect_eq(int_at(THEIR_PROGRAM, "plans_loaded"), 1);
    cr_expect_str_eq(sql("SELECT group_concat(from_program) FROM plans"), "0");
    cr_expect_eq(stat_of("jobs_started"), 1);
}

/* Runs every command that changes the cache by hand. A NULL refusal means that each must work. */
static void try_changes(const char *gid, const char *groups, const char *refusal)
{
    const char *const *changes[] = {
        ARGUMENTS("import", in_folder("bundle")),
        ARGUMENTS("pin", CONV),
        ARGUMENTS("unpin", CONV),
        ARGUMENTS("ban", CONV, "--engine=28"),
        ARGUMENTS("unban", CONV),
        ARGUMENTS("retune"),
        ARGUMENTS("stats", "--reset"),
        ARGUMENTS("libs", "add", in_folder("theirs")),
        ARGUMENTS("libs", "remove", in_folder("theirs")),
        ARGUMENTS("clear"),
    };

    for (size_t i = 0; i < COUNT_OF(changes); i++) {
        const char *command[12] = {"setpriv", "--reuid=65534",         "--regid", gid, "--groups",
                                   groups,    in_folder("bin/pretune")};
        for (size_t word = 0; changes[i][word]; word++)
            command[7 + word] = changes[i][word];
        assert_refused(run_wait(run_start(command, NULL)), refusal ? 1 : 0, refusal ? refusal : "");
    }
}

Test(users, only_root_the_owner_and_the_admin_group_change_the_cache_by_hand)
{
    open_to_everyone();
    make_libraries("theirs", "bin/pretune");
    daemon_start(ARGUMENTS(PROFILE_ARGUMENTS, "--config", write_text("pretune.conf", "")));
    assert_exit(CLI("tune", CONV), 0);
    assert_exit(AS_NOBODY("export", in_folder("bundle")), 0);

    try_changes("4242", "4242", "only for root and the daemon's own user");
    write_text("pretune.conf", "admin-group = 4242\n");
    daemon_reload();
    try_changes("65534", "1,4243", "only for root, the daemon's own user and the group 4242");
    cr_expect(stat_of("misses") == 1 && stat_of("bans") == 0 && stat_of("jobs_started") == 1);
    assert_same_file(export_as("after"), in_folder("bundle"));

    try_changes("4242", "1", NULL);
    try_changes("65534", "1,2,4242", NULL);
    assert_refused(RUN(in_build("bin/pretuned"), "--admin-group=no such"), 2, "there is no group");
}

Test(users, the_owner_of_a_daemon_is_its_administrator)
{
    open_to_everyone();
    struct run own = AS_USER(NOBODY, "pretuned", "--db", in_folder("cache.db"));
    while (!strstr(read_text(own.err), "listening"))
        usleep(5000);
    setenv("PRETUNE_TRUSTED_UID", "65534", 1);
    assert_exit(AS_NOBODY("clear"), 0);
    assert_exit(CLI("clear"), 0);
    assert_refused(run_wait(AS_USER(NOBODY - 1, "pretune", "clear")), 1, "only for root");
    kill(own.pid, SIGTERM);
    assert_exit(run_wait(own), 0);
}

Test(users, a_long_warm_starves_neither_anothers_miss_nor_anothers_list)
{
    open_to_everyone();
    daemon_start(ARGUMENTS(SCRIPTED_ARGUMENTS, "--workers=1"));
    struct run held = CLI_START("tune", CUED(CUE_HELD), "--device=0");
    await_jobs(1);
    struct run warm = CLI_START("warm", write_list("long", 200), "--device=0");
    await_stat("jobs_pending", 201);
    const char *list = write_text("short", "matmul m=1 n=7 k=1\nmatmul m=2 n=7 k=1\n");
    struct run runs[] = {AS_USER(NOBODY, "pretune", "warm", list, "--device=0"),
                         AS_USER(NOBODY - 1, "pretune", "tune", "matmul m=3 n=7 k=1"), held, warm};
    await_stat("jobs_pending", 204);
    write_text("go", "");
    for (size_t i = 0; i < COUNT_OF(runs); i++)
        assert_exit(run_wait(runs[i]), 0);

    const char *jobs = read_text(in_folder(JOB_LOG));
    cr_expect_eq(count_lines(strstr(jobs, "m=3 n=7")), 203);
    cr_expect_geq(count_lines(strstr(jobs, "m=2 n=7")), 199);
}

Test(users, a_users_daemon_keeps_its_files_where_xdg_says)
{
    open_to_everyone();
    unsetenv("PRETUNE_SOCKET");
    cr_assert(mkdir(in_folder("run"), S_IRWXU) == 0 &&
              chown(in_folder("run"), NOBODY, NOBODY) == 0);
    setenv("XDG_RUNTIME_DIR", in_folder("run"), 1);
    setenv("XDG_STATE_HOME", in_folder("state"), 1);
    struct run own = AS_USER(NOBODY, "pretuned", "--idle-timeout-ms=0");
    while (!strstr(read_text(own.err), "listening"))
        usleep(5000);
    assert_exit(run_wait(AS_USER(NOBODY, "pretune", "stats", "--socket",
                                 in_folder("run/pretune/pretune.sock"))),
                0);
    cr_expect_eq(access(in_folder("state/pretune/cache.db"), F_OK), 0);
    kill(own.pid, SIGTERM);
    assert_exit(run_wait(own), 0);
    assert_exit(RUN("chmod", "-R", "777", in_folder("run")), 0);
    assert_refused(run_wait(AS_USER(NOBODY - 1, "pretuned", "--idle-timeout-ms=0")), 78,
                   "belongs to another user");
}

Test(users, a_client_does_not_trust_a_strangers_daemon)
{
    open_to_everyone();
    struct run stranger = AS_USER(NOBODY, "pretuned", "--db", in_folder("cache.db"));
    while (!strstr(read_text(stranger.err), "listening"))
        usleep(5000);
    assert_refused(CLI("stats"), 1, "is served by uid 65534");
    setenv("PRETUNE_TRUSTED_UID", "65534", 1);
    assert_exit(CLI("stats"), 0);
    kill(stranger.pid, SIGTERM);
    assert_exit(run_wait(stranger), 0);
}

Test(users, another_sees_no_foreign_process_and_cannot_stop_the_daemon)
{
    open_to_everyone();
    daemon_start(ARGUMENTS(SCRIPTED_ARGUMENTS));
    occupy_gpus();
    json_t *status = json_of(AS_NOBODY("--json", "status"), 0);

    cr_expect_eq(json_array_size(json_at(status, "clients")), 0);
    cr_expect_eq(int_at(status, "hidden_connections"), 1);
    assert_refused(AS_NOBODY("stop"), 1, "stopping the daemon");
    assert_refused(AS_NOBODY("clear", "--gpu=Scripted"), 1, "clearing the cache");
    assert_exit(CLI("status"), 0);
}
