/* A repeated request is answered from the bytes of its last answer. It must never show. */
#include "proto/base/memory.h"
#include "tests/support/fleet.h"
#include "tests/support/raw.h"

SUITE(hits, 60);

#define PLAIN "matmul m=8 n=8 k=1"
#define MANNERS 12

static Pretune__Query in_manner(int manner, const char *const *problem, Pretune__Constraints *c)
{
    Pretune__Query query = raw_query(PRETUNE__MODE__LOOKUP, 1, problem);

    pretune__constraints__init(query.constraints = c);
    c->excluded_notes = manner % 3 ? (uint32_t)manner % 3 * 2 - 1 : 0;
    query.want_plan = manner / 3 % 2;
    query.max_candidates = manner / 6 ? 9 : 0;
    return query;
}

static ProtobufCBinaryData answer_to(struct stream *stream, int manner, const char *problem)
{
    Pretune__Constraints constraints;
    Pretune__Query query = in_manner(manner, &problem, &constraints);
    Pretune__Request request = raw_request(300, &query);

    raw_send(stream, &request);
    return message_pack(&raw_receive(stream)->base);
}

/* A spelling that the daemon has never seen has to go the long way. */
static void expect_as_if_new(struct stream *stream, int first, int last, const char *after)
{
    static int spellings;

    for (int manner = first; manner <= last; manner++) {
        ProtobufCBinaryData got[] = {answer_to(stream, manner, PLAIN),
                                     answer_to(stream, manner, PLAIN),
                                     answer_to(stream, manner, format(PLAIN " #%d", spellings++))};
        for (int i = 0; i < 2; i++)
            cr_expect(got[i].len == got[2].len && memcmp(got[i].data, got[2].data, got[i].len) == 0,
                      "manner %d after %s", manner, after);
        for (size_t i = 0; i < COUNT_OF(got); i++)
            free(got[i].data);
    }
}

Test(hits, each_manner_of_asking_gets_its_own_answer_and_every_hit_counts)
{
    daemon_start(ARGUMENTS(SCRIPTED_ARGUMENTS));
    struct stream stream = raw_connect();
    assert_exit(CLI("tune", PLAIN), 0);
    for (int round = 0; round < 2; round++)
        expect_as_if_new(&stream, 0, MANNERS - 1, "tuning");
    cr_expect_eq(stat_of("hits"), 2LL * 3 * MANNERS);
    cr_expect_eq(int_at(CLI_JSON("list"), "0.hits"), 2LL * 3 * MANNERS);
    cr_expect_eq(stat_of("plan_hits"), 2LL * 3 * 2);
    stream_close(&stream);
}

Test(hits, the_next_one_sees_every_change)
{
    fussy_node_start("other", NULL);
    assert_exit(CLI("tune", PLAIN, "--effort=exhaustive"), 0);
    const char *const *changes[] = {
        ARGUMENTS("tune", PLAIN),
        ARGUMENTS("tune", PLAIN, "--workspace-limit=64GiB"),
        ARGUMENTS("pin", PLAIN, "--no-tf32", "--deterministic"),
        ARGUMENTS("unpin", PLAIN),
        ARGUMENTS("import", export_as("better.bundle")),
        ARGUMENTS("retune"),
        ARGUMENTS("clear"),
    };
    node_start("own", NULL);
    struct stream stream = raw_connect();
    for (size_t i = 0; i < COUNT_OF(changes); i++) {
        const char *command[8] = {in_build("bin/pretune")};
        for (size_t word = 0; changes[i][word]; word++)
            command[1 + word] = changes[i][word];
        assert_exit(run_wait(run_start(command, NULL)), 0);
        expect_as_if_new(&stream, MANNERS - 3, MANNERS - 2, command[1]);
    }
    stream_close(&stream);
}

Test(hits, a_batch_with_one_miss_is_answered_and_counted_once)
{
    daemon_start(ARGUMENTS(SCRIPTED_ARGUMENTS));
    struct stream stream = raw_connect();
    assert_exit(CLI("tune", PLAIN), 0);
    for (uint64_t id = 1; id <= 3; id++) {
        raw_ask(&stream, id, PRETUNE__MODE__LOOKUP, 2, ARGUMENTS(PLAIN, "matmul m=1 n=1 k=1"));
        raw_expect(&stream, id, 1, STATUS_OK);
        raw_expect(&stream, id, 2, STATUS_MISS);
    }
    cr_expect(stat_of("hits") == 3 && stat_of("misses") == 4);
    stream_close(&stream);
}

Test(hits, a_ban_is_seen_by_the_next_one)
{
    const char *conv = "conv_forward x=32x64x28x28 k=64 filter=3x3 pad=1 dtype=f16 layout=nhwc";

    daemon_start(ARGUMENTS(PROFILE_ARGUMENTS));
    const char *first = text_at(CLI_JSON("tune", conv), "algo");
    for (int i = 0; i < 2; i++)
        cr_expect_str_eq(winner_of(conv), first);
    assert_exit(CLI("ban", conv, "--engine", first), 0);
    for (int i = 0; i < 2; i++)
        cr_expect_str_neq(winner_of(conv), first);
}
