/* Our own depthwise kernels. Tuning verifies each candidate against the reference, so these tests
 * tune awkward problems and expect that none of ours has failed. */
#include <math.h>

#include "proto/base/error.h"
#include "proto/base/text.h"
#include "tests/gpu/fixture.h"

SUITE(depthwise, 400);

#define OURS "FROM candidates WHERE family = 'pretune_depthwise'"
#define CHANNELS 4
#define SIDE 9

static const char *const shapes[] = {
    "x=2x32x17x19 k=32 groups=32 filter=3 pad=1 dtype=f16",
    "x=2x6x18x13 k=6 groups=6 filter=5 pad=2 stride=2 dtype=bf16",
    "x=3x5x11x23 k=5 groups=5 filter=7 pad=3 stride=2 dtype=f32",
    "x=1x130x40x9 k=130 groups=130 filter=4x6 pad=5x0 post_pad=1x2 dtype=bf16 mode=convolution",
    "x=2x8x12x12 k=8 groups=8 filter=2 stride=2 dtype=f32 align=4",
    "x=2x24x100 k=24 groups=24 filter=4 pad=3 dtype=f16",
    "x=2x7x77 k=7 groups=7 filter=31 pad=15 stride=2 dtype=bf16",
    "x=2x16x30x5 k=16 groups=16 filter=21x1 pad=10x0 dtype=f32",
};

static const char *write_problems(void)
{
    static const char *const types[] = {"forward", "backward_data", "backward_filter"};
    char lines[4096];
    struct text text = text_on(lines, sizeof lines);

    for (size_t i = 0; i < COUNT_OF(shapes); i++)
        for (size_t j = 0; j < COUNT_OF(types); j++)
            text_add(&text, "conv_%s %s layout=nhwc\n", types[j], shapes[i]);
    return write_text("list", lines);
}

Test(depthwise, each_pass_is_right_and_stays_within_its_buffers)
{
    expect_sanitized(write_problems(), "pretune_depthwise");
    cr_expect_str_eq(sql("SELECT count(DISTINCT entry) " OURS " AND outcome = 'ranked'"),
                     format("%zu", 3 * COUNT_OF(shapes)));
    cr_expect_str_eq(
        sql("SELECT count(*) " OURS " AND (outcome IN ('rejected', 'banned') OR notes)"), "0");
}

/* A 2x2 filter runs in the kernel for 3x3, whose other taps are zeros. */
Test(depthwise, an_infinite_input_reaches_only_the_outputs_that_read_it)
{
    float x[SIDE][SIDE][CHANNELS];
    float w[CHANNELS * 4];
    float y[SIDE - 1][SIDE - 1][CHANNELS];
    size_t index = 0;
    pretune_op *op;

    require_gpu(NULL);
    pretune_answer *answer =
        ask_for_all("conv_forward x=1x4x9x9 k=4 groups=4 filter=2 dtype=f32 layout=nhwc");
    while (strcmp(answer->candidates[index]->family, "pretune_depthwise") != 0)
        cr_assert_lt(++index, answer->candidate_count);
    cr_assert_eq(pretune_op_create(the_gpu(), answer, index, &op), PRETUNE_OK);
    for (int i = 0; i < SIDE * SIDE * CHANNELS; i++)
        x[i / CHANNELS / SIDE][i / CHANNELS % SIDE][i % CHANNELS] = w[i % COUNT_OF(w)] = 1;
    x[4][5][1] = INFINITY;
    run_on_host_data(op, (void *[]){x, w, y});
    for (int i = 0; i < (SIDE - 1) * (SIDE - 1) * CHANNELS; i++) {
        int row = i / CHANNELS / (SIDE - 1);
        int column = i / CHANNELS % (SIDE - 1);
        bool reads_it = i % CHANNELS == 1 && (row == 3 || row == 4) && (column == 4 || column == 5);
        cr_expect_eq(y[row][column][i % CHANNELS], reads_it ? INFINITY : 4, "element %d", i);
    }
    pretune_op_destroy(op);
    pretune_answer_free(answer);
}
