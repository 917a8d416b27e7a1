/* What a worker is started with, and that nothing which may pass is stored as its result. */
#include <signal.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "proto/problem/problem.h"
#include "tests/support/fleet.h"
#include "tests/support/graphs.h"

SUITE(workers, 120);

#define PLAIN CUED(CUE_PLAIN)
#define POOLING \
    "pooling_forward x=8x64x14x14 window=3x3 pad=1 stride=2 mode=max dtype=f16 layout=nhwc"
#define DEPTHWISE \
    "conv_forward x=8x144x56x56 k=144 filter=7x7 pad=3 groups=144 dtype=bf16 layout=nhwc"

/* Returns the path of a script that runs the shell's `commands`, and then the worker. */
static const char *wrap_worker(const char *commands, const char *worker)
{
    const char *path =
        write_text("worker", format("#!/bin/sh\n%s\nexec '%s' \"$@\"\n", commands, worker));

    chmod(path, 0700);
    return path;
}

/* Tunes two problems whose engines compile, with a worker that is broken by `commands` and then
 * with a sound one. */
static void expect_nothing_stored(const char *commands, const char *cause)
{
    static const char *const problems[] = {POOLING, DEPTHWISE};

    setenv("LD_LIBRARY_PATH", in_build("tests/pretend"), 1);
    daemon_start(ARGUMENTS(PROFILE_ARGUMENTS, "--worker",
                           wrap_worker(commands, in_build("bin/pretune-worker"))));
    for (size_t i = 0; i < COUNT_OF(problems); i++)
        assert_refused(CLI("tune", problems[i]), 1, cause);
    cr_expect(stat_of("entries") == 0 && stat_of("bans") == 0);

    daemon_stop(SIGTERM);
    daemon_start(ARGUMENTS(PROFILE_ARGUMENTS));
    for (size_t i = 0; i < COUNT_OF(problems); i++)
        assert_contains(CLI("tune", problems[i]).out, "runtime_compiled");
    cr_expect_str_eq(sql("SELECT count(*) FROM plans WHERE length(data) = 0"), "0");
}

static const char *hide(const char *library)
{
    if (is_sanitized())
        SKIP("needs programs that can be audited");
    return format("export LD_AUDIT='%s' PRETUNE_TEST_HIDDEN=%s", in_build("tests/hider.so"),
                  library);
}

Test(workers, nothing_is_stored_without_nvrtc)
{
    expect_nothing_stored(hide("libnvrtc"), "cannot be loaded, and without it cuDNN leaves out");
}

Test(workers, nothing_is_stored_without_nvrtc_s_builtins)
{
    expect_nothing_stored(hide("libnvrtc-builtins"), "compiles nothing");
}

Test(workers, a_shortage_in_a_candidate_s_step_bans_nothing)
{
    static const struct {
        enum cue cue;
        const char *cause;
    } cases[] = {
        {CUE_ALLOCATION_FAILS, "ran out of the host's memory"},
        {CUE_GPU_FILLS, "the reference needs more memory"},
        {CUE_DISK_FILLS, "Bus error"},
        {CUE_KILLED_WRITING, "gave up after 3 workers failed"},
    };

    daemon_start(ARGUMENTS(SCRIPTED_ARGUMENTS));
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_refused(CLI("tune", CUED(cases[i].cue)), 1, cases[i].cause);
    cr_expect(stat_of("entries") == 0 && stat_of("bans") == 0, "%s", daemon_log());
    assert_exit(CLI("tune", PLAIN), 0);
}

static void restart_with_rotating_buffers(void)
{
    daemon_stop(SIGTERM);
    daemon_start(ARGUMENTS(SCRIPTED_ARGUMENTS, "--timing=rotating"));
}

Test(workers, a_search_in_another_timing_mode_times_everything_again)
{
    daemon_start(ARGUMENTS(SCRIPTED_ARGUMENTS));
    cr_expect_str_eq(text_at(CLI_JSON("tune", PLAIN), "timing"), "warm");
    restart_with_rotating_buffers();
    cr_expect_str_eq(text_at(CLI_JSON("tune", PLAIN, "--effort=exhaustive"), "timing"), "rotating");
    cr_expect_str_eq(read_text(in_folder(RUN_LOG)), "atomic\ntf32\nplain\natomic\ntf32\nplain\n");
    cr_expect_str_eq(read_text(in_folder(MODE_LOG)), "warm 0\nrotating 0\n");
}

Test(workers, a_quick_search_adds_to_an_exhaustive_one_in_its_mode_and_gets_what_that_skipped)
{
    daemon_start(ARGUMENTS(SCRIPTED_ARGUMENTS));
    assert_exit(CLI("tune", PLAIN, "--effort=exhaustive"), 0);
    restart_with_rotating_buffers();
    json_t *answer = CLI_JSON("tune", PLAIN, "--workspace-limit=64GiB");
    cr_expect_str_eq(text_at(answer, "algo"), "huge");
    cr_expect_str_eq(text_at(answer, "timing"), "warm");
    cr_expect_str_eq(read_text(in_folder(RUN_LOG)), "atomic\ntf32\nplain\nhuge\n");
    cr_expect_str_eq(read_text(in_folder(MODE_LOG)), "warm 0\nwarm 1\n");
}

Test(workers, no_variable_that_could_change_arithmetic_is_inherited)
{
    static const char *const dropped[] = {
        "NVIDIA_TF32_OVERRIDE",
        "CUBLAS_EMULATE_SINGLE_PRECISION",
        "CUBLAS_EMULATE_DOUBLE_PRECISION",
        "CUBLAS_EMULATION_STRATEGY",
        "CUBLAS_FIXEDPOINT_EMULATION_MANTISSA_BIT_COUNT",
        "CUBLASLT_HEURISTICS_LUT_FILE",
        "CUDNN_USE_EX2_EMULATION",
        "CUDNN_A_SETTING_OF_A_LATER_VERSION",
        "CUDA_LAUNCH_BLOCKING",
    };
    static const char *const kept[] = {"CUDA_CACHE_PATH", "CUDNN_LOGLEVEL_DBG", "ANYTHING_ELSE"};

    for (size_t i = 0; i < COUNT_OF(dropped); i++)
        setenv(dropped[i], "1", 1);
    for (size_t i = 0; i < COUNT_OF(kept); i++)
        setenv(kept[i], "0", 1);
    daemon_start(ARGUMENTS("--worker", wrap_worker(format("env >>'%s'", in_folder("variables")),
                                                   use_scripted_worker())));
    assert_exit(CLI("tune", PLAIN), 0);

    const char *variables = read_text(in_folder("variables"));
    for (size_t i = 0; i < COUNT_OF(dropped); i++)
        cr_expect_null(strstr(variables, dropped[i]), "%s", dropped[i]);
    for (size_t i = 0; i < COUNT_OF(kept); i++)
        assert_contains(variables, format("%s=0\n", kept[i]));
}

/* A graph of no named type, which the scripted worker holds until "go". */
static const char *held_graph(int rows)
{
    struct problem problem;
    struct error error;

    cr_assert(problem_parse(format("matmul m=%d n=65536 k=%d epilogue=relu", rows, CUE_HELD),
                            &problem, &error));
    problem.graph.operations[1].kind = OP_TANH;
    char *line = graphs_capture(&problem.graph);
    const char *kept = format("%s", line);
    free(line);
    return kept;
}

Test(workers, a_large_captured_graph_has_the_gpu_to_itself)
{
    const char *list =
        write_text("list", format("%s\n%s\n", held_graph(32768), held_graph(32768 + 8)));

    daemon_start(ARGUMENTS(SCRIPTED_ARGUMENTS, "--workers", "4"));
    struct run warm = CLI_START("warm", list, "--effort=exhaustive", "--device=0");
    await_stat("jobs_pending", 2);
    await_jobs(1);
    /* Another GPU's job goes through the same dispatcher, after the first worker has reported. */
    assert_exit(CLI("tune", PLAIN, "--device=2"), 0);
    cr_expect_eq(stat_of("jobs_running"), 1);
    write_text("go", "");
    assert_exit(run_wait(warm), 0);
    cr_expect_eq(stat_of("types.graph.entries"), 2);
}

Test(workers, the_system_unit_may_make_the_gpus_device_nodes)
{
    assert_contains(read_text(in_build("tests/shipped/systemd/system/pretune.service")),
                    "\nDeviceAllow=char-nvidia* rwm\n");
}
