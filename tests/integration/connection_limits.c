/* Many clients, and ill-behaved ones. */
#include <poll.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include "proto/base/clock.h"
#include "proto/base/memory.h"
#include "tests/support/fleet.h"
#include "tests/support/raw.h"

SUITE(connection_limits, 120);

#define PLAIN "matmul m=8 n=8 k=1"
#define MANY 2000

static struct stream streams[MANY];

static pid_t start_with_descriptors(const char *limits)
{
    pid_t pid = daemon_launch(ARGUMENTS("prlimit", format("--nofile=%s", limits),
                                        in_build("bin/pretuned"), "--db", in_folder("cache.db"),
                                        SCRIPTED_ARGUMENTS, "--idle-timeout-ms=0"));

    await_log("listening on");
    assert_exit(CLI("tune", PLAIN), 0);
    await_stat("workers_running", 0);
    return pid;
}

static void await_descriptors(pid_t pid, int most)
{
    while (count_descriptors(pid) > most)
        usleep(5000);
}

static void close_all(int count)
{
    for (int i = 0; i < count; i++)
        stream_close(&streams[i]);
}

Test(connection_limits, two_thousand_wait_at_once_under_the_usual_soft_limit)
{
    if (setrlimit(RLIMIT_NOFILE, &(struct rlimit){4096, 4096}) != 0)
        SKIP("needs 4,096 descriptors");
    pid_t pid = start_with_descriptors("1024:4096");
    int before = count_descriptors(pid);
    const char *held = CUED(CUE_HELD);

    for (int i = 0; i < MANY; i++) {
        streams[i] = raw_connect();
        raw_ask(&streams[i], 1, PRETUNE__MODE__WAIT, 2, ARGUMENTS(PLAIN, held));
    }
    for (int i = 0; i < MANY; i++)
        raw_expect(&streams[i], 1, 1, STATUS_OK);
    write_text("go", "");
    for (int i = 0; i < MANY; i++)
        raw_expect(&streams[i], 1, 2, STATUS_OK);
    cr_expect_eq(count_jobs(), 2);
    close_all(MANY);
    await_descriptors(pid, before);
}

Test(connection_limits, idle_connections_give_way_before_descriptors_run_out)
{
    start_with_descriptors("128:128");
    pretune_client *client = open_client();
    pretune_answer *answer;

    cr_assert_eq(pretune_ask(client, PLAIN, NULL, &answer), PRETUNE_OK);
    pretune_answer_free(answer);
    for (int i = 0; i < 300; i++)
        streams[i] = raw_connect();
    assert_contains(raw_expect(&streams[0], 0, 0, STATUS_SHORTAGE)->message,
                    "limit of 64 connections");
    cr_expect_eq(pretune_ask(client, "matmul m=1 n=1 k=1", NULL, &answer), PRETUNE_OK, "%s",
                 pretune_error());
    pretune_answer_free(answer);
    assert_contains(daemon_log(), "limit of 64 connections");
    pretune_client_close(client);
    close_all(300);
}

Test(connection_limits, with_no_descriptor_left_hits_go_on_and_the_rest_recovers)
{
    pid_t pid = start_with_descriptors("256:256");

    streams[0] = raw_connect();
    raw_ask(&streams[0], 1, PRETUNE__MODE__WAIT, 1, ARGUMENTS(PLAIN));
    raw_expect(&streams[0], 1, 1, STATUS_OK);
    struct rlimit none = {(rlim_t)count_descriptors(pid), 256};
    cr_assert_eq(prlimit(pid, RLIMIT_NOFILE, &none, NULL), 0);
    for (int i = 1; i < 20; i++)
        streams[i] = raw_connect();
    cr_assert_eq(poll(&(struct pollfd){streams[19].fd, POLLIN, 0}, 1, -1), 1);

    raw_ask(&streams[0], 2, PRETUNE__MODE__WAIT, 2, ARGUMENTS(PLAIN, "matmul m=1 n=1 k=1"));
    raw_expect(&streams[0], 2, 1, STATUS_OK);
    assert_contains(raw_receive(&streams[0])->message, "oo many open files");
    cr_assert_eq(prlimit(pid, RLIMIT_NOFILE, &(struct rlimit){256, 256}, NULL), 0);
    assert_exit(CLI("tune", "matmul m=1 n=1 k=1"), 0);
    close_all(20);
}

static struct buffer frame_for(const char *problem)
{
    Pretune__Query query = raw_query(PRETUNE__MODE__WAIT, 1, &problem);
    Pretune__Request request = raw_request(1, &query);
    struct buffer frame = {0};

    cr_assert(frame_append(&frame, &request.base));
    return frame;
}

Test(connection_limits, clients_may_vanish_at_any_byte)
{
    pid_t pid = start_with_descriptors("256:256");
    int before = count_descriptors(pid);
    struct buffer frame = frame_for(CUED(CUE_HELD));

    for (size_t bytes = 0; bytes <= frame.end; bytes++) {
        struct stream stream = raw_connect();
        raw_send_bytes(&stream, frame.data, bytes);
        stream_close(&stream);
    }
    write_text("go", "");
    await_stat("jobs_pending", 0);
    await_descriptors(pid, before);
    buffer_free(&frame);
}

Test(connection_limits, one_that_sends_a_byte_at_a_time_is_served_and_holds_up_nobody)
{
    struct buffer frame = frame_for(PLAIN);

    start_with_descriptors("256:256");
    streams[0] = raw_connect();
    streams[1] = raw_connect();
    for (size_t i = 0; i < frame.end; i++) {
        raw_send_bytes(&streams[0], frame.data + i, 1);
        raw_ask(&streams[1], i, PRETUNE__MODE__LOOKUP, 1, ARGUMENTS(PLAIN));
        raw_expect(&streams[1], i, 1, STATUS_OK);
        usleep(getenv("PRETUNE_TEST_LONG") ? 1000000 : 10000);
    }
    raw_expect(&streams[0], 1, 1, STATUS_OK);
    close_all(2);
    buffer_free(&frame);
}

Test(connection_limits, those_that_never_read_are_closed_at_the_limit_of_memory)
{
    const char *problems[MAX_BATCH];

    start_with_descriptors("256:256");
    for (size_t i = 0; i < MAX_BATCH; i++)
        problems[i] = PLAIN;
    Pretune__Query query = raw_query(PRETUNE__MODE__LOOKUP, MAX_BATCH, problems);
    Pretune__Request request = raw_request(1, &query);
    for (int i = 0; i < 50; i++) {
        struct error error;
        streams[i] = raw_connect();
        while (stream_send(&streams[i], &request.base, clock_ms() + 20, &error))
            continue;
    }
    await_log("128.0 MiB of unfinished requests and unread responses");
    cr_expect_str_eq(winner_of(PLAIN), "atomic");
    close_all(50);
}
