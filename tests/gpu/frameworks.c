/* Programs under `pretune run` on a real GPU: a C one, PyTorch and JAX. */
#include <unistd.h>

#include "tests/gpu/fixture.h"
#include "tests/support/preloading.h"

PRELOAD_SUITE(frameworks, 400);

/* Nothing was let through but cuBLASLt's misses, and the program compiled nothing. */
static json_t *expect_served(struct run run, int problems)
{
    json_t *summary = summary_of(run);
    json_t *reasons = json_at(summary, "stepped_aside");

    cr_expect_geq(int_at(summary, "hits") + int_at(summary, "tuned"), problems, "%s", run.err);
    cr_expect_eq(json_object_size(reasons), json_object_get(reasons, "not_cached") != NULL, "%s",
                 run.err);
    cr_expect_eq(int_at(summary, "plans_compiled"), 0, "%s", run.err);
    return summary;
}

Test(frameworks, a_compiled_plan_is_loaded_for_the_exact_graph)
{
    const char *conv =
        "conv_forward x=8x96x28x28 k=96 filter=7 pad=3 groups=96 dtype=bf16 layout=nhwc";

    require_gpu(NULL);
    expect_served(WAITING(ON_GPU, conv), 1);
    struct run run = WAITING(ON_GPU, format("%s uids=1,2,3", conv));
    cr_expect_eq(int_at(expect_served(run, 1), "plans_loaded"), 1);
    cr_expect_str_eq(format("%d", (int)int_at(results_of(run), "0.plan.engine.engineId")),
                     sql("SELECT algo_id FROM candidates WHERE family = 'cudnn' ORDER BY place"));
    cr_expect_eq(stat_of("entries"), 1);
}

Test(frameworks, the_legacy_api_gets_the_stored_ranking)
{
    const char *conv = "legacy_conv_forward x=32x32x16x16 k=64 filter=3x3 pad=1 dtype=f16";

    require_gpu(NULL);
    struct run run = WAITING("--trace", in_folder("trace"), ON_GPU, conv);
    json_t *choices = json_at(json_lines(read_text(in_folder("trace"))), "0.choices");
    size_t first = 0;

    expect_served(run, 1);
    /* The program asks with tensor-op math, which the FMA candidates are not for. */
    while (int_at(json_array_get(choices, first), "knobs.math_type") > 1)
        first++;
    cr_expect_eq(int_at(results_of(run), "0.algos.0"),
                 int_at(json_array_get(choices, first), "algo_id"));
    cr_expect_eq(int_at(results_of(run), "0.unfilled"), 0, "Paddle would read those as algo 0");
}

Test(frameworks, a_banned_legacy_algo_is_not_listed_on_a_miss)
{
    const char *conv = "legacy_conv_forward x=32x32x16x16 k=64 filter=3x3 pad=1 dtype=f16";

    require_gpu(NULL);
    int64_t banned = int_at(results_of(RUN(ON_GPU, conv)), "0.algos.0");
    assert_exit(GPU_CLI("ban", conv, format("--engine=%d", (int)banned)), 0);
    assert_exit(CLI("clear"), 0);
    json_t *served = results_of(PRELOADED("--frozen", ON_GPU, conv, "one", conv));
    for (size_t i = 0; i < json_array_size(json_at(served, "0.algos")); i++)
        cr_expect_neq(int_at(served, format("0.algos.%zu", i)), banned);
    cr_expect_neq(int_at(served, "1.algos.0"), banned);
    cr_expect_eq(int_at(served, "0.unfilled"), 0);
}

Test(frameworks, cublaslt_never_lists_fewer_and_keeps_its_positions_for_an_autotuner)
{
    const char *product = "matmul m=4096 n=16 k=14336 trans=tn dtype=bf16";

    require_gpu(NULL);
    json_t *stock = results_of(RUN(ON_GPU, "results=8", product, "results=128", product));
    summary_of(PRELOADED("--wait-matmul", ON_GPU, product));
    struct run run = PRELOADED("--strict", ON_GPU, "results=8", product, "results=128", product);
    cr_expect_geq(json_array_size(json_at(results_of(run), "0.algos")),
                  json_array_size(json_at(stock, "0.algos")));
    cr_expect(json_equal(json_at(results_of(run), "1"), json_at(stock, "1")));
    cr_expect_eq(int_at(summary_of(run), "stepped_aside.positions"), 1);
}

Test(frameworks, a_banned_cublaslt_algo_is_replaced_on_a_miss)
{
    const char *product = "matmul m=4096 n=16 k=14336 trans=tn dtype=bf16";

    require_gpu(NULL);
    json_t *stock = results_of(RUN(ON_GPU, "results=128", product));
    int64_t tile = int_at(stock, "0.tile");
    assert_exit(GPU_CLI("ban", product,
                        format("--engine=cublaslt_algo_%d", (int)int_at(stock, "0.algos.0")),
                        format("--knob=tile=%d", (int)tile)),
                0);
    assert_exit(CLI("clear"), 0);
    json_t *served = results_of(PRELOADED("--frozen", ON_GPU, product, "results=128", product));
    cr_expect_neq(int_at(served, "0.tile"), tile);
    cr_assert_eq(json_array_size(json_at(served, "1.tiles")),
                 json_array_size(json_at(stock, "0.tiles")));
    for (size_t i = 0; i < json_array_size(json_at(stock, "0.tiles")); i++) {
        bool is_banned = int_at(stock, format("0.tiles.%zu", i)) == tile &&
                         int_at(stock, format("0.algos.%zu", i)) == int_at(stock, "0.algos.0");
        cr_expect_eq(int_at(served, format("1.tiles.%zu", i)),
                     is_banned ? int_at(served, "0.tile")
                               : int_at(stock, format("0.tiles.%zu", i)));
    }
}

Test(frameworks, a_cublaslt_miss_does_not_wait_and_is_asked_about_once)
{
    const char *product = "matmul m=4096 n=16 k=14336 trans=tn dtype=bf16 epilogue=bias";

    require_gpu(NULL);
    struct run miss = PRELOADED("--frozen", ON_GPU, product, product);
    cr_expect_eq(int_at(summary_of(miss), "misses"), 1);
    cr_expect(json_equal(results_of(miss), results_of(RUN(ON_GPU, product, product))));
    cr_expect_eq(int_at(CLI_JSON("warm", "--missed"), "tuned"), 1);

    struct run hit = PRELOADED("--strict", "--trace", in_folder("trace"), ON_GPU, product, product);
    json_t *winner = json_at(json_lines(read_text(in_folder("trace"))), "0.choices.0");
    cr_expect_eq(int_at(expect_served(hit, 1), "hits"), 1);
    cr_expect_eq(int_at(results_of(hit), "1.tile"), int_at(winner, "knobs.tile"));
    cr_expect_leq(int_at(results_of(hit), "1.workspace_bytes"), 1 << 20);
}

Test(frameworks, torch_is_right_and_repeats_bit_for_bit_under_a_lock)
{
    require_python("torch");
    struct run cold = PRELOADED("--wait-matmul", "--lock", in_folder("lock"), TORCH_CASE("layers"));
    expect_served(cold, 16);
    struct run warm = PRELOADED("--strict", "--lock", in_folder("lock"), TORCH_CASE("layers"));
    cr_expect_geq(int_at(expect_served(warm, 16), "plans_loaded"), 12);
    cr_expect_str_eq(cold.out, warm.out);
    cr_expect_gt(stat_of("types.matmul.hits"), 0);
}

Test(frameworks, torch_with_the_legacy_api)
{
    require_python("torch");
    setenv("TORCH_CUDNN_V8_API_DISABLED", "1", 1);
    expect_served(WAITING(TORCH_CASE("legacy")), 6);
    cr_expect_eq(stat_of("types.legacy_conv_backward_filter.entries"), 2);
}

Test(frameworks, torch_with_benchmark_on_and_tf32_off)
{
    require_python("torch");
    expect_served(WAITING(TORCH_CASE("benchmark")), 12);
}

Test(frameworks, torch_attention_and_fused_graphs)
{
    require_python("torch");
    assert_exit(GPU_CLI("tune", "conv_bias_activation x=8x64x28x28 k=64 filter=3 pad=1 dtype=f16",
                        "layout=nhwc residual_scale=0"),
                0);
    cr_expect_eq(int_at(expect_served(WAITING(TORCH_CASE("graphs")), 4), "hits"), 1);
    cr_expect_geq(
        int_at(expect_served(PRELOADED("--strict", TORCH_CASE("graphs")), 4), "plans_loaded"), 4);
    cr_expect_eq(stat_of("types.attention_forward.entries"), 1);
    cr_expect_eq(stat_of("types.attention_backward.entries"), 1);
    cr_expect_eq(stat_of("types.conv_bias_activation.entries"), 2);
}

Test(frameworks, torch_threads_and_loader_workers)
{
    require_python("torch");
    expect_served(WAITING(TORCH_CASE("concurrency")), 6);
}

Test(frameworks, torch_graph_capture)
{
    require_python("torch");
    expect_served(WAITING(TORCH_CASE("capture")), 6);
}

Test(frameworks, torch_runs_plans_that_were_loaded_ahead)
{
    require_python("torch");
    turn_off_replacements();
    expect_served(WAITING(TORCH_CASE("ahead")), 6);
    expect_served(PRELOADED("--strict", "--trace", in_folder("trace"), TORCH_CASE("ahead")), 6);
    assert_contains(read_text(in_folder("trace")), "\"ahead\": true");
}

Test(frameworks, a_program_may_end_while_plans_are_loaded_ahead)
{
    const char *words = "x=8x96x28x28 k=96 filter=7 pad=3 groups=96 dtype=bf16 layout=nhwc";
    const char *forward = format("conv_forward %s", words);

    require_gpu(NULL);
    expect_served(WAITING(ON_GPU, forward, format("conv_backward_data %s", words),
                          format("conv_backward_filter %s", words)),
                  3);
    for (int i = 0; i < 5; i++)
        expect_served(PRELOADED("--strict", ON_GPU, forward), 1);
}

Test(frameworks, torch_compile)
{
    require_python("torch");
    expect_served(WAITING(TORCH_CASE("compiled")), 3);
}

Test(frameworks, torchrun_starts_two_ranks_cold_on_one_gpu)
{
    require_python("torch");
    expect_served(WAITING("--lock", in_folder("lock"), "python3", "-m", "torch.distributed.run",
                          "--nproc-per-node=2", "--master-addr=127.0.0.1",
                          format("--master-port=%d", 20000 + getpid() % 10000),
                          in_build("tests/torch_cases.py"), "ranks"),
                  6);
    cr_expect_eq(stat_of("jobs_started"), 3);
}

Test(frameworks, torch_moves_down_the_list_when_a_workspace_cannot_be_had)
{
    require_python("torch");
    expect_served(WAITING(TORCH_CASE("no_room_for_workspace")), 2);
}

/* It takes the whole GPU. */
Test(frameworks, torch_at_95_percent_of_the_memory)
{
    const char *jobs = getenv("PRETUNE_TEST_JOBS");

    require_python("torch");
    if (!jobs || strcmp(jobs, "1") != 0)
        SKIP("needs PRETUNE_TEST_JOBS=1");
    expect_served(WAITING(TORCH_CASE("full_memory")), 3);
}

Test(frameworks, jax_has_its_convolution_tuned_and_then_served)
{
    require_python("jax");
    setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false", 1);
    struct run cold = WAITING(TORCH_CASE("jax"));
    cr_expect_geq(int_at(summary_of(cold), "tuned"), 1, "%s", cold.err);
    assert_contains(CLI("list").out, "x=4x16x20x20 k=32 filter=3x3");
    struct run warm = PRELOADED("--frozen", "--strict", TORCH_CASE("jax"));
    cr_expect_geq(int_at(summary_of(warm), "hits"), 1, "%s", warm.err);
}

/* The benchmark checks each run's values, and that the warm one is served. */
#define EXPECT_STARTS(module, row) \
    require_python(module);        \
    assert_exit(RUN("python3", in_build("tests/other_starts.py"), "--no-stock", row), 0)

Test(frameworks, a_flax_cnn_is_right_cold_warm_and_from_jaxs_own_cache)
{
    EXPECT_STARTS("flax", "cnn");
}

Test(frameworks, and_so_is_a_flax_transformer)
{
    EXPECT_STARTS("flax", "transformer");
}

Test(frameworks, a_cupy_product_is_right_cold_and_warm)
{
    EXPECT_STARTS("cupy", "cupy");
}
