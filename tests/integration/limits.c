/* Input past each stated limit, sent to a daemon whose memory and processor time are capped. */
#include <sys/resource.h>
#include <sys/socket.h>

#include "proto/base/memory.h"
#include "proto/base/text.h"
#include "tests/support/fleet.h"
#include "tests/support/raw.h"

static struct stream stream;

static void start_capped(void)
{
    harness_set_up(120);
    pid_t pid = daemon_start(ARGUMENTS(SCRIPTED_ARGUMENTS, "--workers=1"));
    if (!is_sanitized()) {
        cr_assert_eq(prlimit(pid, RLIMIT_DATA, &(struct rlimit){320 * MIB, 320 * MIB}, NULL), 0);
        cr_assert_eq(prlimit(pid, RLIMIT_CPU, &(struct rlimit){20, 20}, NULL), 0);
    }
    stream = raw_connect();
}

TestSuite(limits, .init = start_capped, .fini = harness_tear_down);

static const char *repeated(const char *part, size_t times)
{
    size_t length = strlen(part);
    char *text = (char *)format("%*s", (int)(length * times), "");

    for (size_t i = 0; i < length * times; i++)
        text[i] = part[i % length];
    return text;
}

static void expect_invalid(const char *problem, const char *cause)
{
    raw_ask(&stream, 1, PRETUNE__MODE__WAIT, 1, &problem);
    assert_contains(raw_expect(&stream, 1, 1, STATUS_INVALID)->message, cause);
}

Test(limits, of_a_problem)
{
    expect_invalid(format("matmul m=1 n=1 k=1%s", repeated(" m=1", MIB)), "4096 bytes");
    expect_invalid("transpose x=2x2x2x2x2x2x2x2x2 perm=0", "8");
    expect_invalid(format("graph [%s[0]]", repeated("[0],", MIB)), "64");
    expect_invalid(format("graph %s", repeated("[", 60000)), "graph");
    expect_invalid(format("graph [%s[0]]", repeated("[0],", 15000)), "graph");
}

Test(limits, sizes_whose_product_overflows)
{
    static const char *const problems[] = {
        "matmul m=4294967296 n=4294967296 k=4294967296",
        "matmul m=8 n=8 k=8 batch=1099511627776 stride_a=1099511627776",
        "matmul m=8 n=1099511627776 k=8 ldc=1099511627776",
        "transpose x=65536x65536x65536x65536 perm=3,2,1,0",
        "conv_forward x=1099511627776x1099511627776x1x1 k=1 filter=1",
        "conv_forward x=1x1x8x8 k=1099511627776 filter=1 pad=1048576",
        "pooling_forward x=4294967296x4294967296x2x2 window=2",
    };

    for (size_t i = 0; i < COUNT_OF(problems); i++)
        expect_invalid(problems[i], "limit");
    expect_invalid("matmul m=18446744073709551617 n=1 k=1", "m=18446744073709551617");
}

static void send_body(const char *body, size_t bytes)
{
    uint8_t header[FRAME_HEADER_BYTES];

    frame_put_header(header, bytes);
    raw_send_bytes(&stream, header, sizeof header);
    raw_send_bytes(&stream, body, bytes);
}

Test(limits, of_fields_that_would_each_take_an_allocation)
{
    send_body(repeated("\x78\x01", 4 * MIB), 8 * MIB);
    assert_contains(raw_expect(&stream, 0, 0, STATUS_INVALID)->message, "limit of 16384 fields");
    raw_expect_closed(&stream);
}

Test(limits, of_frames_that_are_never_finished)
{
    const char *most = repeated("x", 7 * MIB);
    struct stream streams[100];

    for (size_t i = 0; i < COUNT_OF(streams); i++) {
        streams[i] = raw_connect();
        raw_send_bytes(&streams[i], "\0\0\x80\0", FRAME_HEADER_BYTES);
        send(streams[i].fd, most, 7 * MIB, MSG_NOSIGNAL);
    }
    await_log("128.0 MiB of unfinished requests");
    assert_exit(CLI("tune", CUED(CUE_PLAIN)), 0);
}

/* Each of them would be held. */
static void send_batch(uint64_t id, Pretune__Mode mode)
{
    static char texts[MAX_BATCH][48];
    const char *problems[MAX_BATCH];

    for (int i = 0; i < MAX_BATCH; i++) {
        snprintf(texts[i], sizeof texts[i], "matmul m=%d n=%d k=%d", (int)id, i + 1, CUE_HELD);
        problems[i] = texts[i];
    }
    raw_ask(&stream, id, mode, MAX_BATCH, problems);
}

Test(limits, of_one_users_problems_in_progress)
{
    for (uint64_t id = 1; id <= 49; id++)
        send_batch(id, PRETUNE__MODE__WAIT);
    assert_contains(raw_expect(&stream, 49, 0, STATUS_SHORTAGE)->message,
                    "one user's limit of 49152 problems in progress");
    stream_close(&stream);
    write_text("go", "");
    await_stat("jobs_pending", 0);
    assert_exit(CLI("tune", CUED(CUE_PLAIN)), 0);
}

Test(limits, of_one_users_background_queue)
{
    for (uint64_t id = 1; id <= 48; id++) {
        send_batch(id, PRETUNE__MODE__BACKGROUND);
        for (int i = 0; i < MAX_BATCH; i++)
            if (raw_receive(&stream)->status != STATUS_PENDING)
                cr_assert_fail("batch %d was not queued", (int)id);
    }
    raw_ask(&stream, 1, PRETUNE__MODE__BACKGROUND, 1, ARGUMENTS(CUED(CUE_PLAIN)));
    assert_contains(raw_expect(&stream, 1, 1, STATUS_SHORTAGE)->message, "49152 of one user");
}

Test(limits, of_one_users_bytes_in_progress)
{
    const char *padded = format("%s #%s", CUED(CUE_HELD), repeated("x", 7 * MIB));

    for (uint64_t id = 1; id <= 7; id++)
        raw_ask(&stream, id, PRETUNE__MODE__WAIT, 1, &padded);
    assert_contains(raw_expect(&stream, 7, 0, STATUS_SHORTAGE)->message,
                    "bytes of requests in progress");
}
