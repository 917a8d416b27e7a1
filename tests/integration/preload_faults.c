/* Whatever becomes of the daemon, the program gets what it would have got without the preload. */
#include <signal.h>
#include <sys/socket.h>
#include <unistd.h>

#include "proto/base/paths.h"
#include "proto/libs/libraries.h"
#include "proto/result/candidate.h"
#include "tests/support/editing.h"
#include "tests/support/preloading.h"

PRELOAD_SUITE(preload_faults, 120);

#define CONV "conv_forward x=128x64x56x56 k=64 filter=3x3 pad=1 dtype=f16 layout=nhwc"
#define OTHER "conv_backward_data x=32x32x16x16 k=64 filter=3x3 pad=1"

static void expect_stock(struct run run, const char *reason, int count)
{
    cr_expect_eq(int_at(summary_of(run), format("stepped_aside.%s", reason)), count);
    cr_expect(json_equal(results_of(run), results_of(RUN(FRAMEWORK, CONV, OTHER))));
}

Test(preload_faults, an_absent_daemon)
{
    expect_stock(PRELOADED("--no-daemon", FRAMEWORK, CONV, OTHER), "no_daemon", 2);
}

Test(preload_faults, a_killed_daemon)
{
    pid_t daemon = daemon_start(ARGUMENTS(PROFILE_ARGUMENTS));

    expect_stock(PRELOADED(FRAMEWORK, format("!kill -9 %d", daemon), CONV, OTHER), "no_daemon", 2);
    daemon_stop(SIGKILL);
}

Test(preload_faults, a_hung_daemon_is_waited_for_once)
{
    pid_t daemon = daemon_start(ARGUMENTS(PROFILE_ARGUMENTS));
    struct run run = PRELOADED("--trace", in_folder("trace"), FRAMEWORK,
                               format("!kill -STOP %d", daemon), CONV, OTHER);

    kill(daemon, SIGCONT);
    expect_stock(run, "silent_daemon", 2);
    assert_contains(text_at(json_lines(read_text(in_folder("trace"))), "1.detail"), "a moment ago");
}

/* Answers every connection's first request with these bytes. */
static pid_t serve_bytes(const void *bytes, size_t size)
{
    int listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    struct sockaddr_un address;
    struct error error;
    char request[4096];

    unlink(in_folder("socket"));
    cr_assert(path_to_socket_address(in_folder("socket"), &address, &error) &&
              bind(listener, (struct sockaddr *)&address, sizeof address) == 0 &&
              listen(listener, 8) == 0);
    pid_t server = fork();
    if (server != 0) {
        close(listener);
        return server;
    }
    alarm(60);
    for (int client; (client = accept(listener, NULL, NULL)) >= 0; close(client))
        if (recv(client, request, sizeof request, 0) > 0)
            send(client, bytes, size, MSG_NOSIGNAL);
    _exit(0);
}

Test(preload_faults, a_daemon_that_answers_nonsense)
{
    static const struct {
        const char *bytes;
        size_t size;
    } answers[] = {
        {"HTTP/1.1 400 Bad Request\r\n\r\n", 28},
        {"\x03\0\0\0\xff\xff\xff", 7},
        {"\x04\0\0\0\x10\x01\x28\x01", 8},                        /* a response with no answer */
        {"\x0a\0\0\0\x10\x01\x28\x01\x32\x04\x0a\x02\x42\0", 14}, /* one candidate, and no more */
    };

    for (size_t i = 0; i < COUNT_OF(answers); i++) {
        pid_t server = serve_bytes(answers[i].bytes, answers[i].size);
        struct run run = PRELOADED("--no-daemon", FRAMEWORK, CONV, OTHER);
        kill(server, SIGKILL);
        expect_stock(run, "bad_answer", 2);
    }
}

Test(preload_faults, a_daemon_without_a_gpu_is_named_as_the_cause)
{
    daemon_start(ARGUMENTS("--worker", "/bin/false"));
    assert_refused(CLI("run", "--no-daemon", FRAMEWORK, CONV), 0,
                   "left unchanged: 1 that the daemon could not answer (the daemon has no GPU: ");
    assert_contains(text_at(summary_of(PRELOADED("--no-daemon", FRAMEWORK, CONV)), "daemon_error"),
                    "the daemon has no GPU: ");
}

Test(preload_faults, a_daemon_for_another_gpu)
{
    daemon_start(ARGUMENTS("--device-profile", in_build("share/pretune/devices/h200.json")));
    occupy_gpus();
    expect_stock(PRELOADED("--no-daemon", FRAMEWORK, CONV, OTHER), "not_cached", 2);
    cr_expect_eq(stat_of("entries"), 0, "the program's plans are not kept for that GPU");
    expect_stock(WAITING("--no-daemon", FRAMEWORK, CONV, OTHER), "bad_answer", 2);
}

static void tune_and_spoil(const char *statement)
{
    daemon_start(ARGUMENTS(PROFILE_ARGUMENTS));
    assert_exit(CLI("warm", write_text("list", CONV "\n" OTHER)), 0);
    daemon_stop(SIGTERM);
    sql_with_checksums(statement);
    daemon_start(ARGUMENTS(PROFILE_ARGUMENTS));
}

Test(preload_faults, candidates_that_cudnn_does_not_know)
{
    tune_and_spoil("UPDATE candidates SET algo_id = 9999");
    expect_stock(PRELOADED(FRAMEWORK, CONV, OTHER), "unusable", 2);
}

Test(preload_faults, a_candidate_that_is_less_exact_than_cudnn_says_is_not_offered)
{
    tune_and_spoil("UPDATE candidates SET notes = notes | 1 WHERE place = 0");
    json_t *second = CLI_JSON("get", CONV, "--deterministic");
    json_t *served = results_of(PRELOADED(FRAMEWORK, CONV));
    cr_expect_eq(int_at(served, "0.plan.engine.engineId"), int_at(second, "algo_id"));
}

static void expect_plan_built(struct run run)
{
    cr_expect_eq(int_at(summary_of(run), "plans_loaded"), 0);
    cr_expect(json_equal(json_at(results_of(run), "0.plan"),
                         json_at(results_of(RUN(FRAMEWORK, CONV)), "0.plan")));
}

Test(preload_faults, a_damaged_plan)
{
    tune_and_spoil("UPDATE plans SET data = CAST('{}' || char(0) AS BLOB)");
    expect_plan_built(PRELOADED(FRAMEWORK, CONV));
    assert_contains(daemon_log(), "is damaged, and counts as missing");
}

Test(preload_faults, a_plan_that_cudnn_refuses)
{
    static char foreign[] = "{\"cudnnVersion\":1,\"schemaVersion\":4}";
    Pretune__Plan plan = PRETUNE__PLAN__INIT;

    plan_set_data(&plan, (ProtobufCBinaryData){sizeof foreign, (uint8_t *)foreign});
    tune_and_spoil(format("UPDATE plans SET data = CAST('%s' || char(0) AS BLOB), checksum = %lld",
                          foreign, (long long)plan.checksum));
    struct run run = PRELOADED(FRAMEWORK, CONV);
    cr_expect_eq(int_at(summary_of(run), "stepped_aside.plan_refused"), 1);
    expect_plan_built(run);
}

Test(preload_faults, a_library_that_cannot_be_identified_is_named_once)
{
    const char *program = in_build("tests/framework-linked");

    /* cuDNN finds its parts beside the real file, and the preload looks beside this link. */
    cr_assert_eq(symlink(in_build("vendor/libcudnn.so.9"), in_folder("libcudnn.so.9")), 0);
    daemon_start(ARGUMENTS(PROFILE_ARGUMENTS));
    struct run run = PRELOADED("env",
                               format("LD_PRELOAD=%s:%s", in_build("lib/libpretune-preload.so"),
                                      in_folder("libcudnn.so.9")),
                               program, PROFILE, CONV, OTHER);
    const char *said = strstr(run.err, "stepping aside: the program's cuDNN cannot be tuned for");
    expect_stock(run, "no_library", 1);
    cr_expect(said && !strstr(said + 1, "stepping aside"), "%s", run.err);
}

Test(preload_faults, a_program_with_a_newer_part_of_another_build_is_left_alone)
{
    const char *problem = "conv_forward x=8x8x8x8 k=8 filter=3";
    const char *own = in_folder("own/libcudnn_of_the_future.so.9");
    const char *other = in_folder("other/libcudnn_of_the_future.so.9");
    struct library_set set;

    cr_assert(libraries_choose(NULL, NULL, &set, &(struct error){0}));
    assert_exit(RUN("install", "-D", in_build("tests/hider.so"), own), 0);
    assert_exit(RUN("install", "-D", in_build("tests/hider.so"), other), 0);
    assert_exit(RUN("sh", "-c", "ln -s \"$0\"/libcudnn*.so.9 \"$1\" \"$2\"", own_cudnn_folder(),
                    set.cublaslt_path, in_folder("own")),
                0);
    setenv("PRETUNE_TEST_LIBS", in_folder("own"), 1);
    setenv("LD_LIBRARY_PATH", in_folder("other"), 1);
#define MIXING PRELOADED("--no-daemon", FRAMEWORK, format("load=%s", other), problem)
    cr_expect_eq(int_at(summary_of(MIXING), "stepped_aside.no_daemon"), 1);

    assert_exit(RUN("install", in_build("tests/interposer.so"), other), 0);
    struct run run = MIXING;
    cr_expect_eq(int_at(summary_of(run), "stepped_aside.no_library"), 1);
    assert_contains(run.err, format("libcudnn.so.9 and %s", other));
}
