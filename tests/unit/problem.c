/* The text form, validation and the canonical form. */
#include <stdlib.h>

#include "proto/types/conv.h"
#include "proto/types/matmul.h"
#include "tests/unit/helpers.h"

/* These are database keys, so no release may spell them otherwise. */
Test(problem, canonical_spellings)
{
    static const char *const cases[][2] = {
        {"conv_forward x=8x3x32x32 k=16 filter=3",
         "conv_forward x=8x3x32x32 k=16 filter=3x3 pad=0 stride=1 dilation=1 groups=1 dtype=f32 "
         "layout=nchw"},
        {"  Legacy_Conv_Backward_Data\tLAYOUT=NWC dtype=Half filter=4 k=64 x=1X32X800 stride=2 "
         "pad=1 # note\r\n",
         "legacy_conv_backward_data x=1x32x1x800 k=64 filter=1x4 pad=0x1 stride=1x2 dilation=1 "
         "groups=1 dtype=f16 layout=nhwc"},
        {"conv_backward_filter x=2x4x5x17x17 k=8 filter=1x3x3 post_pad=0x1x1 groups=2 mode=conv "
         "align=64,8,32",
         "conv_backward_filter x=2x4x5x17x17 k=8 filter=1x3x3 pad=0 post_pad=0x1x1 stride=1 "
         "dilation=1 groups=2 dtype=f32 layout=nchw mode=convolution align=32,8,32"},
        {"conv_forward x=2x2x4x4 k=2 filter=1 x_strides=64,32,8,1",
         "conv_forward x=2x2x4x4 k=2 filter=1x1 pad=0 stride=1 dilation=1 groups=1 dtype=f32 "
         "layout=nchw x_strides=64,32,8,1"},
        {"matmul k=3 n=2 m=1 lda=1 batch=1 stride_a=99 align=1024 compute=tf32",
         "matmul m=1 n=2 k=3 trans=nn dtype=f32"},
        {"matmul m=16 n=32 k=64 trans=TN dtype=fp8 b_dtype=e5m2 out_dtype=f32 epilogue=gelu_bias "
         "batch=2 ldb=80 stride_a=0",
         "matmul m=16 n=32 k=64 trans=tn dtype=e4m3 b_dtype=e5m2 out_dtype=f32 epilogue=bias_gelu "
         "batch=2 stride_a=0 ldb=80"},
        {"matmul m=4 n=4 k=4 compute=f32 align=16",
         "matmul m=4 n=4 k=4 trans=nn dtype=f32 compute=f32 align=16"},
        {"transpose perm=1x0 x=3,5 dtype=uint8", "transpose x=3x5 perm=1,0 dtype=u8"},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++)
        cr_expect_str_eq(canonical(cases[i][0]).text, cases[i][1]);
}

Test(problem, refusals_name_their_cause)
{
    static const char *const cases[][2] = {
        {"", "the problem is empty"},
        {"conv x=1", "\"conv\" is not a problem type; choose from: legacy_conv_forward"},
        {"pooling_forward x=1", "pooling_forward needs window="},
        {"conv_forward x=1x64x8x8 k=10 filter=3 groups=5",
         "groups=5 does not divide the 64 input channels"},
        {"conv_forward x=1x64x8x8 k=10 filter=3 groups=4",
         "does not divide the k=10 output channels"},
        {"conv_forward x=1x1x4x9 k=1 filter=3 dilation=2",
         "spans 5 in spatial dimension 1, more than the 4"},
        {"conv_forward x=8x3 k=1 filter=3", "one to three spatial sizes"},
        {"conv_forward x=1x1x1x1x1x1 k=1 filter=1", "at most 5"},
        {"conv_forward x=1x1x8x8 k=1 filtr=3", "has no word \"filtr\"; it takes: x k filter"},
        {"conv_forward x=1x1x8x8 k=1", "needs filter="},
        {"conv_forward x=1x1x8x8 k=1 filter=3x3x3", "give 2, or one for all"},
        {"conv_forward x=1x1x8x8 k=1 filter=3 stride=0", "not a whole number from 1"},
        {"conv_forward x=1x1x8x8 k=-1 filter=3", "\"-1\" is not a whole number"},
        {"conv_forward x=1x1x8x8 k=1 k=2 filter=3", "k is given twice"},
        {"conv_forward x=1x1x8x8 k = 1 filter=3", "\"k\" is not a name=value word"},
        {"conv_forward x=1x1x8x8 k=1 filter=3 dtype=i8", "choose from: f16 bf16 f32 f64"},
        {"conv_forward x=1x1x8x8 k=1 filter=3 align=24", "not a power of two"},
        {"conv_forward x=1x1x8x8 k=1 filter=3 align=2", "less than the 4 bytes of one f32"},
        {"conv_forward x=2x2x4x4 k=2 filter=1 y_strides=32,16,2,1", "make its elements overlap"},
        {"conv_forward x=2x2x4x4 k=2 filter=1 x_strides=32,16,1", "give 4"},
        {"conv_forward x=1\xc3\x97"
         "3 k=1 filter=1",
         "byte 0xc3 in column 17"},
        {"conv_forward x=1099511627776x1099511627776x1099511627776 k=1 filter=1", "over the limit"},
        {"matmul m=99999999999999999999 n=1 k=1", "not a whole number"},
        {"matmul m=1,024 n=1 k=1", "too many numbers"},
        {"matmul m=8 n=1099511627776 k=1 ldc=1099511627776", "tensor c is over the limit"},
        {"matmul m=8 n=8 k=16 trans=tn lda=8", "lda=8 is less than the 16 rows that A has"},
        {"matmul m=8 n=8 k=8 batch=2 stride_c=8", "overlap"},
        {"matmul m=8 n=8 k=8 dtype=bf16 compute=f16", "choose from: f32"},
        {"matmul m=8 n=8 k=0 epilogue=bias", "an input is empty"},
        {"transpose x=2x3x4 perm=0,1,1", "must name each of x's dimensions, 0 to 2, once"},
        {"transpose x=2x3x4 perm=1,0", "must name each"},
        {"transpose x=1x1x1x1x1x1x1x1x1 perm=0", "at most 8"},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct problem problem;
        struct error error;
        cr_assert(!problem_parse(cases[i][0], &problem, &error), "%s", cases[i][0]);
        cr_expect_eq(error.status, STATUS_INVALID);
        cr_expect(strstr(error.message, cases[i][1]), "%s: %s", cases[i][0], error.message);
    }
}

Test(problem, a_long_line_is_refused_and_a_long_comment_is_not)
{
    static char line[3 * MAX_PROBLEM_BYTES];
    struct problem problem;
    struct error error;

    snprintf(line, sizeof line, "matmul m=1 n=1 k=1 #%*s", 2 * MAX_PROBLEM_BYTES, "");
    cr_expect(problem_parse(line, &problem, &error));
    *strchr(line, '#') = ' ';
    cr_assert(!problem_parse(line, &problem, &error));
    cr_expect(strstr(error.message, "limit of 4096 bytes"));
}

Test(problem, size_one_dimensions_get_pytorchs_strides)
{
    const char *depthwise = "conv_forward x=8x32x9x9 k=32 filter=5 groups=32 layout=nhwc";
    struct problem problem = parsed(depthwise);

    cr_expect_arr_eq(problem.graph.tensors[CONV_W].strides, ((int64_t[]){25, 1, 5, 1}),
                     4 * sizeof(int64_t));
    cr_expect_str_eq(
        canonical("conv_forward x=8x32x9x9 k=32 filter=5 groups=32 layout=nhwc w_strides=25,25,5,1")
            .text,
        canonical(depthwise).text);
    cr_expect_str_eq(canonical("conv_forward x=8x32x9x9 k=32 filter=5 groups=32 "
                               "x_strides=2592,1,288,32 y_strides=800,1,160,32")
                         .text,
                     canonical(depthwise).text);
}

Test(problem, layouts_stay_apart_even_when_the_memory_is_the_same)
{
    cr_expect_str_neq(canonical("conv_forward x=8x32x1x1 k=8 filter=1 layout=nhwc").text,
                      canonical("conv_forward x=8x32x1x1 k=8 filter=1").text);
    cr_expect_str_eq(canonical("conv_forward x=8x1x9 k=1 filter=3 layout=nhwc").text,
                     canonical("conv_forward x=8x1x1x9 k=1 filter=1x3 layout=nhwc").text);
}

/* PyTorch's own graph for this layer, from cuDNN's log. */
Test(problem, a_convolution_is_the_graph_that_pytorch_builds)
{
    struct problem problem =
        parsed("conv_forward x=4x8x32x32 k=16 filter=3 pad=1 dtype=f16 layout=nhwc");
    const struct graph pytorch = {
        .tensor_count = 3,
        .tensors =
            {{"x", 120, DTYPE_F16, 4, {4, 8, 32, 32}, {8192, 1, 256, 8}, 32, false, false},
             {"w", 119, DTYPE_F16, 4, {16, 8, 3, 3}, {72, 1, 24, 8}, 32, false, false},
             {"y", 121, DTYPE_F16, 4, {4, 16, 32, 32}, {16384, 1, 512, 16}, 32, false, false}},
    };

    cr_expect(graph_same_tensors(&problem.graph, &pytorch));
    cr_expect_eq(problem.graph.operations[0].compute, DTYPE_F32);
    cr_expect(!problem.graph.operations[0].conv.flip);
}

Test(problem, matmul_operands_in_blas_terms)
{
    struct problem problem = parsed("matmul m=5 n=6 k=7 trans=tn lda=8 batch=2");
    struct blas_matrix a = matmul_matrix(&problem.graph, MATMUL_A);
    struct blas_matrix b = matmul_matrix(&problem.graph, MATMUL_B);

    cr_expect_arr_eq(&a, (&(struct blas_matrix){7, 5, 8, 2, 40}), sizeof a);
    cr_expect_arr_eq(&b, (&(struct blas_matrix){7, 6, 7, 2, 42}), sizeof b);
}
