/* PyTorch programs at input sizes that no run has met. */
#include "tests/gpu/fixture.h"
#include "tests/support/preloading.h"

PRELOAD_SUITE(new_sizes, 400);

#define CASES(...) "python3", in_build("tests/size_cases.py"), __VA_ARGS__

/* Runs the cases after a first step of attention, and returns how many shapes were moved. */
#define MOVED_IN(...) moved_in(PRELOADED("--frozen", CASES("prefers_cudnn", __VA_ARGS__)))

static int64_t moved_in(struct run run)
{
    if (strstr(run.out, "other"))
        SKIP("this PyTorch does not prefer cuDNN's attention here");
    return int_at(summary_of(run), "attention_moved");
}

Test(new_sizes, attention_at_new_lengths_is_right_and_keeps_its_layout)
{
    require_python("torch");
    cr_expect_eq(MOVED_IN("changing_lengths"), 6);
}

Test(new_sizes, cudnn_keeps_attention_that_is_picked_captured_or_compiled)
{
    require_python("torch");
    cr_expect_eq(MOVED_IN("picked_backend", "captured", "compiled"), 1);
}

Test(new_sizes, a_length_that_recurs_returns_to_cudnn_between_checkpointed_steps)
{
    require_python("torch");
    cr_expect_eq(MOVED_IN("checkpointed"), 1);
    cr_expect_eq(MOVED_IN("checkpointed_reentrant"), 1);
}

Test(new_sizes, depthwise_convolutions_are_right_and_compiled_once_at_most)
{
    require_python("torch");
    struct run run = PRELOADED("--frozen", CASES("depthwise"));

    cr_expect_leq(int_at(summary_of(run), "plans_compiled"), 3L * 16, "%s", run.err);
    cr_expect_geq(int_at(summary_of(run), "replaced"), 150, "%s", run.err);
    cr_expect_null(json_object_get(json_at(summary_of(run), "stepped_aside"), "not_replaced"));
}

Test(new_sizes, a_small_depthwise_layer_is_compiled_for_its_first_size_only)
{
    const char *conv =
        "conv_forward x=%dx96x28x28 k=96 filter=7 pad=3 groups=96 dtype=bf16 layout=nhwc";

    require_gpu(NULL);
    json_t *summary = summary_of(PRELOADED("--frozen", ON_GPU, "torch=", "shapes=4", conv));
    cr_expect(int_at(summary, "plans_compiled") == 1 && int_at(summary, "replaced") == 3);
}

Test(new_sizes, a_ban_of_our_kernel_leaves_a_new_size_to_cudnn)
{
    const char *conv =
        "conv_forward x=32x96x28x28 k=96 filter=7 pad=3 groups=96 dtype=bf16 layout=nhwc";

    require_gpu(NULL);
    json_t *cold = summary_of(PRELOADED("--frozen", ON_GPU, "torch=", conv));
    cr_expect(int_at(cold, "replaced") == 1 && int_at(cold, "plans_compiled") == 0);
    assert_exit(GPU_CLI("ban", conv, "--engine=pretune_depthwise"), 0);
    assert_exit(CLI("clear"), 0);
    json_t *banned = summary_of(PRELOADED("--frozen", ON_GPU, "torch=", conv));
    cr_expect(int_at(banned, "replaced") == 0 && int_at(banned, "plans_compiled") == 1);
}

Test(new_sizes, a_kernel_that_was_verified_at_two_sizes_serves_the_others)
{
    require_python("torch");
    json_t *first = summary_of(PRELOADED("--frozen", CASES("dilated_first")));
    assert_exit(CLI("warm", "--missed"), 0);
    struct run later = PRELOADED("--frozen", CASES("dilated_later"));

    cr_expect_geq(int_at(first, "plans_compiled"), 2);
    cr_expect_leq(int_at(summary_of(later), "plans_compiled"), int_at(first, "plans_compiled") / 2,
                  "%s%s", later.err, CLI("list").out);
    cr_expect_geq(int_at(summary_of(later), "plans_loaded"),
                  3 * int_at(first, "plans_compiled") / 2);
}
