/* The rewrites. Tuning verifies each candidate against the reference, so these tests tune awkward
 * problems and expect that each rewrite has been ranked, and none has failed. */
#include "proto/base/error.h"
#include "proto/base/text.h"
#include "tests/gpu/fixture.h"

SUITE(rewrites, 400);

#define OURS "FROM candidates JOIN entries ON entries.id = entry WHERE family = 'pretune_rewrite'"

struct example {
    const char *algo;
    const char *problem;
};

static const struct example examples[] = {
    {"pretune_pad", "matmul m=131 n=67 k=257 dtype=bf16"},
    {"pretune_pad", "matmul m=129 n=130 k=70 trans=tn dtype=f16 epilogue=bias_gelu"},
    {"pretune_pad", "matmul m=64 n=99 k=80 trans=nt batch=3 stride_b=0 dtype=f32"},
    {"pretune_pad", "matmul m=128 n=96 k=104 trans=tt lda=107 ldc=131 dtype=f16 align=2"},
    {"pretune_pad", "matmul m=101 n=103 k=105 dtype=f64"},
    {"pretune_channels_last", "conv_forward x=2x20x13x13 k=30 filter=3 pad=1 dtype=f16"},
    {"pretune_channels_last", "conv_backward_data x=2x32x17x9 k=64 filter=3 stride=2 dtype=f32"},
    {"pretune_channels_last", "conv_backward_filter x=1x16x5x6x7 k=16 filter=3 pad=1 dtype=bf16"},
    {"pretune_channels_last", "conv_forward x=4x32x21x21 k=32 groups=32 filter=5 pad=2 dtype=f16"},
    {"pretune_space_to_depth", "conv_forward x=2x3x37x41 k=24 filter=7 pad=3 stride=2 dtype=bf16"},
    {"pretune_space_to_depth",
     "conv_backward_data x=2x3x32x32 k=32 filter=5 pad=2 stride=2 dtype=f16 layout=nhwc"},
    {"pretune_space_to_depth", "conv_backward_filter x=2x1x9001 k=64 filter=10 stride=5 dtype=f32"},
    {"pretune_wide_windows", "conv_forward x=2x3x35x43 k=20 filter=7 pad=3 stride=2 dtype=f16"},
    {"pretune_wide_windows",
     "conv_backward_filter x=2x2x30x31 k=32 filter=5 dtype=f32 layout=nhwc"},
    {"pretune_pad_groups", "conv_forward x=2x72x13x15 k=72 groups=3 filter=3 pad=1 dtype=bf16"},
    {"pretune_pad_groups",
     "conv_backward_data x=3x20x31x31 k=64 groups=4 filter=3 stride=2 dtype=f16 layout=nhwc"},
    {"pretune_pad_groups",
     "conv_backward_filter x=2x80x9x9 k=48 groups=2 filter=3 pad=1 dtype=f32"},
    {"pretune_product", "conv_forward x=3x64x12x12 k=48 filter=1 dtype=bf16"},
    {"pretune_product", "conv_backward_data x=2x3x56x56 k=96 filter=14 stride=14 dtype=f16"},
    {"pretune_product",
     "conv_backward_filter x=4x64x15x15 k=72 filter=1 stride=2 dtype=bf16 layout=nhwc"},
    {"pretune_forward",
     "conv_backward_data x=2x48x14x15 k=24 groups=3 filter=3x5 pad=1x0 dtype=f16 layout=nhwc"},
    {"pretune_forward",
     "conv_backward_data x=2x12x20x20 k=20 filter=3 dilation=2 pad=1 dtype=f32 mode=convolution"},
};

static const char *write_problems(const struct example *listed, size_t count)
{
    char lines[4096];
    struct text text = text_on(lines, sizeof lines);

    for (size_t i = 0; i < count; i++)
        text_add(&text, "%s\n", listed[i].problem);
    return write_text("list", lines);
}

static void expect_ranked(const struct example *listed, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const char *problem = text_at(json_of(GPU_CLI("get", listed[i].problem), 0), "problem");
        cr_expect_str_neq(sql(format("SELECT count(*) " OURS " AND outcome = 'ranked' "
                                     "AND algo = '%s' AND problem = '%s'",
                                     listed[i].algo, problem)),
                          "0", "%s is not ranked for %s", listed[i].algo, problem);
    }
    cr_expect_str_eq(sql("SELECT coalesce(group_concat(problem || ': ' || reason), '') " OURS
                         " AND outcome IN ('rejected', 'banned')"),
                     "");
}

Test(rewrites, each_is_right_and_stays_within_its_buffers)
{
    expect_within_buffers(write_problems(examples, COUNT_OF(examples)), "pretune_pad");
    expect_ranked(examples, COUNT_OF(examples));
}

Test(rewrites, a_large_product_is_right_in_pieces_that_fit_the_scratch)
{
    static const struct example large[] = {
        {"pretune_pad", "matmul m=40001 n=4001 k=64 trans=tn dtype=bf16 epilogue=bias"},
        {"pretune_pad", "matmul m=64 n=40001 k=4096 trans=nt dtype=f16"},
        {"pretune_pad", "matmul m=1001 n=1000 k=32 batch=130 dtype=f16"},
    };

    require_gpu(NULL);
    assert_exit(GPU_CLI("warm", write_problems(large, COUNT_OF(large))), 0);
    expect_ranked(large, COUNT_OF(large));
    cr_expect_str_eq(
        sql("SELECT min(workspace_bytes) <= 256 << 20 " OURS " GROUP BY entry ORDER BY 1"), "1");
}

Test(rewrites, an_inner_problem_has_an_entry_of_its_own)
{
    require_gpu(NULL);
    assert_exit(GPU_CLI("tune", "conv_forward x=8x32x28x28 k=32 filter=3 pad=1 dtype=f16"), 0);
    json_t *inner = json_of(
        GPU_CLI("get", "conv_forward x=8x32x28x28 k=32 filter=3 pad=1 dtype=f16 layout=nhwc"), 0);
    cr_expect(json_is_true(json_at(inner, "verified")));
}
