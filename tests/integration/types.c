/* The fused types and dynamic shapes, with the real cuDNN and a device profile. */
#include <signal.h>
#include <stdlib.h>

#include "proto/problem/problem.h"
#include "tests/support/graphs.h"
#include "tests/support/preloading.h"

PRELOAD_SUITE(types, 120);

#define CONV "x=8x64x14x14 k=64 filter=3x3 pad=1"
#define DYNAMIC(size) \
    format("conv_forward x=%s k=64 filter=3x3 pad=1 dtype=f16 layout=nhwc dynamic=yes", size)

/* These engines take nothing but the patterns that NVIDIA documents. */
static const char *const patterns[] = {
    "scale_bias_relu_conv_bnstats " CONV,
    "scale_bias_relu_conv_bnstats " CONV " prologue=no",
    "bn_finalize c=64",
    "dgrad_drelu_bn_bwd_weight " CONV,
    "dgrad_drelu_bn_bwd_weight " CONV " add=yes residual=yes",
    "dgrad_drelu_bn_bwd_weight " CONV " add=yes dual=yes",
    "bn_act_wgrad " CONV,
    "pooling_forward x=8x64x14x14 window=2 index=no layout=nchw",
    "conv_bias_activation " CONV " dtype=f16 layout=nhwc residual_scale=0",
};

static const char *captured(const char *line)
{
    struct problem problem;
    struct error error;

    cr_assert(problem_parse(line, &problem, &error), "%s", error.message);
    for (int i = 0; i < problem.graph.tensor_count; i++)
        problem.graph.tensors[i].uid = 100 + i;
    char *json = graphs_capture(&problem.graph);
    const char *kept = format("%s", json);
    free(json);
    return kept;
}

Test(types, cudnn_s_own_fusions_take_the_graphs_and_programs_hit_them)
{
    daemon_start(ARGUMENTS(PROFILE_ARGUMENTS));
    for (size_t i = 0; i < COUNT_OF(patterns); i++) {
        json_t *answer = CLI_JSON("tune", patterns[i]);
        json_t *summary = summary_of(WAITING(FRAMEWORK, captured(patterns[i])));
        assert_contains(text_at(answer, "algo"), "cudnn_engine_");
        cr_expect(int_at(summary, "hits") == 1 && int_at(summary, "plans_loaded") == 1, "%s",
                  patterns[i]);
        cr_expect_str_eq(text_at(CLI_JSON("get", captured(patterns[i])), "problem"),
                         text_at(answer, "problem"));
    }
    cr_expect_eq(stat_of("types.graph.entries"), 0);
    cr_expect_eq(stat_of("types.dgrad_drelu_bn_bwd_weight.entries"), 3);
    cr_expect_eq(stat_of("types.bn_finalize.hits"), 2);
}

Test(types, the_shipped_list_has_one_problem_of_every_type)
{
    const char *lines =
        format("\n%s", CLI("problems", in_build("share/pretune/problems/types.txt")).out);

    for (int i = 0; i < TYPE_COUNT; i++)
        assert_contains(lines, format("\n%s ", problem_types[i].name));
}

Test(types, a_refusal_gives_cudnn_s_reason_and_is_cached)
{
    const char *problem = "pooling_backward x=8x16x20x20 window=2x2 layout=nchw";

    daemon_start(ARGUMENTS(PROFILE_ARGUMENTS));
    assert_refused(CLI("tune", problem), 1, "no engine supports this graph (engine 2: !dyDesc");
    daemon_stop(SIGKILL);
    daemon_start(ARGUMENTS(PROFILE_ARGUMENTS));
    assert_refused(CLI("tune", problem), 1, "no engine supports this graph (engine 2: !dyDesc");
    cr_expect_eq(stat_of("workers_started"), 0);
}

Test(types, channels_first_batch_norm_gets_our_kernel_and_sparse_needs_a_gpu)
{
    daemon_start(ARGUMENTS(PROFILE_ARGUMENTS));
    json_t *ranking = json_at(
        CLI_JSON("tune", "batchnorm_inference x=16x16x16x16", "--candidates=99"), "candidates");
    /* cuDNN 9.19 has no engine for it, and 9.29 one that compiles. */
    cr_expect_str_eq(text_at(ranking, format("%zu.algo", json_array_size(ranking) - 1)),
                     "pretune_normalize");
    assert_refused(CLI("tune", "gather_gemm_scatter_f16_nn rows=9 k=8 n=8"), 1, "it needs a GPU");
}

Test(types, another_size_is_answered_from_the_topology_only_on_request)
{
    daemon_start(ARGUMENTS(PROFILE_ARGUMENTS));
    assert_exit(CLI("get", "--any-size", DYNAMIC("8x64x20x20")), 3);
    json_t *first = CLI_JSON("tune", DYNAMIC("8x64x14x14"));
    daemon_stop(SIGKILL);

    daemon_start(ARGUMENTS(PROFILE_ARGUMENTS));
    assert_exit(CLI("get", DYNAMIC("8x64x20x20")), 3);
    assert_exit(CLI("get", "--any-size", DYNAMIC("8x64x20x20"), "stride=2"), 3);
    json_t *other = CLI_JSON("get", "--any-size", DYNAMIC("3x32x20x20"));
    cr_expect_str_eq(text_at(other, "algo"), text_at(first, "algo"));
    assert_contains(text_at(other, "problem"), "x=3x32x20x20");
    cr_expect(!true_at(other, "cached") && !true_at(other, "verified") &&
              !true_at(other, "measured"));
    cr_expect(true_at(CLI_JSON("get", "--any-size", DYNAMIC("8x64x14x14")), "cached"));
    cr_expect(stat_of("workers_started") == 0 && stat_of("entries") == 1);

    cr_expect(
        !true_at(CLI_JSON("tune", "--any-size", "--background", DYNAMIC("8x64x20x20")), "cached"));
    await_stat("entries", 2);
    cr_expect_str_eq(sql("SELECT count(*) FROM kernel_caches"), "1");
    assert_exit(CLI("clear"), 0);
    assert_exit(CLI("get", "--any-size", DYNAMIC("8x64x20x20")), 3);
}

Test(types, a_topology_s_answer_honours_the_problem_s_bans)
{
    daemon_start(ARGUMENTS(PROFILE_ARGUMENTS));
    const char *winner = text_at(CLI_JSON("tune", DYNAMIC("8x64x14x14")), "algo");
    assert_exit(CLI("ban", DYNAMIC("8x64x20x20"), "--engine", winner), 0);
    assert_exit(CLI("clear"), 0);
    assert_exit(CLI("tune", DYNAMIC("8x64x14x14")), 0);

    struct run run = CLI("--json", "tune", "--any-size", DYNAMIC("8x64x20x20"));
    cr_expect_str_neq(text_at(json_of(run, 0), "algo"), winner);
}

Test(types, a_damaged_kernel_cache_is_a_miss_and_is_replaced)
{
    daemon_start(ARGUMENTS(PROFILE_ARGUMENTS));
    assert_exit(CLI("tune", DYNAMIC("8x64x14x14")), 0);
    sql("UPDATE kernel_caches SET candidates = substr(candidates, 1, length(candidates) - 1)");
    assert_exit(CLI("get", "--any-size", DYNAMIC("8x64x20x20")), 3);
    assert_exit(CLI("tune", DYNAMIC("8x64x16x16")), 0);
    assert_exit(CLI("get", "--any-size", DYNAMIC("8x64x20x20")), 0);
}

Test(types, warming_rebuilds_the_compiled_plans_that_an_entry_came_without)
{
    const char *compiled = "conv_bias_activation x=8x64x14x14 k=64 filter=3x3 pad=1 dtype=f16 "
                           "layout=nhwc activation=swish";
    const char *count_plans = "SELECT count(*) FROM plans WHERE length(data) > 0";

    setenv("LD_LIBRARY_PATH", in_build("tests/pretend"), 1);
    daemon_start(ARGUMENTS(PROFILE_ARGUMENTS));
    assert_contains(CLI("tune", compiled).out, "runtime_compiled");
    const char *plans = sql(count_plans);
    assert_exit(CLI("export", "--no-plans", in_folder("bundle")), 0);

    ON("other", daemon_start(ARGUMENTS(PROFILE_ARGUMENTS, "--bundle", in_folder("bundle"))));
    assert_exit(CLI("get", compiled), 0);
    cr_expect_str_eq(sql(count_plans), "0");
    for (int i = 0; i < 2; i++)
        cr_expect(true_at(CLI_JSON("tune", compiled), "cached"));
    cr_expect_str_eq(sql(count_plans), plans);
    cr_expect_eq(stat_of("jobs_started"), 1);
}
