/* The daemon's main job, on real problems. */
#include <signal.h>

#include "tests/gpu/fixture.h"

SUITE(tuning, 1200);

#define LIST(name) in_build("share/pretune/problems/" name ".txt")
#define SHIPPED_LISTS                                                                       \
    LIST("resnet50"), LIST("conv-sample"), LIST("matmul-sample"), LIST("transpose-sample"), \
        LIST("deepbench-training")

static void expect_all_verified(json_t *warmed)
{
    json_t *result;
    size_t i;

    cr_assert_gt(int_at(warmed, "problems"), 0);
    json_array_foreach (json_at(warmed, "results"), i, result)
        cr_assert(true_at(result, "measured") && true_at(result, "verified") &&
                      json_real_value(json_at(result, "time_us")) > 0,
                  "%s", text_at(result, "problem"));
}

Test(tuning, the_shipped_lists_warm_and_are_hits_after_a_kill)
{
    require_gpu(NULL);
    json_t *first = json_of(GPU_CLI("warm", SHIPPED_LISTS), 0);
    expect_all_verified(first);
    cr_assert_str_eq(sql("SELECT problem FROM entries WHERE type LIKE 'conv%' AND id NOT IN "
                         "(SELECT entry FROM plans)"),
                     "");

    daemon_stop(SIGKILL);
    start_gpu_daemon(NULL);
    json_t *second = json_of(GPU_CLI("warm", SHIPPED_LISTS), 0);
    expect_all_verified(second);
    cr_assert_eq(int_at(second, "cached"), int_at(first, "problems"));
    cr_assert_eq(stat_of("workers_started"), 0);
}

Test(tuning, every_type_layout_and_precision)
{
    require_gpu(NULL);
    expect_all_verified(json_of(GPU_CLI("warm", in_build("tests/coverage.txt")), 0));
}

Test(tuning, awkward_shapes)
{
    require_gpu(NULL);
    expect_all_verified(json_of(GPU_CLI("warm", LIST("awkward")), 0));
}

Test(tuning, thirty_two_clients_cause_one_job)
{
    struct run clients[32];

    require_gpu(NULL);
    for (size_t i = 0; i < 32; i++)
        clients[i] = GPU_CLI_START(
            "tune", "conv_forward x=64x96x28x28 k=96 filter=3x3 dtype=f16 layout=nhwc");
    json_t *first = json_of(run_wait(clients[0]), 0);
    for (size_t i = 1; i < 32; i++)
        cr_assert(json_equal(json_at(json_of(run_wait(clients[i]), 0), "candidates"),
                             json_at(first, "candidates")));
    cr_assert(true_at(first, "verified"));
    cr_assert_eq(stat_of("jobs_started"), 1);
}

static bool has_note(json_t *answer, const char *note)
{
    json_t *value;
    size_t i;

    json_array_foreach (json_at(answer, "notes"), i, value)
        if (strcmp(json_string_value(value), note) == 0)
            return true;
    return false;
}

Test(tuning, constraints_are_answered_from_the_one_ranking)
{
    static const char *const problems[] = {
        "conv_backward_filter x=32x64x28x28 k=64 filter=3x3 pad=1",
        "legacy_conv_backward_filter x=32x64x28x28 k=64 filter=3x3 pad=1",
        "matmul m=512 n=512 k=25088 trans=nt",
    };

    require_gpu(NULL);
    for (size_t i = 0; i < 3; i++) {
        cr_assert(has_note(json_of(GPU_CLI("tune", problems[i]), 0), "tf32"));
        int64_t jobs = stat_of("jobs_started");
        json_t *strict = json_of(GPU_CLI("get", problems[i], "--no-tf32", "--deterministic"), 0);
        cr_assert(!has_note(strict, "tf32") && !has_note(strict, "nondeterministic"));
        cr_assert_lt(json_real_value(json_at(strict, "candidates.0.error")), 1e-4);
        cr_assert_eq(int_at(json_of(GPU_CLI("get", problems[i], "--workspace-limit=0"), 0),
                            "workspace_bytes"),
                     0);
        cr_assert_eq(stat_of("jobs_started"), jobs);
    }
}

/* ConvNeXt's first layer. cuDNN 9.19 suggests engines for it that add up split sums in bf16. */
Test(tuning, rounding_without_a_note_bans_nothing)
{
    require_gpu(NULL);
    json_t *answer = json_of(
        GPU_CLI(
            "tune",
            "conv_backward_filter x=64x3x224x224 k=96 filter=4 stride=4 dtype=bf16 layout=nhwc"),
        0);

    cr_expect_lt(json_real_value(json_at(answer, "candidates.0.error")), 0.035);
    cr_expect_eq(stat_of("bans"), 0, "%s", daemon_log());
    cr_expect_leq(stat_of("workers_started"), 2); /* one only finds the GPU */
}

Test(tuning, more_effort_upgrades_an_entry)
{
    static const char *const problems[] = {
        "conv_forward x=8x32x28x28 k=32 filter=3x3 pad=1 dtype=f64",
        "matmul m=768 n=64 k=512 dtype=f64",
        "transpose x=64x300x200 perm=0,2,1 dtype=f16",
    };

    require_gpu(NULL);
    for (size_t i = 0; i < 3; i++) {
        json_t *guess = json_of(GPU_CLI("tune", problems[i], "--effort=heuristic"), 0);
        cr_assert(!true_at(guess, "measured") && json_is_null(json_at(guess, "time_us")));
        json_t *quick = json_of(GPU_CLI("tune", problems[i]), 0);
        cr_assert(true_at(quick, "verified") && !true_at(quick, "exhaustive") &&
                  !true_at(quick, "cached"));
        cr_assert(
            true_at(json_of(GPU_CLI("tune", problems[i], "--effort=exhaustive"), 0), "exhaustive"));
        cr_assert(
            true_at(json_of(GPU_CLI("get", problems[i], "--effort=heuristic"), 0), "exhaustive"));
    }
    cr_assert_eq(stat_of("entries"), 4); /* with the convolution's channels-last form */
}

Test(tuning, a_request_for_one_library_extends_the_search)
{
    const char *problem = "matmul m=256 n=128 k=512 trans=tn dtype=f16 epilogue=bias_gelu";
    pretune_request request = PRETUNE_REQUEST_INIT;
    pretune_answer *answer;

    require_gpu(NULL);
    for (request.libraries = PRETUNE_LIBRARY_CUBLASLT; request.libraries; request.libraries /= 2) {
        cr_assert_eq(pretune_ask(open_client(), problem, &request, &answer), PRETUNE_OK, "%s",
                     pretune_error());
        cr_assert(answer->verified && answer->candidates[0]->library == request.libraries);
        pretune_answer_free(answer);
    }
}

Test(tuning, a_shortage_is_named_and_not_stored)
{
    require_gpu(NULL);
    struct run run = GPU_CLI("tune", "matmul m=1000000 n=1000000 k=8 dtype=f16");
    assert_refused(run, 1, "the problem's tensors need 3.6 TiB");
    cr_assert_str_eq(text_at(json_of(run, 1), "status"), "shortage");
    cr_assert_eq(stat_of("entries"), 0);
    assert_exit(GPU_CLI("tune", "matmul m=64 n=64 k=8 dtype=f16"), 0);
}
