/* Clients in mount and user namespaces, which have only the socket's folder of a host's daemon or a
 * sidecar's. */
#include <libgen.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

#include "proto/libs/libraries.h"
#include "tests/support/preloading.h"

PRELOAD_SUITE(containers, 180);

#define CONV "conv_forward x=32x64x28x28 k=64 filter=3x3 pad=1 dtype=f16 layout=nhwc"
#define OTHER "conv_backward_data x=32x32x16x16 k=64 filter=3x3 pad=1"

/* Its /run holds the socket, the programs and the libraries, at paths that the host does not have.
 * Its root is an ordinary user of the host's. */
#define ENTER                                                                       \
    "set -e; mount -t tmpfs none /run; cd /run\n"                                   \
    "place() { mkdir -p \"$2\"; mount --bind \"$1\" \"$2\"; }\n"                    \
    "place '%s' pretune; place '%s' image/pretune\n"                                \
    "place '%s' image/cudnn; place '%s' image/cublas\n"                             \
    "unset PRETUNE_SOCKET XDG_RUNTIME_DIR TMPDIR\n"                                 \
    "export LD_LIBRARY_PATH=/run/image/cudnn:/run/image/cublas VIRTUAL_ENV=/none\n" \
    "exec setpriv --reuid 4242 --regid 4242 --clear-groups --pdeathsig KILL unshare -Urm \"$@\"\n"

#define CONTAINED(...) RUN("unshare", "-m", "sh", in_folder("enter"), __VA_ARGS__)
#define CONTAINED_CLI(...) CONTAINED("/run/image/pretune/bin/pretune", __VA_ARGS__)
#define ITS_LIBS "--libs=/run/image/cudnn"
#define ITS_PROFILE "/run/image/pretune/share/pretune/devices/h100.json"
#define ITS_PROGRAM(problem)                                    \
    CONTAINED_CLI("--json", "run", "--no-daemon", "--wait=120", \
                  "/run/image/pretune/tests/framework", ITS_PROFILE, problem)

static void make_container(void)
{
    struct library_set set;
    struct error error;

    require("needs root and namespaces",
            ARGUMENTS("unshare", "-m", "setpriv", "--reuid", "4242", "--regid", "4242",
                      "--clear-groups", "unshare", "-Urm", "true"));
    cr_assert(libraries_choose(NULL, NULL, &set, &error), "%s", error.message);
    umask(0);
    cr_assert(chmod(in_folder(""), 0755) == 0 && mkdir(in_folder("run"), 0755) == 0);
    setenv("PRETUNE_SOCKET", in_folder("run/pretune.sock"), 1);
    write_text("enter", format(ENTER, in_folder("run"), in_build(""), dirname(set.cudnn_path),
                               dirname(set.cublaslt_path)));
}

/* A user namespace shows any user of the host's as this one. */
static void trust_the_host(void)
{
    setenv("PRETUNE_TRUSTED_UID", "65534", 1);
}

Test(containers, a_container_gets_hits_and_tuning_from_the_same_build_elsewhere)
{
    make_container();
    daemon_start(ARGUMENTS(PROFILE_ARGUMENTS));
    assert_exit(CLI("tune", CONV, "--libs", own_cudnn_folder()), 0);
    assert_refused(CONTAINED_CLI("--socket=/run/pretune/pretune.sock", "stats"), 1,
                   "set PRETUNE_TRUSTED_UID=65534");

    trust_the_host();
    assert_contains(CONTAINED_CLI("get", CONV, ITS_LIBS).out, "/run/image/cudnn");
    json_t *summary = summary_of(ITS_PROGRAM(CONV));
    cr_expect(int_at(summary, "hits") == 1 && int_at(summary, "plans_loaded") == 1);
    cr_expect_eq(int_at(summary_of(ITS_PROGRAM(OTHER)), "tuned"), 1);
    assert_exit(CLI("get", OTHER, "--libs", own_cudnn_folder()), 0);
    assert_refused(CONTAINED_CLI("clear"), 1, "only for root and the daemon's own user");
}

Test(containers, another_build_is_tuned_only_while_a_copy_is_allowed)
{
    const char *config = write_text("config", "");

    make_container();
    trust_the_host();
    const char *hosts = make_libraries("hosts", "bin/pretune");
    daemon_start(ARGUMENTS(PROFILE_ARGUMENTS, "--libs", hosts, "--config", config));
    assert_refused(CONTAINED_CLI("tune", CONV, ITS_LIBS), 1, "allow-libs");
    cr_expect_eq(int_at(summary_of(ITS_PROGRAM(CONV)), "stepped_aside.denied"), 1);

    write_text("config", format("allow-libs = %s\nallow-libs = %s\n",
                                make_libraries("unrelated", "bin/pretuned"), own_cudnn_folder()));
    assert_contains(daemon_reload(), "changed: allow-libs");
    json_t *summary = summary_of(ITS_PROGRAM(CONV));
    cr_expect(int_at(summary, "tuned") == 1 && int_at(summary, "plans_loaded") == 1);
    cr_expect_null(strstr(daemon_log(), "/run/image"));

    write_text("config", "");
    daemon_reload();
    assert_exit(CONTAINED_CLI("tune", CONV, ITS_LIBS), 0);
    assert_refused(CONTAINED_CLI("tune", OTHER, ITS_LIBS), 1, "allow-libs");
}

/* As in deploy/sidecar.yaml. */
Test(containers, a_sidecars_results_reach_the_next_pod_through_a_folder)
{
    make_container();
    cr_assert_eq(chmod(in_folder("run"), 0777), 0);
    for (int pod = 0; pod < 2; pod++) {
        daemon_launch(ARGUMENTS(
            "unshare", "-m", "sh", in_folder("enter"), "/run/image/pretune/bin/pretuned", "--db",
            format("/run/pretune/%d/cache.db", pod), "--device-profile", ITS_PROFILE));
        await_log("listening on");
        json_t *summary = summary_of(CONTAINED(
            "env", "PRETUNE_SOCKET=/run/pretune/pretune.sock", "/run/image/pretune/bin/pretune",
            "--json", "run", "--no-daemon", "--cache-dir=/run/pretune/shared", "--",
            "/run/image/pretune/tests/framework", ITS_PROFILE, CONV));
        cr_expect(int_at(summary, "hits") == pod && int_at(summary, "plans_loaded") == pod);
        cr_expect_eq(daemon_stop(SIGTERM), 0);
    }
}
