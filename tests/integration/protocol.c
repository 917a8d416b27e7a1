/* Raw frames, as a client in another language would send them. */
#include <sys/socket.h>
#include <unistd.h>

#include "proto/problem/key.h"
#include "tests/support/raw.h"
#include "tests/support/script.h"

static struct stream stream;

static void connect_to_daemon(void)
{
    harness_set_up(60);
    daemon_start(ARGUMENTS(SCRIPTED_ARGUMENTS));
    stream = raw_connect();
}

TestSuite(protocol, .init = connect_to_daemon, .fini = harness_tear_down);

Test(protocol, a_program_hears_at_once_that_its_libraries_are_out_of_reach)
{
    Pretune__LibrarySet libraries = PRETUNE__LIBRARY_SET__INIT;
    Pretune__Request request = PRETUNE__REQUEST__INIT;
    Pretune__Query query = PRETUNE__QUERY__INIT;

    libraries.cudnn_id = libraries.cublaslt_id = "0123456789abcdef0123456789abcdef";
    libraries.cudnn_path = libraries.cublaslt_path = "/in/a/container";
    query.mode = PRETUNE__MODE__LOOKUP;
    query.n_problems = 1;
    query.problems = (char *[]){(char *)CUED(CUE_PLAIN)};
    query.libraries = &libraries;
    request.version = PROTOCOL_VERSION;
    request.body_case = PRETUNE__REQUEST__BODY_QUERY;
    request.query = &query;
    raw_send(&stream, &request);
    raw_expect(&stream, 0, 1, STATUS_MISS);
    query.keep_missed = true;
    raw_send(&stream, &request);
    assert_contains(raw_expect(&stream, 0, 1, STATUS_DENIED)->message,
                    "cannot read /in/a/container");
    cr_expect_eq(int_at(CLI_JSON("warm", "--missed"), "problems"), 0);
}

Test(protocol, a_digest_names_the_entries_and_a_silent_lookup_only_counts)
{
    Pretune__DigestRequest digest = PRETUNE__DIGEST_REQUEST__INIT;
    Pretune__Request request = PRETUNE__REQUEST__INIT;
    Pretune__Query query = PRETUNE__QUERY__INIT;
    Pretune__ProgramUse use = PRETUNE__PROGRAM_USE__INIT;
    const char *canonical = text_at(CLI_JSON("tune", CUED(CUE_PLAIN)), "problem");

    /* Any other miss might be tuned before the test has looked. */
    use.frozen = true;
    query.program = &use;
    query.mode = PRETUNE__MODE__LOOKUP;
    query.silent = query.keep_missed = true;
    query.n_problems = 1;
    query.problems = (char *[]){"matmul m=1 n=1 k=1"};
    request.version = PROTOCOL_VERSION;
    request.body_case = PRETUNE__REQUEST__BODY_QUERY;
    request.query = &query;
    raw_send(&stream, &request);
    await_stat("misses", 2);

    digest.gpu = SCRIPTED_GPU;
    request.id = 7;
    request.body_case = PRETUNE__REQUEST__BODY_DIGEST;
    request.digest = &digest;
    raw_send(&stream, &request);
    const Pretune__Digest *got = raw_expect(&stream, 7, 0, STATUS_OK)->digest;
    cr_expect(got->complete && got->n_hashes == 1 && got->hashes[0] == key_hash(canonical));
    cr_expect_str_eq(sql("SELECT problem FROM backlog"), "matmul m=1 n=1 k=1 trans=nn dtype=f32");
}

Test(protocol, a_stream_of_silent_lookups_is_read_to_its_end)
{
    Pretune__Request request = PRETUNE__REQUEST__INIT;
    Pretune__Query query = PRETUNE__QUERY__INIT;

    query.mode = PRETUNE__MODE__LOOKUP;
    query.silent = true;
    query.n_problems = 1;
    query.problems = (char *[]){"matmul m=1 n=1 k=1"};
    request.version = PROTOCOL_VERSION;
    request.body_case = PRETUNE__REQUEST__BODY_QUERY;
    request.query = &query;
    for (int i = 0; i < 2000; i++)
        raw_send(&stream, &request);
    shutdown(stream.fd, SHUT_WR);
    await_stat("misses", 2000);
}

Test(protocol, hits_overtake_tuning_in_a_batch_and_in_a_pipeline)
{
    assert_exit(CLI("tune", CUED(CUE_PLAIN)), 0);
    raw_ask(&stream, 10, PRETUNE__MODE__WAIT, 3,
            ARGUMENTS(CUED(CUE_HELD), "nonsense", CUED(CUE_PLAIN)));
    raw_ask(&stream, 11, PRETUNE__MODE__WAIT, 1, ARGUMENTS(CUED(CUE_PLAIN)));
    raw_expect(&stream, 10, 2, STATUS_INVALID);
    cr_expect(raw_expect(&stream, 10, 3, STATUS_OK)->answer->cached);
    raw_expect(&stream, 11, 1, STATUS_OK);
    raw_ask(&stream, 12, PRETUNE__MODE__LOOKUP, 1, ARGUMENTS(CUED(CUE_HELD)));
    raw_expect(&stream, 12, 1, STATUS_MISS);
    write_text("go", "");
    cr_expect(!raw_expect(&stream, 10, 1, STATUS_OK)->answer->cached);
}

/* A client built against this version sends exactly these bytes. */
Test(protocol, a_recorded_request)
{
    static const char frame[] =
        "\x1c\0\0\0\x08\x01\x10\x07\x1a\x16\x0a\x12matmul m=8 n=8 k=1\x10\x01";

    cr_assert_eq(write(stream.fd, frame, sizeof frame - 1), (ssize_t)sizeof frame - 1);
    raw_expect(&stream, 7, 1, STATUS_MISS);
}

Test(protocol, unknown_versions_and_kinds_are_refused_and_the_connection_lives)
{
    Pretune__Request request = PRETUNE__REQUEST__INIT;

    request.id = 1;
    request.version = 2;
    raw_send(&stream, &request);
    assert_contains(raw_expect(&stream, 1, 0, STATUS_BAD_VERSION)->message,
                    "version 2, and this daemon speaks 1");
    request.version = 1;
    raw_send(&stream, &request);
    assert_contains(raw_expect(&stream, 1, 0, STATUS_BAD_VERSION)->message, "kind of request");
    raw_ask(&stream, 2, (Pretune__Mode)9, 1, ARGUMENTS(CUED(CUE_PLAIN)));
    raw_expect(&stream, 2, 0, STATUS_INVALID);
    raw_ask(&stream, 3, PRETUNE__MODE__BACKGROUND, 1, ARGUMENTS(CUED(CUE_PLAIN)));
    raw_expect(&stream, 3, 1, STATUS_PENDING);
}

Test(protocol, a_batch_over_the_limit_is_refused)
{
    const char *problems[MAX_BATCH + 1];

    for (size_t i = 0; i < COUNT_OF(problems); i++)
        problems[i] = "matmul m=1 n=1 k=1";
    raw_ask(&stream, 1, PRETUNE__MODE__WAIT, COUNT_OF(problems), problems);
    assert_contains(raw_expect(&stream, 1, 0, STATUS_INVALID)->message, "1 to 1024 problems");
    raw_ask(&stream, 2, PRETUNE__MODE__WAIT, 0, problems);
    raw_expect(&stream, 2, 0, STATUS_INVALID);
}

Test(protocol, a_frame_over_the_limit_ends_the_connection)
{
    cr_assert_eq(write(stream.fd, "GET / HTTP/1.1\r\n", 16), 16);
    assert_contains(raw_expect(&stream, 0, 0, STATUS_INVALID)->message,
                    "over the limit of 8.0 MiB");
    raw_expect_closed(&stream);
}

Test(protocol, a_malformed_frame_ends_the_connection)
{
    cr_assert_eq(write(stream.fd, "\x02\0\0\0\xff\xff", 6), 6);
    raw_expect(&stream, 0, 0, STATUS_INVALID);
    raw_expect_closed(&stream);
}

Test(protocol, a_slow_reader_loses_nothing_and_holds_up_nobody)
{
    enum {
        QUERIES = 60
    };
    const char *problems[MAX_BATCH];

    assert_exit(CLI("tune", CUED(CUE_PLAIN)), 0);
    for (size_t i = 0; i < MAX_BATCH; i++)
        problems[i] = "matmul m=8 n=8 k=1";
    Pretune__Query query = raw_query(PRETUNE__MODE__LOOKUP, MAX_BATCH, problems);
    pid_t writer = fork();
    for (uint64_t id = 1; writer == 0 && id <= QUERIES; id++) {
        Pretune__Request request = raw_request(id, &query);
        stream_send(&stream, &request.base, NO_DEADLINE, &(struct error){0});
    }
    if (writer == 0)
        _exit(0);

    while (stat_of("hits") < 10 * (int64_t)MAX_BATCH)
        continue;
    usleep(200000);
    cr_expect_lt(stat_of("hits"), QUERIES * (int64_t)MAX_BATCH, "the daemon buffers without bound");
    for (uint64_t id = 1; id <= QUERIES; id++)
        for (uint32_t position = 1; position <= MAX_BATCH; position++)
            raw_expect(&stream, id, position, STATUS_OK);
}
