/* Hits are counted, and see every change that came before them. */
#include "proto/base/memory.h"
#include "tests/support/fleet.h"
#include "tests/support/raw.h"

SUITE(hits, 60);

#define PLAIN "matmul m=8 n=8 k=1"

Test(hits, each_is_counted_and_so_is_its_plan)
{
    const char *problem = PLAIN;
    Pretune__Query query = raw_query(PRETUNE__MODE__LOOKUP, 1, &problem);

    daemon_start(ARGUMENTS(SCRIPTED_ARGUMENTS));
    struct stream stream = raw_connect();
    assert_exit(CLI("tune", PLAIN), 0);
    for (uint64_t id = 1; id <= 5; id++) {
        query.want_plan = id > 3;
        Pretune__Request request = raw_request(id, &query);
        raw_send(&stream, &request);
        raw_expect(&stream, id, 1, STATUS_OK);
    }
    cr_expect_eq(stat_of("hits"), 5);
    cr_expect_eq(int_at(CLI_JSON("list"), "0.hits"), 5);
    cr_expect_eq(stat_of("plan_hits"), 2);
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
