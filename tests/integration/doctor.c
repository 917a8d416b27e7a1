/* pretune doctor, with each thing broken in turn. */
#include <sched.h>
#include <signal.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#include "proto/base/paths.h"
#include "proto/libs/libraries.h"
#include "tests/support/harness.h"
#include "tests/support/script.h"

SUITE(doctor, 120);

#define NOBODY 65534
#define DB in_folder("cache.db")
#define DOCTOR(...) CLI("doctor", "--json", "--db", DB, __VA_ARGS__)
#define COPY in_folder("bin/pretune"), "doctor", "--json"
#define AS_NOBODY "setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", "--pdeathsig=KILL"

/* The run must have one such finding, and end as its faults say. Returns the finding's cure. */
static const char *expect(struct run run, const char *check, const char *result, const char *part)
{
    json_t *report = json_of(run, strstr(run.out, "\"result\": \"fault\"") ? 1 : 0);
    json_t *finding;
    size_t i;

    json_array_foreach (json_at(report, "findings"), i, finding) {
        if (strcmp(text_at(finding, "check"), check) == 0 &&
            strcmp(text_at(finding, "result"), result) == 0 &&
            strstr(text_at(finding, "message"), part))
            return strstr("warning fault", result) ? text_at(finding, "cure") : "";
    }
    cr_assert_fail("%s has no %s with \"%s\" in: %s", check, result, part, run.out);
    return NULL;
}

static const char *make_stand_ins(const char *name, bool with_nvrtc)
{
    const char *folder = make_libraries(name, "tests/stand-ins/library.so");

    if (with_nvrtc)
        cr_assert_eq(symlink(CUDNN_SONAME, format("%s/libnvrtc.so.13", folder)), 0);
    return folder;
}

/* Returns the option that names the libraries. */
static const char *use_stand_ins(void)
{
    const char *folder = make_stand_ins("libs", true);

    assert_exit(RUN("cp", in_build("tests/stand-ins/libcuda.so.1"), folder), 0);
    setenv("LD_LIBRARY_PATH", folder, 1);
    unsetenv("CUDA_VISIBLE_DEVICES");
    return format("--libs=%s", folder);
}

static struct run doctor_with(const char *variable, const char *libs)
{
    return RUN("env", variable, in_build("bin/pretune"), "doctor", "--json", "--db", DB, libs);
}

static void copy_programs(void)
{
    assert_exit(RUN("cp", "-r", in_build("bin"), in_build("lib"), in_folder("")), 0);
}

static void open_to_everyone(void)
{
    if (geteuid() != 0)
        SKIP("needs root, to act as a second user");
    chmod(in_folder(""), 0755);
    umask(022);
    copy_programs();
    setenv("VIRTUAL_ENV", in_folder("no wheels"), 1);
}

static void mount_privately(const char *folder, const char *options)
{
    if (unshare(CLONE_NEWNS) != 0 || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) != 0 ||
        mount("tmpfs", folder, "tmpfs", 0, options) != 0)
        SKIP("needs the right to mount");
}

static void make_database(void)
{
    daemon_start(ARGUMENTS(SCRIPTED_ARGUMENTS));
    assert_exit(CLI("tune", CUED(CUE_PLAIN)), 0);
    daemon_stop(SIGTERM);
}

/* ---- Nothing is at fault ---- */

Test(doctor, with_no_daemon_it_tries_one_and_leaves_nothing)
{
    struct run run = DOCTOR(PROFILE_ARGUMENTS);

    cr_expect_str_eq(text_at(json_of(run, 0), "status"), "ok");
    assert_contains(expect(run, "socket", "warning", "no daemon is at"), "start pretuned");
    expect(run, "libraries", "ok", "cuDNN 9.");
    expect(run, "driver", "skipped", "device profile");
    expect(run, "tuning", "ok", "a trial daemon's worker lists");
    cr_expect(access(DB, F_OK) != 0 && access(in_folder("socket"), F_OK) != 0);

    run = CLI("doctor", "--db", DB, PROFILE_ARGUMENTS);
    assert_contains(run.out, "\n                    cure: start pretuned");
    assert_contains(run.out, "\n0 faults, ");
}

Test(doctor, it_finds_a_daemons_database_and_counts_for_nothing)
{
    daemon_start(ARGUMENTS(PROFILE_ARGUMENTS));
    struct run run = CLI("doctor", "--json");

    assert_exit(run, 0);
    expect(run, "daemon", "ok", "from a profile");
    expect(run, "database", "ok", format("%s is sound", DB));
    expect(run, "tuning", "ok", "the daemon's worker lists");
    cr_expect_eq(stat_of("entries") + stat_of("hits") + stat_of("misses"), 0);
}

Test(doctor, bad_usage_is_refused)
{
    assert_refused(DOCTOR("--libs=/", "--python=python3"), 2, "not both");
    assert_refused(DOCTOR("--timeout=0"), 2, "--timeout cannot be");
}

/* ---- Our own files ---- */

Test(doctor, missing_and_foreign_programs_are_named)
{
    const char *libs = use_stand_ins();

    copy_programs();
    expect(RUN(COPY, "--db", DB, libs), "programs", "ok", "has its daemon");
    unlink(in_folder("bin/pretune-worker"));
    unlink(in_folder("lib/libpretune-preload.so"));
    write_text("bin/pretuned", "#!/bin/sh\necho pretuned 0.0.1\n");
    struct run run = RUN(COPY, "--db", DB, libs);
    expect(run, "programs", "fault", "pretune-worker does not run (exit code 127): No such file");
    expect(run, "programs", "fault", "libpretune-preload.so: cannot open");
    expect(run, "programs", "fault", "it says \"pretuned 0.0.1\"");
}

Test(doctor, the_config_is_checked_and_names_what_to_look_at)
{
    const char *profile = in_build("share/pretune/devices/h100.json");

    setenv("PRETUNE_CONFIG",
           write_text("pretune.conf", format("db = my cache.db\ndevice-profile = %s\n", profile)),
           1);
    struct run run = CLI("doctor", "--json");
    assert_exit(run, 0);
    expect(run, "config", "ok", "pretune.conf is valid");
    expect(run, "database", "ok", in_folder("my cache.db will be made"));

    write_text("pretune.conf", "\nworkres = 2\n");
    expect(DOCTOR(PROFILE_ARGUMENTS), "config", "fault", "pretune.conf:2");
    write_text("pretune.conf", "");
    expect(DOCTOR("--device-profile", in_folder("absent")), "tuning", "fault", "does not start");

    unsetenv("PRETUNE_CONFIG");
    setenv("PRETUNE_LINGER_MS", "60000", 1); /* makes the user's file the default, for root too */
    setenv("XDG_CONFIG_HOME", in_folder("absent"), 1);
    expect(DOCTOR(PROFILE_ARGUMENTS), "config", "ok", "there is none");
}

/* ---- The driver and the GPUs ---- */

Test(doctor, each_fault_of_the_driver_has_its_cure)
{
    static const char *const cases[][5] = {
        {"STAND_IN_ERROR=34", "driver", "fault", "stub", "LD_LIBRARY_PATH"},
        {"STAND_IN_ERROR=803", "driver", "fault", "kernel's module", "reboot"},
        {"STAND_IN_ERROR=3", "driver", "fault", "error 3", "nvidia-smi"},
        {"STAND_IN_CUDA=11080", "driver", "fault", "up to 11.8", "upgrade"},
        {"STAND_IN_CUDA=12040", "libraries", "fault", "the driver runs up to 12.4", "for CUDA 12"},
        {"STAND_IN_CRASH=1", "driver", "fault", "starting the driver crashed", "dmesg"},
        {"STAND_IN_ERROR=100", "gpus", "fault", "finds no GPU", "--gpus all"},
        {"CUDA_VISIBLE_DEVICES=", "gpus", "fault", "CUDA_VISIBLE_DEVICES=\"\"", "unset"},
        {"CUDA_VISIBLE_DEVICES=0", "gpus", "ok", "Stand-in 0, has compute capability 9.0", ""},
        {"STAND_IN_MAJOR=7", "gpus", "fault", "capability 7.0", "leave it out"},
        {"STAND_IN_MODE=2", "gpus", "fault", "prohibited", "nvidia-smi -c"},
        {"STAND_IN_MODE=3", "gpus", "warning", "exclusive-process", "warm the cache"},
    };
    const char *libs = use_stand_ins();

    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_contains(
            expect(doctor_with(cases[i][0], libs), cases[i][1], cases[i][2], cases[i][3]),
            cases[i][4]);
    write_text("libs/libnvidia-ml.so.1", "");
    expect(DOCTOR(libs), "gpus", "warning", "NVML does not start");
    write_text("libs/libcuda.so.1", "");
    expect(DOCTOR(libs), "driver", "fault", "no usable NVIDIA driver");
}

Test(doctor, a_driver_that_hangs_does_not_stop_the_other_checks)
{
    const char *libs = use_stand_ins();

    setenv("STAND_IN_HANG", "1", 1);
    struct run run = DOCTOR(libs, "--timeout=3");
    expect(run, "driver", "fault", "starting the driver hung for 3 s");
    expect(run, "libraries", "ok", "libcudnn.so.9");
}

static void make_node(const char *path, mode_t mode)
{
    cr_assert((mknod(path, S_IFREG, 0) == 0 || access(path, F_OK) == 0) && chmod(path, mode) == 0);
}

Test(doctor, device_nodes_are_checked_for_this_user)
{
    open_to_everyone();
    const char *libs = use_stand_ins();
    mount_privately("/dev", "mode=755");
    make_node("/dev/null", 0666);
    make_node("/dev/nvidiactl", 0666);
    make_node("/dev/nvidia0", 0600);
    make_node("/dev/nvidia1", 0666);

#define RUN_AS_NOBODY RUN(AS_NOBODY, COPY, "--db", DB, libs)
    expect(RUN_AS_NOBODY, "devices", "warning", "no /dev/nvidia-uvm");
    make_node("/dev/nvidia-uvm", 0666);
    expect(RUN_AS_NOBODY, "devices", "ok", "1 of 2");
    make_node("/dev/nvidia1", 0600);
    assert_contains(expect(RUN_AS_NOBODY, "devices", "fault", "may not use /dev/nvidia0"), "chmod");
    make_node("/dev/nvidiactl", 0660);
    cr_assert_eq(chown("/dev/nvidiactl", 0, 1), 0);
    assert_contains(expect(RUN_AS_NOBODY, "devices", "fault", "nvidiactl, which has mode 660"),
                    "usermod -aG");
}

/* ---- The libraries ---- */

Test(doctor, libraries_that_do_not_fit_together_are_named)
{
    const char *libs = use_stand_ins();

    expect(doctor_with("STAND_IN_PART_ERROR=1002", libs), "libraries", "fault",
           "different versions");
    expect(doctor_with("STAND_IN_CUBLASLT_CUDA=12080", libs), "libraries", "fault",
           "libcublasLt.so.13 for 12.8");
    expect(doctor_with("STAND_IN_NVRTC_ERROR=7", libs), "libraries", "fault", "compiles nothing");

    const char *other = make_stand_ins("other", false);
    const char *search = format("LD_LIBRARY_PATH=%s", other);
    unlink(format("%s/%s", other, cudnn_basic_parts[0]));
    assert_exit(
        RUN("cp", in_build("lib/libpretune.so.1"), format("%s/%s", other, cudnn_basic_parts[0])),
        0);
    assert_contains(expect(doctor_with(search, libs), "libraries", "warning", "another cuDNN"),
                    other);

    /* No system has an NVRTC of this version. */
    setenv("STAND_IN_CUDNN_CUDA", "1000", 1);
    expect(doctor_with("STAND_IN_CUBLASLT_CUDA=1000", libs), "libraries", "fault",
           "libnvrtc.so.1 is missing");
}

Test(doctor, the_parts_of_newer_builds_are_checked_too)
{
    const char *libs = use_stand_ins();
    const char *part = in_folder("libs/libcudnn_ext.so.9");
    const char *other = in_folder("other/libcudnn_ext.so.9");

    cr_assert_eq(symlink(CUDNN_SONAME, part), 0);
    expect(DOCTOR(libs), "libraries", "ok", "libcudnn.so.9");
    expect(doctor_with("STAND_IN_ENGINES_ERROR=1002", libs), "libraries", "fault",
           "different versions");

    assert_exit(RUN("install", "-D", in_build("tests/lustre.so"), other), 0);
    expect(doctor_with(format("LD_LIBRARY_PATH=%s", in_folder("other")), libs), "libraries",
           "warning", other);

    /* A program has an identity, and cannot be loaded as a library. */
    unlink(part);
    assert_exit(RUN("cp", in_build("bin/pretune"), part), 0);
    expect(DOCTOR(libs), "libraries", "fault", part);
}

Test(doctor, absent_old_and_damaged_libraries_are_named)
{
    const char *libs = use_stand_ins();
    const char *wheel = in_folder("venv/lib/python3.10/site-packages/nvidia/cudnn/lib");

    expect(DOCTOR("--libs", in_folder("absent")), "libraries", "fault",
           "there is no libcudnn.so.9");
    assert_exit(RUN("install", "-D", "/dev/null", format("%s/libcudnn.so.8", wheel)), 0);
    expect(DOCTOR("--libs", wheel), "libraries", "fault", "is cuDNN 8");
    expect(doctor_with(format("VIRTUAL_ENV=%s", in_folder("venv")), "--json"), "libraries",
           "warning", "is cuDNN 8");

    /* As after a download that broke off. */
    cr_assert_eq(truncate(in_folder("libs/libcublasLt.so.13"), 4096), 0);
    expect(DOCTOR(libs), "libraries", "fault", "loading cuDNN and cuBLASLt");
    assert_exit(RUN("cp", in_build("lib/libpretune.so.1"), in_folder("libs/libcublasLt.so.13")), 0);
    expect(DOCTOR(libs), "libraries", "fault", "it lacks cublasLtGetVersion");
}

Test(doctor, a_second_user_hears_that_the_daemon_will_not_load_their_libraries)
{
    open_to_everyone();
    const char *theirs = make_stand_ins("theirs", true);
    daemon_start(ARGUMENTS(PROFILE_ARGUMENTS));
    chmod(in_folder("socket"), 0666);

    struct run run = RUN(AS_NOBODY, COPY);
    expect(run, "tuning", "ok", "the daemon's worker");
    expect(run, "database", "skipped", "as root");
    assert_contains(expect(RUN(AS_NOBODY, COPY, "--libs", theirs), "tuning", "fault",
                           "your libraries are not the daemon's"),
                    "pretune run");
}

/* ---- The socket and the daemon ---- */

Test(doctor, a_stopped_daemon_a_stale_socket_and_a_plain_file_are_told_apart)
{
    const char *libs = use_stand_ins();
    pid_t daemon = daemon_start(ARGUMENTS(SCRIPTED_ARGUMENTS));

    kill(daemon, SIGSTOP);
    expect(DOCTOR(libs, "--timeout=3"), "socket", "fault", "does not answer a ping");
    daemon_stop(SIGKILL);
    expect(DOCTOR(libs), "socket", "fault", "is stale");
    expect(DOCTOR(libs, "--socket", write_text("file", "")), "socket", "fault", "is not a socket");
    expect(DOCTOR(libs, "--socket", in_folder(format("%0200d", 0))), "socket", "fault",
           "takes 1 to 107 bytes");
}

Test(doctor, a_daemon_without_a_worker_or_that_gpu_is_at_fault)
{
    const char *libs = use_stand_ins();

    daemon_start(ARGUMENTS(PROFILE_ARGUMENTS, "--worker", in_folder("absent")));
    expect(DOCTOR(libs), "tuning", "fault", "cannot start");
    daemon_stop(SIGTERM);
    daemon_start(ARGUMENTS(SCRIPTED_ARGUMENTS));
    assert_contains(expect(DOCTOR(libs, "--device=9"), "daemon", "fault", "has no GPU \"9\""),
                    "--device");
}

Test(doctor, a_socket_that_a_user_cannot_reach_or_trust_is_at_fault)
{
    open_to_everyone();
    const char *libs = use_stand_ins();
    const char *inner = in_folder("inner");
    const char *socket = format("--socket=%s/socket", inner);

    expect(RUN(AS_NOBODY, COPY, "--db", DB, libs), "socket", "fault", "cannot start one in");
    daemon_start(ARGUMENTS(SCRIPTED_ARGUMENTS));
    assert_contains(expect(RUN(AS_NOBODY, COPY, "--db", DB, libs), "socket", "fault",
                           "it belongs to root (uid 0) and has mode 755"),
                    "chmod a+rw");
    cr_assert_eq(mkdir(inner, S_IRWXU), 0);
    assert_contains(expect(RUN(AS_NOBODY, COPY, "--db", DB, libs, socket), "socket", "fault",
                           "inner belongs to root"),
                    "chmod a+x");

    cr_assert_eq(chown(inner, NOBODY, NOBODY), 0);
    struct run stranger = run_start(ARGUMENTS(AS_NOBODY, in_folder("bin/pretuned"), socket, "--db",
                                              in_folder("inner/cache.db")),
                                    NULL);
    while (!strstr(read_text(stranger.err), "listening"))
        usleep(5000);
    expect(DOCTOR(libs, socket), "socket", "fault", "PRETUNE_TRUSTED_UID=65534");
    kill(stranger.pid, SIGTERM);
    assert_exit(run_wait(stranger), 0);
}

Test(doctor, with_no_socket_named_the_systems_is_tried_and_then_the_users)
{
    const char *libs = use_stand_ins();

    mount_privately("/run", "mode=755");
    unsetenv("PRETUNE_SOCKET");
    unsetenv("SLURM_JOB_ID");
    setenv("XDG_RUNTIME_DIR", in_folder(""), 1);
    setenv("PRETUNE_CONFIG", write_text("pretune.conf", "socket = /run/other.sock\n"), 1);
    struct run run = DOCTOR(libs);
    expect(run, "socket", "warning", "no daemon is at " SYSTEM_SOCKET " or ");
    expect(run, "socket", "warning", "/run/other.sock, where clients do not look");

    daemon_start(ARGUMENTS(PROFILE_ARGUMENTS, "--socket", SYSTEM_SOCKET));
    expect(DOCTOR(libs), "socket", "ok", SYSTEM_SOCKET);
    daemon_stop(SIGKILL);
    daemon_start(ARGUMENTS(PROFILE_ARGUMENTS, "--socket", in_folder("pretune/pretune.sock")));
    run = DOCTOR(libs);
    assert_contains(expect(run, "socket", "fault", SYSTEM_SOCKET " is stale"), "systemctl");
    expect(run, "socket", "ok", in_folder(""));
}

/* ---- The database ---- */

Test(doctor, a_database_is_judged_as_the_daemon_does_and_left_alone)
{
    make_database();
    const char *libs = use_stand_ins();
    const char *before = RUN("cksum", DB).out;

    expect(DOCTOR(libs), "database", "ok", "is sound");
    cr_expect_str_eq(RUN("cksum", DB).out, before);
    cr_expect_neq(access(format("%s-wal", DB), F_OK), 0);

    sql(format("PRAGMA user_version = %ld", strtol(sql("PRAGMA user_version"), NULL, 10) + 1));
    expect(DOCTOR(libs), "database", "fault", "from a newer pretune");
    sql("PRAGMA application_id = 7");
    expect(DOCTOR(libs), "database", "fault", "another program's");
    expect(DOCTOR(libs, "--db", in_folder("libs")), "database", "fault", "is not a file");
    expect(DOCTOR(libs, "--db", write_text("a?b#c", "no database, but long enough for a header")),
           "database", "fault", "is damaged: file is not a database");
}

Test(doctor, without_a_system_daemon_it_checks_the_files_that_a_run_would_use)
{
    if (access(SYSTEM_CONFIG, F_OK) == 0 || access(SYSTEM_SOCKET, F_OK) == 0)
        SKIP("needs a machine without the system's daemon");
    unsetenv("PRETUNE_CONFIG");
    setenv("XDG_STATE_HOME", in_folder("state"), 1);
    setenv("XDG_CONFIG_HOME", in_folder(""), 1);
    mkdir(in_folder("pretune"), S_IRWXU);
    write_text("pretune/pretune.conf", "workers = 1\n");
    struct run run = CLI("doctor", "--json", PROFILE_ARGUMENTS);

    expect(run, "config", "ok", "/pretune/pretune.conf is valid");
    expect(run, "database", "ok", in_folder("state/pretune/cache.db"));
}

Test(doctor, a_damaged_page_is_found)
{
    make_database();
    const char *page = sql("SELECT rootpage - 1 FROM sqlite_master WHERE name = 'candidates'");

    assert_exit(RUN("dd", "if=/dev/zero", format("of=%s", DB), "bs=4096", "count=1", "conv=notrunc",
                    format("seek=%s", page)),
                0);
    assert_contains(expect(DOCTOR(use_stand_ins()), "database", "fault", "is damaged"), "move");
}

Test(doctor, a_database_on_a_network_is_at_fault)
{
    setenv("ASAN_OPTIONS", "verify_asan_link_order=0", 1);
    expect(doctor_with(format("LD_PRELOAD=%s", in_build("tests/lustre.so")), use_stand_ins()),
           "database", "fault", "is on Lustre");
}

Test(doctor, root_sees_what_the_databases_user_cannot_write)
{
    open_to_everyone();
    make_database();
    const char *libs = use_stand_ins();

    expect(RUN(AS_NOBODY, COPY, "--db", DB, libs), "database", "fault", "Permission denied");
    cr_assert_eq(chown(in_folder(""), NOBODY, NOBODY), 0);
    assert_contains(expect(DOCTOR(libs), "database", "fault", format("cannot write %s:", DB)),
                    "chown 65534");
    assert_exit(RUN("sh", "-c", format("chown 65534 %s*", DB)), 0);
    expect(DOCTOR(libs), "database", "ok", "is sound");
}

Test(doctor, a_full_or_read_only_disk_is_named)
{
    const char *libs = use_stand_ins();
    const char *disk = in_folder("disk");
    const char *db = format("--db=%s/new/cache.db", disk);

    mkdir(disk, S_IRWXU);
    mount_privately(disk, "size=100m");
    expect(DOCTOR(libs, db), "database", "warning", "only 100");
    cr_assert_eq(mount(NULL, disk, NULL, MS_REMOUNT, "size=1m"), 0);
    expect(DOCTOR(libs, db), "database", "fault", "only 1");
    cr_assert_eq(mount(NULL, disk, NULL, MS_REMOUNT | MS_RDONLY, NULL), 0);
    expect(DOCTOR(libs, db), "database", "fault", "Read-only file system");
    umount(disk);
}
