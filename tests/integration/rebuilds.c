/* A program that builds the same graphs again and again, as ONNX Runtime does. The stand-in driver
 * lets cuDNN compile with no GPU. */
#include "tests/support/preloading.h"

static void set_up(void)
{
    preloading_set_up(240);
    setenv("LD_LIBRARY_PATH", in_build("tests/pretend"), 1);
    daemon_start(ARGUMENTS(PROFILE_ARGUMENTS));
    occupy_gpus();
}

TestSuite(rebuilds, .init = set_up, .fini = preloading_tear_down);

#define SHORT "conv_forward x=1x64x1x300 k=64 filter=1x7 pad=0x3 dtype=f16 layout=nhwc"
#define LONG "conv_forward x=1x64x1x340 k=64 filter=1x7 pad=0x3 dtype=f16 layout=nhwc"
#define DEPTHWISE "conv_forward x=8x96x28x28 k=96 filter=7 pad=3 groups=96 dtype=bf16 layout=nhwc"
#define FOUR_TIMES(...) __VA_ARGS__, __VA_ARGS__, __VA_ARGS__, __VA_ARGS__

static int64_t lookups_of(struct run run)
{
    return int_at(summary_of(run), "hits") + int_at(summary_of(run), "misses");
}

/* Runs the steps with and without the preload, and returns the number of lookups. */
#define AS_IN_STOCK(...) as_in_stock(PRELOADED("--frozen", __VA_ARGS__), RUN(__VA_ARGS__))

static int64_t as_in_stock(struct run preloaded, struct run stock)
{
    cr_expect(json_equal(results_of(preloaded), results_of(stock)));
    return lookups_of(preloaded);
}

Test(rebuilds, a_graph_is_looked_up_twice_and_always_gets_the_same_list_and_plan)
{
    cr_expect_eq(AS_IN_STOCK(FRAMEWORK, FOUR_TIMES(SHORT, LONG)), 4);
    cr_expect_eq(AS_IN_STOCK(FRAMEWORK, FOUR_TIMES(SHORT, SHORT " uids=1,2,3")), 4);
}

Test(rebuilds, a_later_build_may_want_more_of_the_list_or_another_plan)
{
    cr_expect_eq(AS_IN_STOCK(FRAMEWORK, FOUR_TIMES(SHORT), "position=7", SHORT, "position=3", SHORT,
                             "position=7", SHORT, "one", "position=0", SHORT),
                 2);
    cr_expect_eq(AS_IN_STOCK(FRAMEWORK, "fallback", FOUR_TIMES(SHORT)), 2);
}

Test(rebuilds, a_compiled_plan_is_not_built_again)
{
    json_t *summary = summary_of(PRELOADED("--frozen", FRAMEWORK, FOUR_TIMES(DEPTHWISE, SHORT)));

    cr_expect_eq(int_at(summary, "plans_compiled"), 2);
}

Test(rebuilds, tuned_candidates_stay_in_front)
{
    assert_exit(CLI("tune", SHORT), 0);
    struct run run = PRELOADED(FRAMEWORK, "position=5", FOUR_TIMES(SHORT));

    cr_expect_eq(int_at(summary_of(run), "hits"), 2);
    cr_expect(json_equal(json_at(results_of(run), "0"), json_at(results_of(run), "3")));
}

Test(rebuilds, one_more_plan_in_each_build_is_no_search)
{
    assert_exit(CLI("tune", SHORT), 0);
    json_t *results =
        results_of(PRELOADED(FRAMEWORK, "position=9", FOUR_TIMES(SHORT), "position=10", SHORT,
                             "position=11", SHORT, "position=12", SHORT));

    cr_expect_eq(json_array_size(json_at(results, "6.built")), 2);
}

Test(rebuilds, threads_build_one_graph_side_by_side)
{
    AS_IN_STOCK(FRAMEWORK, "threads", FOUR_TIMES(SHORT), FOUR_TIMES(SHORT));
}

Test(rebuilds, a_new_ban_holds_after_30_seconds)
{
    int64_t first = int_at(results_of(RUN(FRAMEWORK, SHORT)), "0.algos.0");
    const char *ban = format("!%s ban '" SHORT "' --engine=%d >/dev/null && sleep 30",
                             in_build("bin/pretune"), (int)first);
    json_t *results = results_of(PRELOADED("--frozen", FRAMEWORK, FOUR_TIMES(SHORT), ban, SHORT));

    cr_expect_eq(int_at(results, "3.algos.0"), first);
    cr_expect_neq(int_at(results, "4.algos.0"), first);
}

Test(rebuilds, the_oldest_of_many_graphs_are_dropped)
{
    const char *pattern = "conv_forward x=%dx64x9x9 k=64 filter=3 dtype=f16 layout=nhwc";
    struct run few = PRELOADED("--frozen", FRAMEWORK, "shapes=50", FOUR_TIMES(pattern));
    struct run many = PRELOADED("--frozen", FRAMEWORK, "shapes=500", pattern, pattern, pattern);

    cr_expect_eq(lookups_of(few), 100);
    cr_expect_gt(lookups_of(many), 1200);
}

Test(rebuilds, pytorch_and_disabled_types_are_left_alone)
{
    cr_expect_eq(lookups_of(PRELOADED("--frozen", FRAMEWORK, "torch=", FOUR_TIMES(SHORT))), 4);
    setenv("PRETUNE_DISABLE", "conv_forward", 1);
    json_t *summary = summary_of(PRELOADED(FRAMEWORK, FOUR_TIMES(SHORT)));
    cr_expect_eq(int_at(summary, "stepped_aside.disabled"), 4);
}
