/* What a program gets for a miss by default, and what the next run finds. The stand-in driver lets
 * cuDNN compile with no GPU. */
#include <sys/stat.h>
#include <unistd.h>

#include "proto/base/error.h"
#include "tests/support/preloading.h"

static void set_up(void)
{
    preloading_set_up(240);
    setenv("LD_LIBRARY_PATH", in_build("tests/pretend"), 1);
    daemon_start(ARGUMENTS(PROFILE_ARGUMENTS));
    occupy_gpus();
}

TestSuite(first_runs, .init = set_up, .fini = preloading_tear_down);

#define CONV "conv_forward x=128x64x56x56 k=64 filter=3x3 pad=1 dtype=f16 layout=nhwc"
#define OTHER "conv_backward_data x=32x32x16x16 k=64 filter=3x3 pad=1"
/* cuDNN 9.29 has precompiled engines for filters of 3x3 and 5x5. */
#define DEPTHWISE_OF(type) \
    format("%s x=8x96x28x28 k=96 filter=7 pad=3 groups=96 dtype=bf16 layout=nhwc", type)
#define DEPTHWISE DEPTHWISE_OF("conv_forward")
#define TORCH FRAMEWORK, "torch="

static double gain_of(json_t *summary)
{
    return json_number_value(json_at(summary, "estimated_gain_s"));
}

static bool same_at(json_t *a, json_t *b, const char *path)
{
    return json_equal(json_at(a, path), json_at(b, path));
}

Test(first_runs, a_miss_gets_the_librarys_answer_and_is_tuned_when_the_gpu_is_free)
{
    json_t *stock = results_of(RUN(FRAMEWORK, CONV, OTHER));
    struct run cold = PRELOADED(FRAMEWORK, CONV, OTHER);

    cr_expect(json_equal(results_of(cold), stock));
    cr_expect_eq(int_at(summary_of(cold), "stepped_aside.not_cached"), 2);
    cr_expect(stat_of("backlog.quick") == 2 && stat_of("jobs_started") == 0);

    vacate_gpus();
    await_stat("backlog.quick", 0);
    json_t *strict = summary_of(PRELOADED("--strict", FRAMEWORK, CONV, OTHER));
    cr_expect(int_at(strict, "hits") == 2 && int_at(strict, "provisional") == 0);
}

Test(first_runs, pytorch_gets_the_first_suggestion_alone_and_the_rest_if_that_will_not_do)
{
    json_t *stock = results_of(RUN(FRAMEWORK, "fallback", CONV, DEPTHWISE));
    json_t *served = results_of(
        PRELOADED("--frozen", FRAMEWORK, "torch=", CONV, DEPTHWISE, "last_resort", CONV));
    json_t *whole = json_copy(json_at(stock, "0.algos"));

    cr_expect_eq(json_array_size(json_at(served, "0.algos")), 1);
    cr_expect(same_at(served, results_of(RUN(FRAMEWORK, CONV)), "0.plan"));
    cr_expect(same_at(served, stock, "1.algos"), "a list that compiles stays whole");
    json_array_extend(whole, json_at(stock, "0.fallback"));
    cr_expect(json_equal(json_at(served, "2.algos"), whole));
    json_decref(whole);
}

Test(first_runs, another_library_in_pytorchs_process_gets_the_whole_list)
{
    cr_expect(
        json_equal(results_of(PRELOADED(FRAMEWORK, "torch=beside", CONV, "last_resort", CONV)),
                   results_of(RUN(TORCH, CONV, "last_resort", CONV))));
}

Test(first_runs, the_next_run_loads_what_the_first_compiled_and_the_entry_says_what_it_is)
{
    struct run cold = PRELOADED(TORCH, DEPTHWISE);
    struct run second = PRELOADED(TORCH, DEPTHWISE);
    json_t *summary = summary_of(second);

    cr_expect_eq(int_at(summary_of(cold), "plans_compiled"), 1);
    cr_expect(int_at(summary, "plans_loaded") == 1 && int_at(summary, "plans_compiled") == 0);
    cr_expect(int_at(summary, "hits") == 1 && int_at(summary, "provisional") == 1);
    cr_expect(same_at(results_of(cold), results_of(second), "0.built"));
    assert_contains(CLI("run", TORCH, DEPTHWISE).err, "1 hit (1 not tuned yet)");

    json_t *listed = json_at(CLI_JSON("list"), "0");
    cr_expect(!true_at(listed, "measured") && !true_at(listed, "verified"));
    assert_contains(CLI("get", DEPTHWISE).out, "unmeasured, unverified");
    cr_expect(stat_of("backlog.quick") == 1 && stat_of("jobs_started") == 0);
}

Test(first_runs, a_program_other_than_pytorch_keeps_the_whole_list_and_loads_its_plan)
{
    json_t *stock = results_of(RUN(FRAMEWORK, DEPTHWISE));

    summary_of(PRELOADED(FRAMEWORK, DEPTHWISE));
    struct run second = PRELOADED(FRAMEWORK, DEPTHWISE);
    cr_expect(same_at(results_of(second), stock, "0.algos"));
    cr_expect_eq(int_at(summary_of(second), "plans_loaded"), 1);
}

Test(first_runs, a_frozen_run_keeps_nothing_and_has_nothing_tuned)
{
    summary_of(PRELOADED("--frozen", TORCH, DEPTHWISE));
    json_t *stats = CLI_JSON("stats");

    cr_expect(int_at(stats, "entries") == 0 && int_at(stats, "backlog.quick") == 0);
    cr_expect_eq(int_at(stats, "backlog.set_aside"), 1);
}

Test(first_runs, a_search_is_waited_for_only_if_the_programs_own_would_compile)
{
    const char *precompiled = OTHER " dtype=f64";
    json_t *stock = results_of(RUN(FRAMEWORK, "torch=benchmark", precompiled));
    struct run run = PRELOADED(FRAMEWORK, "torch=benchmark", precompiled, DEPTHWISE);
    json_t *summary = summary_of(run);

    cr_expect(same_at(results_of(run), stock, "0.built"));
    cr_expect(int_at(summary, "misses") == 2 && int_at(summary, "tuned") == 1);
    cr_expect_eq(int_at(summary, "plans_compiled"), 0);
}

Test(first_runs, gradients_are_compiled_ahead_only_for_a_program_that_trains)
{
    const char *trace = in_folder("trace");

    require("needs two cores", ARGUMENTS("sh", "-c", "test $(nproc) -gt 1"));
    for (int trains = 0; trains < 2; trains++) {
        json_t *summary = summary_of(PRELOADED("--frozen", "--trace", trace, FRAMEWORK,
                                               trains ? "torch=training" : "torch=", DEPTHWISE,
                                               "alone", DEPTHWISE_OF("conv_backward_data"),
                                               DEPTHWISE_OF("conv_backward_filter")));
        cr_expect_eq(int_at(summary, "plans_compiled"), 3);
        cr_expect_str_eq(RUN("grep", "-c", "\"ahead\": true", trace).out, trains ? "2\n" : "0\n");
    }
}

Test(first_runs, a_deterministic_program_gets_the_librarys_choice_whatever_the_cache_holds)
{
    static const char *const settings[] = {"torch=deterministic", "torch=algorithms"};
    json_t *stock = results_of(RUN(TORCH, CONV));
    int other = 1;

    while (int_at(stock, format("0.algos.%d", other)) == int_at(stock, "0.algos.0"))
        other++;
    int64_t pinned = int_at(stock, format("0.algos.%d", other));
    cr_expect(same_at(results_of(PRELOADED(FRAMEWORK, settings[0], CONV)), stock, "0.plan"));
    assert_exit(CLI("pin", CONV, format("--engine=%d", (int)pinned)), 0);
    cr_expect_eq(int_at(results_of(PRELOADED(TORCH, CONV)), "0.built.0"), pinned);

    assert_exit(CLI("export", in_folder("bundle")), 0);
    ON("other", daemon_start(ARGUMENTS(PROFILE_ARGUMENTS)));
    assert_exit(CLI("import", in_folder("bundle")), 0);
    for (size_t i = 0; i < COUNT_OF(settings); i++) {
        struct run run = PRELOADED("--strict", FRAMEWORK, settings[i], CONV);
        cr_expect(same_at(results_of(run), stock, "0.plan"));
        cr_expect_eq(int_at(summary_of(run), "stepped_aside.deterministic"), 1);
    }
}

Test(first_runs, a_deterministic_search_has_one_choice_to_time_and_still_loads_its_plan)
{
    json_t *stock = results_of(RUN(TORCH, DEPTHWISE));

    for (int runs = 0; runs < 2; runs++) {
        struct run run = PRELOADED(FRAMEWORK, "torch=deterministic,benchmark", DEPTHWISE);
        for (int i = 0; i < 10; i++)
            cr_expect_eq(int_at(results_of(run), format("0.built.%d", i)),
                         int_at(stock, "0.built.0"));
        cr_expect_eq(int_at(summary_of(run), "plans_compiled"), 1 - runs);
    }
}

Test(first_runs, warming_stores_the_plan_that_a_deterministic_program_takes)
{
    const char *gradient = DEPTHWISE_OF("conv_backward_filter");

    assert_exit(CLI("tune", gradient), 0);
    json_t *summary = summary_of(PRELOADED("--strict", FRAMEWORK, "torch=deterministic", gradient));
    cr_expect(int_at(summary, "plans_loaded") == 1 && int_at(summary, "plans_compiled") == 0);
}

/* The plugin is known by its name, so any library can stand for it. */
Test(first_runs, jax_finds_a_stored_position_again_after_tuning)
{
    const char *fused =
        "conv_bias_activation x=8x64x14x14 k=64 filter=3 pad=1 dtype=f16 layout=nhwc";
    const char *plugin = in_folder("xla_cuda_plugin.so");
    json_t *stock = results_of(RUN(FRAMEWORK, fused, CONV));

    assert_exit(RUN("cp", in_build("tests/lustre.so"), plugin), 0);
    summary_of(WAITING(FRAMEWORK, fused, CONV));
    struct run run = PRELOADED(FRAMEWORK, format("load=%s", plugin), fused, CONV);
    json_t *served = results_of(run);

    cr_expect(same_at(served, stock, "0.algos") && !same_at(served, stock, "1.algos"));
    cr_expect_eq(int_at(summary_of(run), "stepped_aside.positions"), 1);
}

Test(first_runs, the_repeats_of_one_choice_may_be_compiled_on_several_threads)
{
    setenv("MALLOC_PERTURB_", "165", 1);
    setenv("CUDA_CACHE_DISABLE", "1", 1);
    struct run run = PRELOADED(FRAMEWORK, "torch=deterministic,benchmark", "parallel", DEPTHWISE);

    cr_expect_geq(json_array_size(json_at(results_of(run), "0.built")), 10);
    cr_expect_leq(int_at(summary_of(run), "plans_compiled"), 4);
    cr_expect_eq(int_at(summary_of(PRELOADED(TORCH, DEPTHWISE)), "plans_compiled"), 0);
}

Test(first_runs, the_estimate_counts_waiting_as_lost_and_a_loaded_plan_as_gained)
{
    json_t *waited = summary_of(WAITING(TORCH, CONV));
    double lost_ms = json_number_value(json_at(CLI_JSON("stats"), "estimated_gain_ms"));

    cr_expect_lt(gain_of(waited), 0);
    cr_expect_float_eq(lost_ms / 1e3, gain_of(waited), 0.02);
    assert_contains(CLI("stats", "--prometheus").out,
                    "pretune_estimated_gain_seconds{type=\"conv_forward\"} -");

    summary_of(PRELOADED(TORCH, DEPTHWISE));
    summary_of(PRELOADED(TORCH, DEPTHWISE));
    assert_contains(CLI("run", TORCH, DEPTHWISE).err, " s saved\n");
}

Test(first_runs, a_long_wait_is_announced_once_unless_the_run_is_quiet)
{
    const char *stuck = write_text("worker", "#!/bin/sh\nexec sleep 600\n");

    chmod(stuck, S_IRWXU);
    ON("stuck", daemon_start(ARGUMENTS(PROFILE_ARGUMENTS, "--worker", stuck)));
    struct run loud = CLI_START("run", "--wait=5", FRAMEWORK, CONV);
    struct run quiet = CLI_START("run", "--quiet", "--wait=5", FRAMEWORK, CONV);
    const char *said = strstr(run_wait(loud).err, "pretune: waiting while");

    cr_expect(said && !strstr(said + 1, "pretune: waiting while"));
    cr_expect_str_empty(run_wait(quiet).err);
}
