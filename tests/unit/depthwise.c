/* Which problems our depthwise kernels take, and how their work is divided. */
#include "client/gpu/families/depthwise/depthwise_launch.h"
#include "proto/families/family_table.h"
#include "proto/problem/problem.h"
#include "tests/unit/helpers.h"

#define SHAPE "x=2x8x20x20 k=8 groups=8 layout=nhwc "

static struct problem problem;

static bool supports(const char *line)
{
    struct error error;

    cr_assert(problem_parse(line, &problem, &error), "%s: %s", line, error.message);
    return depthwise_family.supports(&problem);
}

static struct depthwise_launch launch_of(const char *line, int64_t strips, int64_t items)
{
    struct depthwise_launch launch;
    struct choice choice = {0};
    struct error error;

    cr_assert(supports(line), "%s", line);
    choice_set_knob(&choice, DEPTHWISE_STRIPS_KNOB, strips);
    choice_set_knob(&choice, DEPTHWISE_ITEMS_KNOB, items);
    cr_assert(depthwise_launch_of(&problem.graph, &choice, &launch, &error), "%s", error.message);
    return launch;
}

Test(depthwise, what_the_kernels_cannot_compute_is_not_supported)
{
    const char *const lines[] = {
        "conv_forward " SHAPE "filter=9",
        "conv_forward " SHAPE "filter=2x9",
        "conv_forward " SHAPE "filter=3 dilation=2",
        "conv_forward " SHAPE "filter=3 stride=3",
        "conv_forward " SHAPE "filter=3 stride=2x1",
        "conv_forward " SHAPE "filter=3 dtype=f64",
        "conv_forward " SHAPE "filter=3 dynamic=yes",
        "legacy_conv_forward " SHAPE "filter=3",
        "conv_bias_activation " SHAPE "filter=3",
        "conv_forward x=2x8x20x20 k=16 groups=8 layout=nhwc filter=3",
        "conv_forward x=2x8x20x20 k=8 groups=4 layout=nhwc filter=3",
        "conv_forward x=2x8x20x20 k=8 groups=8 layout=nchw filter=3",
        "conv_forward x=2x8x5x5x5 k=8 groups=8 layout=nhwc filter=3",
        "conv_forward x=2x8x99 k=8 groups=8 layout=nhwc filter=33",
    };

    for (size_t i = 0; i < COUNT_OF(lines); i++)
        cr_expect(!supports(lines[i]), "%s", lines[i]);
}

Test(depthwise, a_problem_gets_the_smallest_kernel_that_can_read_its_tensors)
{
    const char *const cases[][2] = {
        {"conv_forward " SHAPE "filter=3 dtype=f16", "same_3x3_f16"},
        {"conv_forward " SHAPE "filter=3 dtype=f16 align=2", "same_7x7_f16"},
        {"conv_forward x=2x7x20x20 k=7 groups=7 layout=nhwc filter=3", "same_7x7_f32"},
        {"conv_forward " SHAPE "filter=4 stride=2 dtype=bf16", "down_5x5_bf16"},
        {"conv_backward_data " SHAPE "filter=7", "same_7x7_f32"},
        {"conv_backward_data " SHAPE "filter=5x1 stride=2", "up_row8_f32"},
        {"conv_backward_filter " SHAPE "filter=1x19 stride=2", "filter_down_row32_f32"},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct depthwise_launch launch = launch_of(cases[i][0], 1, 1);
        cr_expect_str_eq(launch.kernel, cases[i][1]);
    }
}

/* It has 2 images, 3 tiles of 8 columns and 4 strips of 5 rows, and 4 threads take the channels. */
Test(depthwise, a_filter_gradient_has_a_partial_sum_for_each_worker)
{
    struct depthwise_launch launch =
        launch_of("conv_backward_filter " SHAPE "filter=3 pad=1", 4, 5);

    cr_expect(launch.arguments.items == 24 && launch.arguments.workers == 5 && launch.blocks == 1);
    cr_expect_eq(launch.workspace_bytes, sizeof(float) * 5 * 9 * 8);
    cr_expect_eq(launch_of("conv_forward " SHAPE "filter=3 pad=1", 4, 5).workspace_bytes, 0);
}
