/* The preload in front of the real cuDNN, from a device profile. */
#include <signal.h>
#include <unistd.h>

#include "proto/base/error.h"
#include "proto/base/limits.h"
#include "tests/support/editing.h"
#include "tests/support/preloading.h"
#include "tests/support/script.h"

PRELOAD_SUITE(preload, 120);

#define CONV "conv_forward x=128x64x56x56 k=64 filter=3x3 pad=1 dtype=f16 layout=nhwc"
#define EXACT_CONV format("%s uids=7,8,9", CONV)
#define F32_CONV "conv_backward_filter x=32x32x16x16 k=64 filter=3x3 pad=1"

/* Convolution, bias and ReLU, with an attribute that the general form lacks. Its uids are 1 to 6,
 * each after the digits given. */
/* clang-format off */
#define TENSOR(uid, type, shape, more) "[17,[900,3,16],[901,1," type "]," shape ",[906,3," uid "]" more "],"
#define IMAGE "[902,3,8,64,56,56],[903,3,200704,1,3584,64]"
#define FUSED(digits) \
    "graph [[1,[100,1,0],[101,7,1],[102,3,1,1],[103,3,1,1],[104,3,1,1],[105,3,1,1],[106,3,2]]," \
    TENSOR(digits "1", "2", "[902,3,64,64,3,3],[903,3,576,1,192,64]", "") \
    TENSOR(digits "2", "2", IMAGE, "") \
    TENSOR(digits "3", "0", IMAGE, ",[907,2,1]") \
    "[10,[700,4,1065353216],[701,4,0],[702,15,0],[703,15,1],[704,15,2],[705,15,3]]," \
    "[0,[0,14,0],[1,1,0]]," \
    TENSOR(digits "4", "2", "[902,3,1,64,1,1],[903,3,64,1,64,64]", "") \
    TENSOR(digits "5", "0", IMAGE, ",[907,2,1]") \
    "[13,[750,15,5],[751,15,3],[752,15,6],[753,15,7]]," \
    "[0,[0,14,100],[1,1,0],[6,5,4607182418800017408]]," \
    TENSOR(digits "6", "2", IMAGE, "") \
    "[13,[750,15,9],[751,15,7],[753,15,10]]," \
    "[15,[801,15,4,8,11]]]"
/* clang-format on */

static const char fused[] = FUSED("7");
static const char canonical_fused[] = FUSED("");

static void expect_counts(json_t *summary, int hits, int misses, int plans_loaded)
{
    cr_expect_eq(int_at(summary, "hits"), hits);
    cr_expect_eq(int_at(summary, "misses"), misses);
    cr_expect_eq(int_at(summary, "plans_loaded"), plans_loaded);
}

static bool same_at(json_t *a, json_t *b, const char *path)
{
    return json_equal(json_at(a, path), json_at(b, path));
}

Test(preload, a_miss_is_tuned_and_then_served_with_its_plan)
{
    static const char *const programs[] = {"tests/framework", "tests/framework-linked"};

    daemon_start(ARGUMENTS(PROFILE_ARGUMENTS));
    /* Shows up whatever is used after cuDNN or the program has freed it. */
    setenv("MALLOC_PERTURB_", "165", 1);
    for (size_t i = 0; i < COUNT_OF(programs); i++) {
        assert_exit(CLI("clear"), 0);
        json_t *stock = results_of(RUN(in_build(programs[i]), PROFILE, CONV));
        json_t *cold = summary_of(WAITING(in_build(programs[i]), PROFILE, CONV));
        struct run warm = WAITING(in_build(programs[i]), PROFILE, "torch=", CONV);

        expect_counts(cold, 0, 1, 1);
        cr_expect_eq(int_at(cold, "tuned"), 1);
        expect_counts(summary_of(warm), 1, 0, 1);
        cr_expect_gt(json_array_size(json_at(stock, "0.algos")), 20);
        cr_expect_lt(json_array_size(json_at(results_of(warm), "0.algos")), 5);
        cr_expect(same_at(stock, results_of(warm), "0.plan"));
    }
}

/* The first choice is changed in the database, so that it cannot have come from the heuristics. */
Test(preload, the_program_gets_the_caches_choice)
{
    daemon_start(ARGUMENTS(PROFILE_ARGUMENTS));
    json_t *tuned = CLI_JSON("tune", CONV, "--candidates", "2");
    daemon_stop(SIGTERM);
    sql_with_checksums("UPDATE candidates SET outcome = 'rejected' WHERE place = 0");
    daemon_start(ARGUMENTS(PROFILE_ARGUMENTS));

    json_t *served = results_of(WAITING(FRAMEWORK, "one", CONV));
    cr_assert_neq(int_at(tuned, "candidates.0.algo_id"), int_at(tuned, "candidates.1.algo_id"));
    cr_expect_eq(json_array_size(json_at(served, "0.algos")), 1);
    cr_expect_eq(int_at(served, "0.plan.engine.engineId"), int_at(tuned, "candidates.1.algo_id"));
}

Test(preload, the_short_list_has_the_winner_of_each_class)
{
    static const char *const classes[] = {"--json", "--deterministic", "--no-tf32",
                                          "--workspace-limit=0"};

    daemon_start(ARGUMENTS(PROFILE_ARGUMENTS));
    summary_of(WAITING("--trace", in_folder("trace"), FRAMEWORK, F32_CONV));
    json_t *offered = json_at(json_lines(read_text(in_folder("trace"))), "0.choices");
    for (size_t i = 0; i < COUNT_OF(classes); i++) {
        json_t *winner = CLI_JSON("get", F32_CONV, classes[i]);
        bool found = false;
        for (size_t at = 0; at < (i == 0 ? 1 : json_array_size(offered)); at++)
            found |= same_at(winner, json_array_get(offered, at), "algo_id") &&
                     same_at(winner, json_array_get(offered, at), "knobs");
        cr_expect(found, "%s", classes[i]);
    }
}

Test(preload, a_fallback_query_goes_through)
{
    daemon_start(ARGUMENTS(PROFILE_ARGUMENTS));
    json_t *stock = results_of(RUN(FRAMEWORK, "fallback", CONV));
    json_t *served = results_of(WAITING(FRAMEWORK, "fallback", CONV));

    cr_expect(same_at(stock, served, "0.fallback") && same_at(stock, served, "0.plan"));
    cr_expect(!same_at(stock, served, "0.algos"));
}

/* PyTorch times the first ten plans that it can build. */
Test(preload, a_program_that_benchmarks_is_kept_off_the_slow_engines)
{
    daemon_start(ARGUMENTS(PROFILE_ARGUMENTS));
    setenv("MALLOC_PERTURB_", "165", 1);
    json_t *stock = results_of(RUN(FRAMEWORK, "benchmark", CONV));
    struct run run = WAITING(FRAMEWORK, "benchmark", CONV, CONV);
    json_t *served = results_of(run);
    size_t listed =
        json_array_size(json_at(served, "0.algos")) - json_array_size(json_at(stock, "0.algos"));

    cr_expect(same_at(stock, served, "0.fallback"));
    cr_expect_eq(json_array_size(json_at(served, "0.built")), listed);
    cr_expect_eq(json_array_size(json_at(served, "1.built")), listed + 9);
    for (int i = 0; i < 10; i++)
        cr_expect_eq(int_at(served, format("1.built.%d", i)), int_at(served, "0.algos.0"));
    cr_expect_eq(int_at(served, "1.built.10"), int_at(served, "0.algos.1"));
    expect_counts(summary_of(run), 1, 1, 2);
}

Test(preload, a_program_with_errata_of_its_own_keeps_its_fallbacks)
{
    daemon_start(ARGUMENTS(PROFILE_ARGUMENTS));
    setenv("CUDNN_ERRATA_JSON_FILE", "errata.json", 1);
    json_t *served = results_of(WAITING(FRAMEWORK, "benchmark", CONV));

    cr_expect_gt(json_array_size(json_at(served, "0.built")),
                 json_array_size(json_at(served, "0.algos")));
}

#define SMALL(type) format("%s x=8x64x28x28 k=64 filter=3x3 pad=1 dtype=f16 layout=nhwc", type)

/* A profile has no compiled plans, so the notes are changed to say that these are. */
static void warm_as_if_compiled(void)
{
    static const char *const types[] = {"conv_forward", "conv_backward_data",
                                        "conv_backward_filter"};

    daemon_start(ARGUMENTS(PROFILE_ARGUMENTS));
    for (size_t i = 0; i < COUNT_OF(types); i++)
        assert_exit(CLI("tune", SMALL(types[i])), 0);
    daemon_stop(SIGTERM);
    sql_with_checksums("UPDATE candidates SET notes = notes | 256 WHERE place = 0");
    daemon_start(ARGUMENTS(PROFILE_ARGUMENTS));
    setenv("MALLOC_PERTURB_", "165", 1);
}

Test(preload, the_gradients_plans_are_loaded_ahead_and_counted_only_when_asked_for)
{
    warm_as_if_compiled();
    json_t *stock = results_of(RUN(FRAMEWORK, SMALL("conv_backward_filter")));
    struct run run = WAITING("--trace", in_folder("trace"), FRAMEWORK, SMALL("conv_forward"),
                             "alone", SMALL("conv_backward_filter"), SMALL("conv_backward_filter"));
    json_t *trace = json_lines(read_text(in_folder("trace")));

    expect_counts(summary_of(run), 3, 0, 3);
    cr_expect(json_is_false(json_at(trace, "1.ahead")));
    cr_expect(json_is_true(json_at(trace, "3.ahead")));
    cr_expect(json_is_false(json_at(trace, "5.ahead")));
    cr_expect(json_equal(json_at(stock, "0.plan"), json_at(results_of(run), "1.plan")));
    cr_expect_eq(stat_of("hits"), 3);
    cr_expect_eq(stat_of("misses"), 3);
}

Test(preload, a_program_may_end_while_plans_are_loaded_ahead)
{
    warm_as_if_compiled();
    for (int i = 0; i < 5; i++) {
        expect_counts(summary_of(WAITING(FRAMEWORK, SMALL("conv_forward"))), 1, 0, 1);
        expect_counts(summary_of(WAITING(FRAMEWORK, "torch=", "threads", SMALL("conv_forward"),
                                         SMALL("conv_backward_data"))),
                      16, 0, 16);
    }
}

Test(preload, a_program_may_fork_while_plans_are_loaded_ahead)
{
    if (is_sanitized())
        SKIP("needs a forked child to start threads and allocate, which sanitizers do not allow");
    warm_as_if_compiled();
    for (int i = 0; i < 5; i++)
        expect_counts(
            summary_of(WAITING(FRAMEWORK, "torch=", SMALL("conv_forward"), "fork", "threads",
                               SMALL("conv_forward"), SMALL("conv_backward_data"))),
            33, 0, 33);
}

Test(preload, a_list_warmed_from_text_is_all_hits)
{
    const char *list = in_build("share/pretune/problems/resnet50.txt");

    daemon_start(ARGUMENTS(PROFILE_ARGUMENTS));
    assert_exit(CLI("warm", list), 0);
    struct run run = PRELOADED("--strict", "xargs", "-d", "\n", "-a",
                               write_text("lines", CLI("problems", list).out), FRAMEWORK);
    expect_counts(summary_of(run), 68, 0, 68);
    cr_expect_eq(stat_of("plan_hits"), 68);
    cr_expect_eq(stat_of("jobs_started"), 68);
}

Test(preload, an_exact_graph_shares_the_ranking_and_gets_its_own_plan)
{
    const char *exact = EXACT_CONV;

    daemon_start(ARGUMENTS(PROFILE_ARGUMENTS));
    assert_exit(CLI("tune", CONV), 0);
    expect_counts(summary_of(PRELOADED("--frozen", FRAMEWORK, exact)), 1, 0, 0);

    struct run run = WAITING(FRAMEWORK, exact, CONV);
    expect_counts(summary_of(run), 2, 0, 2);
    cr_expect_str_eq(text_at(results_of(run), "0.plan.operationGraph.nodes.0.X"), "7");
    cr_expect_str_eq(text_at(results_of(run), "1.plan.operationGraph.nodes.0.X"), "120");
    cr_expect_eq(stat_of("entries"), 1);
    cr_expect_eq(int_at(CLI_JSON("warm", "--missed"), "problems"), 0);
}

Test(preload, an_entry_keeps_plans_for_a_bounded_number_of_graphs)
{
    daemon_start(ARGUMENTS(PROFILE_ARGUMENTS));
    for (int i = 0; i < MAX_GRAPHS_PER_ENTRY + 3; i++)
        assert_exit(CLI("tune", CONV, format("uids=1,2,%d", 10 + i)), 0);
    cr_expect_str_eq(sql("SELECT count(DISTINCT graph) FROM plans"),
                     format("%d", MAX_GRAPHS_PER_ENTRY + 1));
    cr_expect_str_eq(sql("SELECT count(*) FROM plans WHERE graph LIKE '%uids=1,2,10'"), "0");
}

Test(preload, any_other_graph_gets_an_unmeasured_plan)
{
    daemon_start(ARGUMENTS(PROFILE_ARGUMENTS));
    json_t *stock = results_of(RUN(FRAMEWORK, fused));
    struct run run = WAITING("--record", in_folder("record"), FRAMEWORK, fused, canonical_fused);

    expect_counts(summary_of(run), 1, 1, 2);
    cr_expect(same_at(stock, results_of(run), "0.plan"));
    cr_expect_str_eq(read_text(in_folder("record")), format("%s\n%s\n", fused, canonical_fused));
    const char *third = FUSED("8");
    json_t *entry = CLI_JSON("get", third);
    cr_expect_str_eq(text_at(entry, "problem"), canonical_fused);
    cr_expect(!true_at(entry, "measured") && !true_at(entry, "verified"));
}

Test(preload, a_recording_warms_the_exact_graphs)
{
    const char *one_d = "conv_forward x=8x32x100 k=32 filter=3 groups=32 uids=5,6,7";

    daemon_start(ARGUMENTS(PROFILE_ARGUMENTS));
    summary_of(
        PRELOADED("--frozen", "--record", in_folder("record"), FRAMEWORK, one_d, "threads", fused));
    cr_expect_eq(stat_of("jobs_started"), 0);
    cr_expect_str_eq(CLI("problems", in_folder("record")).out, read_text(in_folder("record")));
    cr_expect_eq(int_at(CLI_JSON("warm", in_folder("record")), "tuned"), 2);
    expect_counts(summary_of(PRELOADED("--strict", FRAMEWORK, one_d, fused)), 2, 0, 2);
}

/* With no GPU the libraries' own calls then fail, but the problem has been captured. */
Test(preload, legacy_and_cublaslt_queries_are_the_problems_that_text_gives)
{
    static const char *const problems[] = {
        "legacy_conv_forward x=32x32x16x16 k=64 filter=3x3 pad=1 dtype=f16 layout=nhwc",
        "legacy_conv_forward x=2x4x5x9x9 k=8 filter=1x3x3 stride=2 dilation=2 groups=2 mode=conv",
        "matmul m=384 n=64 k=256 trans=tn dtype=bf16 epilogue=bias align=256,256,256,16",
        "matmul m=40 n=32 k=48 batch=6 trans=nt lda=48 stride_b=0 compute=f32",
        "matmul m=64 n=64 k=64 trans=tn dtype=e4m3 b_dtype=e5m2 out_dtype=f32 epilogue=gelu",
    };

    for (size_t i = 0; i < COUNT_OF(problems); i++) {
        PRELOADED("--no-daemon", "--record", in_folder("record"), FRAMEWORK, problems[i]);
        cr_expect_str_eq(read_text(in_folder("record")),
                         CLI("problems", write_text("line", problems[i])).out);
    }
}

/* A GPU in exclusive-process mode gives a shortage for every problem of the program that holds it.
 */
Test(preload, a_program_stops_waiting_after_three_shortages)
{
    daemon_start(ARGUMENTS(PROFILE_ARGUMENTS, SCRIPTED_ARGUMENTS));
    json_t *summary = summary_of(WAITING(
        FRAMEWORK, "shapes=6", format("conv_forward x=%%dx%dx9x9 k=8 filter=1", CUE_SHORTAGE)));

    cr_expect_eq(int_at(summary, "stepped_aside.shortage"), 3);
    cr_expect_eq(int_at(summary, "stepped_aside.out_of_time"), 3);
}

Test(preload, what_a_frozen_run_misses_is_kept_for_warm)
{
    daemon_start(ARGUMENTS(PROFILE_ARGUMENTS));
    struct run run = PRELOADED("--frozen", FRAMEWORK, EXACT_CONV, F32_CONV, F32_CONV);

    cr_expect_eq(int_at(summary_of(run), "stepped_aside.not_cached"), 3);
    cr_expect(
        json_equal(results_of(run), results_of(RUN(FRAMEWORK, EXACT_CONV, F32_CONV, F32_CONV))));
    cr_expect_eq(stat_of("jobs_started"), 0);
    daemon_stop(SIGKILL);
    daemon_start(ARGUMENTS(PROFILE_ARGUMENTS));
    cr_expect_eq(int_at(CLI_JSON("warm", "--missed"), "tuned"), 2);
    cr_expect_eq(int_at(CLI_JSON("warm", "--missed"), "problems"), 0);
    expect_counts(summary_of(PRELOADED("--strict", FRAMEWORK, EXACT_CONV, F32_CONV)), 2, 0, 2);
}

Test(preload, among_many_misses_none_is_lost_and_a_hit_is_still_served)
{
    daemon_start(ARGUMENTS(PROFILE_ARGUMENTS));
    assert_exit(CLI("tune", "conv_forward x=25x8x9x9 k=8 filter=3"), 0);
    expect_counts(summary_of(PRELOADED("--frozen", FRAMEWORK, "shapes=40",
                                       "conv_forward x=%dx8x9x9 k=8 filter=3")),
                  1, 39, 1);
    await_stat("misses", 40);
    cr_expect_eq(int_at(CLI_JSON("warm", "--missed"), "tuned"), 39);
}

/* From the ninth miss on, a process leaves its reports in the run's memory. */
Test(preload, the_misses_of_a_process_that_is_killed_are_not_lost)
{
    daemon_start(ARGUMENTS(PROFILE_ARGUMENTS));
    assert_exit(CLI("run", "--frozen", FRAMEWORK, "shapes=40",
                    "conv_forward x=%dx8x9x9 k=8 filter=3", "!kill -9 $PPID"),
                128 + SIGKILL);
    cr_expect_eq(stat_of("backlog.set_aside"), 40);
}

Test(preload, the_budget_is_for_the_whole_process)
{
    daemon_start(ARGUMENTS(PROFILE_ARGUMENTS));
    json_t *summary = summary_of(PRELOADED("--wait", "0.001", FRAMEWORK, CONV, F32_CONV));

    cr_expect_eq(int_at(summary, "stepped_aside.out_of_time"), 2);
    await_stat("jobs_pending", 0);
    expect_counts(summary_of(PRELOADED("--strict", FRAMEWORK, CONV, F32_CONV)), 2, 0, 2);
}

Test(preload, strict_makes_a_miss_an_error)
{
    daemon_start(ARGUMENTS(PROFILE_ARGUMENTS));
    struct run run = CLI("run", "--frozen", "--strict", FRAMEWORK, CONV);

    assert_refused(run, 1, "--strict: no answer (not_cached) for conv_forward x=128x64x56x56");
    assert_exit(CLI("run", "--strict", "sh", "-c", "\"$@\"; true", "sh", FRAMEWORK, CONV), 3);
    cr_expect_eq(stat_of("jobs_started"), 0);
}

Test(preload, a_variable_turns_it_off_by_type)
{
    daemon_start(ARGUMENTS(PROFILE_ARGUMENTS));
    setenv("PRETUNE_DISABLE", "Matmul, conv_forward", 1);
    setenv("RANK", "5", 1);
    expect_counts(summary_of(WAITING("--trace", in_folder("trace"), FRAMEWORK, CONV, F32_CONV)), 0,
                  1, 1);
    json_t *trace = json_lines(read_text(in_folder("trace")));
    cr_expect_eq(int_at(trace, "0.rank"), 5);
    cr_expect_str_eq(text_at(trace, "0.reason"), "disabled");
    assert_contains(text_at(trace, "0.problem"), "conv_forward x=128x64x56x56");
    cr_expect_str_eq(text_at(trace, "1.event"), "tuned");

    setenv("PRETUNE_DISABLE", "all", 1);
    expect_counts(summary_of(WAITING(FRAMEWORK, F32_CONV)), 0, 0, 0);
    setenv("PRETUNE_DISABLE", "conv", 1);
    assert_refused(CLI("run", "true"), 2, "PRETUNE_DISABLE: \"conv\" is not a problem type");
}

Test(preload, threads_and_forked_children_are_served)
{
    daemon_start(ARGUMENTS(PROFILE_ARGUMENTS));
    struct run run = WAITING(FRAMEWORK, F32_CONV, "threads", "fork", CONV);
    json_t *results = results_of(run);

    cr_assert_eq(json_array_size(results), 17);
    for (size_t i = 2; i < 17; i++)
        cr_expect(json_equal(json_array_get(results, 1), json_array_get(results, i)));
    /* A thread that comes late gets a plan that its process has kept, and makes no lookup. */
    json_t *summary = summary_of(run);
    int64_t lookups = int_at(summary, "hits") + int_at(summary, "misses");
    cr_expect_geq(lookups, 1 + 2 * 2, "%s", run.err);
    cr_expect_eq(int_at(summary, "plans_loaded"), lookups, "%s", run.err);
    cr_expect_eq(int_at(summary, "plans_compiled"), 0);
    cr_expect_eq(json_object_size(json_at(summary, "stepped_aside")), 0);
    cr_expect_eq(stat_of("jobs_started"), 2);
}

Test(preload, a_version_change_alone_is_named)
{
    daemon_start(ARGUMENTS(PROFILE_ARGUMENTS));
    assert_exit(CLI("tune", CONV), 0);
    daemon_stop(SIGTERM);
    sql_with_checksums("UPDATE environments SET cudnn_id = 'older', cudnn_version = '9.1.0'");
    daemon_start(ARGUMENTS(PROFILE_ARGUMENTS));

    assert_refused(CLI("run", "--frozen", FRAMEWORK, CONV), 0,
                   "every miss came from a version change alone (cached for cuDNN 9.1.0 and");
    assert_refused(CLI("run", FRAMEWORK, CONV, F32_CONV), 0, "1 of the misses came from a version");
}

Test(preload, other_preloads_find_what_comes_after_them)
{
    setenv("LD_PRELOAD",
           format("%s:%s", in_build("lib/libpretune-preload.so"), in_build("tests/interposer.so")),
           1);
    cr_expect_str_eq(RUN("/bin/sh", "-c", "echo $PPID").out, "2222\n");
}

Test(preload, ever_new_sizes_leave_the_database_small_and_what_recurs_in_it)
{
    const char *recurring = "conv_forward x=7x16x9x9 k=8 filter=3";

    daemon_start(ARGUMENTS(PROFILE_ARGUMENTS, "--db-size=1MiB"));
    assert_exit(CLI("tune", recurring), 0);
    assert_exit(CLI("get", recurring), 0);
    await_stat("hits", 1);
    summary_of(
        PRELOADED(FRAMEWORK, "torch=", "shapes=4000", "conv_forward x=%dx8x9x9 k=8 filter=3"));
    await_log("misses to keep within db-size");
    expect_counts(summary_of(PRELOADED("--strict", FRAMEWORK, recurring)), 1, 0, 1);
    cr_expect_lt(stat_of("database.bytes"), 2 << 20);
}
