/* A first run, the one after it, and the backlog, with PyTorch on a real GPU. */
#include <sys/stat.h>
#include <unistd.h>

#include "tests/gpu/fixture.h"
#include "tests/support/preloading.h"

PRELOAD_SUITE(first_runs, 400);

#define DEPTHWISE "conv_forward x=8x96x28x28 k=96 filter=7 pad=3 groups=96 dtype=bf16 layout=nhwc"

/* These wait for a vacant GPU, which another test would occupy. */
static void require_gpu_alone(void)
{
    const char *jobs = getenv("PRETUNE_TEST_JOBS");

    if (!jobs || strcmp(jobs, "1") != 0)
        SKIP("needs PRETUNE_TEST_JOBS=1");
}

/* The shell keeps both in one run of its own, so that nothing is tuned between them. */
static const char twice[] = "for log in \"$1\" \"$2\"; do "
                            "\"$0\" --json run -- \"$3\" \"$4\" \"$5\" 2>\"$log\" || exit; done";
#define TWICE(name, first, second)                                                   \
    CLI("run", "--quiet", "sh", "-c", twice, in_build("bin/pretune"), first, second, \
        TORCH_CASE(name))

static json_t *summary_in(const char *log)
{
    return summary_of((struct run){.err = read_text(log)});
}

Test(first_runs, nothing_is_waited_for_and_the_next_run_compiles_nothing)
{
    require_python("torch");
    assert_exit(TWICE("plain", in_folder("cold"), in_folder("second")), 0);
    json_t *cold = summary_in(in_folder("cold"));
    json_t *second = summary_in(in_folder("second"));

    cr_expect(int_at(cold, "tuned") == 0 && int_at(cold, "plans_compiled") >= 5);
    cr_expect_eq(int_at(second, "plans_compiled"), 0);
    cr_expect_eq(int_at(second, "plans_loaded"), int_at(cold, "plans_compiled"));
    cr_expect_geq(int_at(second, "provisional"), 17);
    cr_expect_gt(json_real_value(json_at(second, "estimated_gain_s")), 0);
}

Test(first_runs, a_search_that_compiles_is_replaced_and_any_other_is_kept)
{
    require_python("torch");
    assert_exit(TWICE("benchmark", in_folder("cold"), in_folder("second")), 0);
    json_t *cold = summary_in(in_folder("cold"));
    json_t *second = summary_in(in_folder("second"));

    cr_expect(int_at(cold, "tuned") > 0 && int_at(cold, "tuned") < int_at(cold, "misses"));
    cr_expect(int_at(second, "misses") == 0 && int_at(second, "plans_compiled") == 0);
}

Test(first_runs, a_program_that_turns_down_the_first_suggestion_gets_stocks_bits)
{
    require_python("torch");
    struct run cold = PRELOADED("--frozen", TORCH_CASE("without_tf32"));

    cr_expect_eq(int_at(summary_of(cold), "misses"), 2);
    cr_expect_str_eq(cold.out, RUN(TORCH_CASE("without_tf32")).out);
}

Test(first_runs, gradients_are_compiled_ahead_even_during_a_capture)
{
    require_python("torch");
    summary_of(PRELOADED("--trace", in_folder("trace"), TORCH_CASE("ahead")));
    assert_exit(RUN("grep", "plan_compiled.*\"ahead\": true", in_folder("trace")), 0);
}

static void expect_same_bits(const char *name)
{
    require_python("torch");
    struct run cold = PRELOADED(TORCH_CASE(name));
    struct run second = PRELOADED(TORCH_CASE(name));
    assert_exit(CLI("warm", "--missed", "--effort=exhaustive"), 0);
    assert_exit(CLI("export", in_folder("bundle")), 0);
    ON("other", start_gpu_daemon(NULL));
    assert_exit(CLI("import", in_folder("bundle")), 0);
    struct run imported = PRELOADED("--strict", TORCH_CASE(name));

    cr_expect_eq(int_at(summary_of(second), "plans_compiled"), 0);
    cr_expect_eq(int_at(summary_of(imported), "plans_compiled"), 0);
    cr_expect_geq(int_at(summary_of(imported), "stepped_aside.deterministic"), 16);
    cr_expect_str_eq(cold.out, RUN(TORCH_CASE("layers")).out);
    cr_expect_str_eq(second.out, cold.out);
    cr_expect_str_eq(imported.out, cold.out);
}

Test(first_runs, a_deterministic_program_gets_stocks_bits_in_every_run)
{
    expect_same_bits("layers");
}

Test(first_runs, and_so_it_does_with_benchmark_on)
{
    expect_same_bits("layers_searched");
}

Test(first_runs, the_backlog_is_tuned_and_the_costliest_problem_exhaustively)
{
    require_gpu_alone();
    require_python("torch");
    summary_of(PRELOADED(TORCH_CASE("repeated")));
    await_stat("jobs_pending", 0);
    json_t *strict = summary_of(PRELOADED("--strict", TORCH_CASE("repeated")));

    cr_expect(int_at(strict, "hits") == 4 && int_at(strict, "provisional") == 0);
    cr_expect_str_eq(sql("SELECT group_concat(substr(problem, 1, 26)) FROM entries "
                         "WHERE effort = 'exhaustive'"),
                     "conv_forward x=64x64x56x56");
}

Test(first_runs, a_daemon_of_another_uid_builds_the_plan_without_a_context)
{
    require_gpu_alone();
    if (geteuid() != 0)
        SKIP("needs root, to act as a second user");
    chmod(in_folder(""), 0777);
    umask(0);
    require_gpu(NULL);
    assert_exit(RUN("cp", "-r", in_build("bin"), in_build("lib"), in_build("tests/framework"),
                    in_folder("")),
                0);
    assert_exit(RUN("mv", in_folder("framework"), in_folder("bin")), 0);
    occupy_gpus();
#define AS_NOBODY                                                                                \
    RUN("setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", in_folder("bin/pretune"), \
        "--json", "run", in_folder("bin/framework"), "gpu", DEPTHWISE)

    cr_expect_eq(int_at(summary_of(AS_NOBODY), "plans_compiled"), 1);
    await_stat("entries", 1);
    cr_expect_eq(stat_of("workers_running"), 1);
    cr_expect_str_empty(RUN("nvidia-smi", "--query-compute-apps=pid", "--format=csv,noheader").out);
    json_t *second = summary_of(AS_NOBODY);
    cr_expect(int_at(second, "plans_loaded") == 1 && int_at(second, "plans_compiled") == 0);
}
