/* The exhaustive search, single choices, and sharing the GPU. */
#include <signal.h>

#include "proto/base/error.h"
#include "tests/gpu/fixture.h"

SUITE(searching, 600);

#define CONV "conv_forward x=64x128x14x14 k=256 filter=3x3 pad=1 dtype=f16 layout=nhwc"
#define MATMUL "matmul m=2048 n=32 k=4096 trans=tn dtype=bf16"

#define GPU_JSON(...) json_of(GPU_CLI(__VA_ARGS__), 0)

static double number_at(json_t *value, const char *path)
{
    return json_number_value(json_at(value, path));
}

Test(searching, an_exhaustive_search_runs_more_than_is_listed_and_keeps_only_what_it_verified)
{
    static const char *const problems[] = {CONV, MATMUL};
    json_t *candidate;
    size_t i;

    require_gpu(NULL);
    for (size_t p = 0; p < 2; p++) {
        cr_assert(true_at(GPU_JSON("tune", problems[p], "--effort=exhaustive"), "exhaustive"));
        json_t *explained = GPU_JSON("explain", problems[p]);
        cr_expect_gt(int_at(explained, "candidates_run"), 80);
        cr_expect_gt(number_at(explained, "phases.verification_ms"), 0);
        json_array_foreach (json_at(explained, "candidates"), i, candidate)
            cr_expect_eq(json_is_null(json_at(candidate, "time_us")),
                         strcmp(text_at(candidate, "outcome"), "ranked") != 0);
    }
}

Test(searching, every_kind_of_engine_can_be_measured_pinned_and_banned)
{
    static const char *const problems[] = {CONV, "legacy_" CONV, MATMUL,
                                           "transpose x=64x300x200 perm=0,2,1 dtype=f16"};

    require_gpu(NULL);
    for (size_t i = 0; i < 4; i++) {
        json_t *winner = GPU_JSON("tune", problems[i]);
        json_t *engines = GPU_JSON("knobs", problems[i]);
        const char *first = text_at(engines, "engines.0.engine");
        const char *second = text_at(engines, "engines.1.engine");
        cr_assert_str_eq(first, text_at(winner, "algo"));

        json_t *tried = GPU_JSON("tune", problems[i], "--engine", second);
        cr_expect(true_at(tried, "verified") && number_at(tried, "time_us") > 0);
        assert_exit(GPU_CLI("pin", problems[i], "--engine", second), 0);
        cr_expect_str_eq(text_at(GPU_JSON("get", problems[i]), "algo"), second);
        assert_exit(GPU_CLI("unpin", problems[i]), 0);
        assert_exit(GPU_CLI("ban", problems[i], "--engine", first), 0);
        json_t *next = GPU_JSON("get", problems[i]);
        cr_expect(true_at(next, "verified") && strcmp(text_at(next, "algo"), first) != 0);
        cr_expect_eq(int_at(GPU_JSON("unban", problems[i]), "changed"), 1);
    }
}

Test(searching, a_cublaslt_setting_is_checked_and_measured)
{
    require_gpu(NULL);
    const char *engine = text_at(GPU_JSON("knobs", MATMUL), "engines.0.engine");
    json_t *split = GPU_JSON("tune", MATMUL, "--engine", engine, "--knob", "split_k=2,reduction=2");
    cr_expect(true_at(split, "verified") && int_at(split, "knobs.split_k") == 2);
    assert_refused(GPU_CLI("tune", MATMUL, "--engine", engine, "--knob", "split_k=2,reduction=0"),
                   2, "needs a reduction");
    assert_refused(GPU_CLI("tune", MATMUL, "--engine", engine, "--knob", "reduction=3"), 2,
                   "it takes 0");
}

Test(searching, rotating_buffers_and_a_memory_budget)
{
    require_gpu(NULL);
    daemon_stop(SIGTERM);
    daemon_start(ARGUMENTS(libs_option(), "--timing=rotating", "--gpu-memory=1GiB"));
    json_t *answer = GPU_JSON("tune", "matmul m=1024 n=64 k=1024 align=8 dtype=f16");
    cr_expect(true_at(answer, "verified"));
    cr_expect_str_eq(text_at(answer, "timing"), "rotating");
    assert_refused(GPU_CLI("tune", "matmul m=20000 n=20000 k=8"), 1,
                   "the daemon's --gpu-memory leaves 1.0 GiB");
}

Test(searching, another_programs_load_is_noticed)
{
    require_gpu(NULL);
    pretune_answer *answer = ask_for_all("matmul m=4096 n=4096 k=4096 dtype=f16");
    pretune_op *op;

    cr_assert_eq(pretune_op_create(the_gpu(), answer, 0, &op), PRETUNE_OK);
    assert_exit(GPU_CLI("tune", MATMUL, "--background"), 0);

    struct run tuning = GPU_CLI_START("tune", CONV);
    keep_busy_until_exit(op, tuning.pid);
    cr_expect(true_at(json_of(run_wait(tuning), 0), "noisy"));
    assert_exit(GPU_CLI("get", MATMUL), 3);
    pretune_op_destroy(op);
    pretune_answer_free(answer);
}

/* The worker's own checks miss a stray read, and whatever goes on in shared memory. */
Test(searching, the_transposes_are_clean_under_compute_sanitizer)
{
    const char *list = write_text("list", "transpose x=67x131 perm=1,0 dtype=u8\n"
                                          "transpose x=2x40x48x3 perm=0,3,1,2 dtype=u8\n"
                                          "transpose x=3x136x200 perm=0,2,1 dtype=f16\n"
                                          "transpose x=5x3x36x36 perm=0,2,3,1\n"
                                          "transpose x=12x5x6x80 perm=3,2,1,0 dtype=f64\n"
                                          "transpose x=33x7x50 perm=2,0,1 dtype=c128\n");

    expect_sanitized(list, "pretune_tiled");
}

/* These kernels load whole chunks around their rows, which must stop at the tensor's ends. */
Test(searching, the_shifted_kernel_is_clean_under_compute_sanitizer)
{
    expect_sanitized(write_text("tiles", "transpose x=515x261 perm=1,0 dtype=u8 align=1\n"
                                         "transpose x=2x27x27x67 perm=0,3,1,2 dtype=f16 align=2\n"
                                         "transpose x=2x3x55x55 perm=0,2,3,1\n"
                                         "transpose x=7x9x11x13 perm=3,2,1,0 dtype=f64\n"),
                     "pretune_shifted");
}

Test(searching, the_rows_kernel_is_clean_under_compute_sanitizer)
{
    expect_sanitized(write_text("rows", "transpose x=9x33x17 perm=1,0,2 dtype=u8 align=1\n"
                                        "transpose x=2x5x7x301 perm=0,2,1,3 dtype=f16\n"),
                     "pretune_rows");
}

/* Verifying a transpose compares its whole output, bit for bit. */
Test(searching, every_planes_kernel_is_right_and_clean_under_compute_sanitizer)
{
    static const char *const shapes[] = {"2x1008", "3x1008", "4x1008",
                                         "1008x2", "1008x3", "1008x4"};
    static const char *const types[] = {"u8", "f16", "f32", "f64"};
    const char *problems[COUNT_OF(shapes) * COUNT_OF(types)];
    const char *lines = "";

    for (size_t i = 0; i < COUNT_OF(problems); i++) {
        problems[i] = format("transpose x=5x%s perm=0,2,1 dtype=%s", shapes[i / COUNT_OF(types)],
                             types[i % COUNT_OF(types)]);
        lines = format("%s%s\n", lines, problems[i]);
    }
    expect_sanitized(write_text("list", lines), "pretune_planes");
    for (size_t i = 0; i < COUNT_OF(problems); i++) {
        json_t *tried = GPU_JSON("tune", problems[i], "--engine", "pretune_planes");
        cr_expect(true_at(tried, "verified"), "%s", problems[i]);
        cr_expect_str_eq(text_at(tried, "algo"), "pretune_planes", "%s", problems[i]);
    }
}
