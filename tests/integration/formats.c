/* Other tools' lists, and how a file's format is found. tests/integration/cudnn_logs.c has cuDNN's.
 */
#include <unistd.h>

#include "tests/support/lists.h"

SUITE(formats, 120);

#define REAL "../shared/data/formats/"
#define DRIVER "./bin/MIOpenDriver "
#define SMALL DRIVER "conv -n 2 -c 4 -H 8 -W 8 -k 6 "
#define SMALL_WORDS " x=2x4x8x8 k=6 filter=3"

#define LOGGED "MIOpen(HIP): Command [LogCmdConvolution] " SMALL

#define SCALED "ScaledGemmTunableOp_Float8_e4m3fn_Float8_e4m3fn_BFloat16_TN,tn_16_32_64_ld_64_64_16"
#define CUDA_SCALED(scales, rest) \
    SCALED "_a_Float8_e4m3fn_b_Float8_e4m3fn_c_BFloat16_as_Float_bs_Float_" scales rest
#define PER_TENSOR "ast_0_bst_0_dscale_0_fast_0"

#define LT "[2026-01-02 03:04:05][cublasLt][7]"
#define LT_MATRICES(b)                                                                       \
    "Adesc=[type=R_16F rows=32 cols=8 ld=40] Bdesc=[type=R_16F rows=32 cols=16 ld=32" b "] " \
    "Cdesc=[type=R_16F rows=8 cols=16 ld=8] Ddesc=[type=R_16F rows=8 cols=16 ld=8] "
#define LT_OPERATION(more) \
    "computeDesc=[computeType=COMPUTE_32F scaleType=R_32F transa=OP_T" more "]"
#define LT_TRACE(b, more) LT "[Trace][cublasLtMatmul] " LT_MATRICES(b) LT_OPERATION(more) "\n"
#define LT_WORDS "matmul m=8 n=16 k=32 trans=tn dtype=f16 lda=40"

static void require_real_files(void)
{
    if (access(REAL, R_OK) != 0) {
        harness_tear_down();
        cr_skip_test("needs " REAL);
    }
}

Test(formats, real_logs_give_the_layers_that_were_run)
{
    const char *plane = "x=4x8x32x32 k=16 filter=3 pad=1 dtype=f16 layout=nhwc\n";
    const char *volume = "x=2x4x5x17x17 k=8 filter=1x3x3 stride=1x2x2 dilation=1x2x2 groups=2\n";
    const char *products =
        "matmul m=384 n=64 k=256 trans=tn dtype=bf16 epilogue=bias\n"
        "matmul m=256 n=64 k=384 dtype=bf16\nmatmul m=256 n=384 k=64 dtype=bf16\n"
        "matmul m=40 n=32 k=48 dtype=f16 batch=6\n";

    require_real_files();
    for (int is_legacy = 0; is_legacy < 2; is_legacy++) {
        const char *type = is_legacy ? "legacy_conv" : "conv";
        const char *log = format(REAL "cudnn-%s-api.log.gz", is_legacy ? "legacy" : "graph");
        const char *expected =
            format("%s_forward %s%s_backward_data %s%s_backward_filter %s%s_forward %s", type,
                   plane, type, plane, type, plane, type, volume);
        expect_only(CLI("problems", log), expected);
        /* The runs alone, as at the end of a long log. */
        expect_only(
            SHELL(
                "gzip -dc $1 | awk '/^I!/ { keep = /cudnn(BackendExecute\\(|Convolution)/ } keep' |"
                "$0 problems -",
                log),
            expected);
    }
    expect_only(CLI("problems", REAL "cublaslt.log"), products);
    expect_only(CLI("problems", REAL "tunableop-untuned.csv"), products);
}

Test(formats, real_miopen_lists)
{
    require_real_files();
    struct run run = CLI("problems", REAL "miopen-alexnet.txt", REAL "miopen-mobilenet.txt");
    assert_exit(run, 0);
    cr_expect_eq(count_lines(run.out), 5 + 20);
    assert_contains(run.out, "conv_forward x=4x3x224x224 k=64 filter=11x11 pad=2 stride=4 ");
    run = CLI("problems", REAL "miopen-resnet50.txt");
    assert_exit(run, 0);
    assert_contains(run.out, "conv_backward_filter x=256x512x7x7 k=512 filter=3x3 pad=1 ");
}

Test(formats, miopen_directions_are_a_mask)
{
    static const char *const names[] = {"forward", "backward_data", "backward_filter"};

    for (int mask = 0; mask < 8; mask++) {
        const char *expected = "";
        for (int bit = 0; bit < 3; bit++)
            if (mask == 0 || mask >> bit & 1)
                expected = format("%sconv_%s" SMALL_WORDS "\n", expected, names[bit]);
        expect_problems(format(SMALL "-F %d", mask), expected);
        if (mask == 0)
            expect_problems(SMALL, expected);
    }
}

Test(formats, miopen_options)
{
    static const char *const cases[][2] = {
        {DRIVER "conv -F 1", "conv_forward x=100x3x32x32 k=32 filter=3"},
        {"convbfp16 -n 2 -c 4 -H 9 -W 11 -k 6 -y 3 -x 5 -p 1 -q 2 -u 2 -v 3 -l 2 -j 1 -g 2 -F 1 -t "
         "1",
         "conv_forward x=2x4x9x11 k=6 filter=3x5 pad=1x2 stride=2x3 dilation=2x1 groups=2 "
         "dtype=bf16"},
        {SMALL "-_ 3 -! 7 -@ 2 -$ 1 -# 2 -^ 3 --forw=1 2>&1 | tee out",
         "conv_forward x=2x4x7x8x8 k=6 filter=2x3x3 pad=1x0x0 stride=2x1x1 dilation=3x1x1"},
        {LOGGED "-F 1 -t 1 -I NHWC -f NHWC -O NHWC # last",
         "conv_forward" SMALL_WORDS " layout=nhwc"},
        {SMALL "-F 1 --out_layout NHWC", "conv_forward" SMALL_WORDS " y_strides=216,1,36,6"},
        {SMALL "-F 1 -y 5 -v 2 -z same",
         "conv_forward x=2x4x8x8 k=6 filter=5x3 pad=2x0 stride=1x2"},
        {SMALL "-F 1 -p 1 -q 1 -z valid", "conv_forward" SMALL_WORDS},
        {SMALL "-F 1 -l 2 -j 2 -z same", "conv_forward" SMALL_WORDS " dilation=2"},
        {SMALL "-F 1 -m trans -u 2 -v 2 -p 1 -q 1 -Y 1",
         "conv_backward_data x=2x6x16x15 k=4 filter=3 pad=1 stride=2"},
        {SMALL "-F 6 -m trans",
         "conv_forward x=2x6x10x10 k=4 filter=3\nconv_backward_filter x=2x6x10x10 k=4 filter=3"},
    };

    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++)
        expect_problems(cases[i][0], cases[i][1]);
}

Test(formats, miopen_logs_a_transposed_convolutions_channels_for_one_group)
{
    expect_problems(LOGGED "-y 4 -x 4 -p 1 -q 1 -u 2 -v 2 -m trans -g 2 -F 1 -t 1",
                    "conv_backward_data x=2x12x16x16 k=4 filter=4 pad=1 stride=2 groups=2");
    expect_problems(LOGGED "-p 1 -q 1 -u 2 -v 2 -m trans -F 1 -t 1 -Y 1 -X 0",
                    "conv_backward_data x=2x6x16x15 k=4 filter=3 pad=1 stride=2");
    expect_problems(SMALL "-m trans -g 2 -F 1",
                    "conv_backward_data x=2x6x10x10 k=4 filter=3 groups=2");
}

Test(formats, a_miopen_command_goes_on_after_a_backslash_and_not_otherwise)
{
    expect_problems("MIOpenDriver \\\n  conv -n 2 -c 4 \\ \r\n  -H 8 -W 8 \\\n-k 6 -F 1\n"
                    "mkdir -p out\nMIOpenDriver bnorm -n 8 \\\n -c 3\n" SMALL "-F 2\nset -x\n",
                    "conv_forward" SMALL_WORDS "\nconv_backward_data" SMALL_WORDS);
}

Test(formats, a_miopen_command_with_less_than_the_one_before_it_was_cut_short)
{
    const char *start = SMALL "-y 3 -x 3 -p 0 -q 0";
    struct run run =
        CLI("problems",
            write_text("list",
                       format("%s -u 1 -v 1 -l 1 -j 1 -m conv -g 1 -F 1 -t 1\n%s", start, start)));

    assert_refused(run, 2, "list:2: the command lacks the last options of the one before it");
    expect_listed(run, "conv_forward" SMALL_WORDS);
}

Test(formats, tunableop_rows_say_more_than_their_sizes)
{
    static const char *const cases[][2] = {
        {CUDA_SCALED(PER_TENSOR, "_bias_BFloat16,Default,0.01"),
         "m=16 n=32 k=64 trans=tn dtype=e4m3 epilogue=bias"},
        {CUDA_SCALED(PER_TENSOR, "_bias_None"), "m=16 n=32 k=64 trans=tn dtype=e4m3"},
        {"GemmAndBiasTunableOp_Half_NN,nn_8_8_8_ld_8_8_8_act_GELU",
         "m=8 n=8 k=8 dtype=f16 epilogue=bias_gelu"},
        {"GemmAndBiasTunableOp_Half_NN,nn_8_8_8_ld_8_8_8_act_RELU_bias_None",
         "m=8 n=8 k=8 dtype=f16 epilogue=relu"},
        {"GemmAndBiasTunableOp_Half_NN,nn_8_8_8_ld_8_8_8_bias_None", "m=8 n=8 k=8 dtype=f16"},
        /* One column. */
        {"GemmStridedBatchedTunableOp_tf32_TN,tn_48_1_24_B_100_ld_24_7_1",
         "m=48 n=1 k=24 trans=tn batch=100"},
        /* Heads side by side, and then within a tensor that has the values too. */
        {"GemmStridedBatchedTunableOp_Half_TN,tn_100_100_64_B_8_ld_512_1536_100",
         "m=100 n=100 k=64 trans=tn dtype=f16 batch=8 lda=512 ldb=1536 stride_a=64 stride_b=64"},
        {"GemmStridedBatchedTunableOp_Half_NN,nn_64_100_100_B_8_ld_72_100_512",
         "m=64 n=100 k=100 dtype=f16 batch=8 lda=72 ldc=512 stride_c=64"},
        {"GemmStridedBatchedTunableOp_Half_NN,nn_8_8_8_B_2_ld_16_8_8,Default,0.1,BLAS_PARAMS: - { "
         "function: matmul, M: 8, stride_a: 128, stride_b: 0, stride_c: 64 }",
         "m=8 n=8 k=8 dtype=f16 batch=2 lda=16 stride_b=0"},
    };

    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++)
        expect_problems(cases[i][0], format("matmul %s", cases[i][1]));
}

Test(formats, tunableop_rows_of_every_version)
{
    expect_problems(
        "Validator,PT_VERSION,2.4.0\n"
        "GemmTunableOp_float_NT,nt_25_40_64,Gemm_Rocblas_1219,1.262\n"
        "GemmTunableOp_tf32_NN,nn_8_9_10_ld_16_10_8,Default,0.01\n"
        "\"GemmStridedBatchedTunableOp_double_TN\";\"tn_4_5_6_B_7\"\n"
        "[rank0]: GemmAndBiasTunableOp_Half_TN,tn_8_16_32_ld_40_32_8\n"
        "finding fastest for GemmTunableOp_float_NN(nn_1_2_3) out of 2, at most\n"
        "PYTORCH_TUNABLEOP_ENABLED=1, as asked\n"
        "ScaledGemmTunableOp_Float8_e4m3fn_Float8_e5m2_float_TN,tn_16_32_64_ld_64_64_16_rw_0_bias_"
        "None\n",
        "matmul m=25 n=40 k=64 trans=nt compute=f32\nmatmul m=8 n=9 k=10 lda=16 compute=tf32\n"
        "matmul m=4 n=5 k=6 trans=tn dtype=f64 batch=7\n" LT_WORDS " epilogue=bias\n"
        "matmul m=16 n=32 k=64 trans=tn dtype=e4m3 b_dtype=e5m2 out_dtype=f32");
}

Test(formats, cublaslt_traces_and_queries)
{
    expect_problems(
        LT "[Api][cublasLtMatmul] A=0X100 Adesc=0X5610 B=0X100 Bdesc=0X57B0\n" LT
           "[Trace][cublasLtMatrixTransform] A=0X100 Adesc=[type=R_16F rows=1 cols=1 ld=1]\n" LT
           "[Trace][cublasLtHSHMatmul] A=0X7F10 B=0X7F00 " LT_MATRICES("") LT_OPERATION(
               " smCountTarget=132") "\n" LT "[Api][cublasLtMatmulAlgoGetHeuristic]"
                                     " " LT_MATRICES("") "preference=[maxWavesCount=0."
                                                         "0 "
                                                         "minBytesAlignmentB=8]"
                                                         " " LT_OPERATION(" epilogue=EPILOGUE_GELU_"
                                                                          "BIAS biasPointer=0x1040 "
                                                                          "biasDataType=2") "\n",
        LT_WORDS " align=16,256,256\n" LT_WORDS " epilogue=bias_gelu align=256,8,256,64");
}

Test(formats, cublaslt_queries_for_a_stream)
{
    expect_problems(LT "[Api][cublasLtMatmulAlgoGetHeuristicForStream] " LT_MATRICES("")
                        LT_OPERATION(""),
                    LT_WORDS);
}

Test(formats, what_cannot_be_used_is_named_once_with_its_line_and_cause)
{
    static const char *const cases[][2] = {
        {SMALL "-g 3", "groups=3 does not divide the 4 input channels"},
        {SMALL "-F 8", "-F 8 is not a sum"},
        {SMALL "-n two", "-n two is not a whole number"},
        {SMALL "-p", "-p has no value"},
        {SMALL "--batch_size 8", "'--batch_size' is not a known option"},
        {SMALL "-I CHWN", "no problem has -I CHWN"},
        {"MIOpenDriver\u00a0conv -n 1", "a no-break space"},
        {SMALL "-L 4", "vectorized"},
        {SMALL "\\", "ends in a backslash, so it was cut short"},
        {SMALL "\n-y 5 -x 5 -F 1", "goes on in the next line"},
        {DRIVER "conv -n 2 -c 4 -H 8 -W 1\n6 -k 6 -F 1", "goes on in the next line"},
        {DRIVER "conv\nfp16 -n 2", "has no options, so it seems cut short"},
        {SMALL "-y 5", "ends with -y and has no -x"},
        {LOGGED "-y 3 -x 3 -p 1 -q 1", "lacks its -t 1, so it was cut short"},
        {LOGGED "-p 1 -q 1 -u 2 -v 2 -m trans -F 1 -t 1",
         "add it to the line as --trans_output_pad_h"},
        {DRIVER "gemmfp16 -m 8 -n 8 -k 8", "gemmfp16: the commands that can be tuned"},
        {DRIVER "CBAInfer -F 4 -n 1", "CBAInfer: the commands that can be tuned"},
        {SMALL "-m trans -X 1", "--trans_output_pad_w must be less than the stride"},
        {DRIVER "convint8 -n 1", "convint8: the commands that can be tuned"},
        {"GemmTunableOp_c10::complex<float>_NN,nn_1_2_3", "has a type that no matmul problem has"},
        {"GemmTunableOp_Half_NN,nn_1_2", "'nn_1_2' is not a signature"},
        {"GemmTunableOp_Half_NN,nn_8_8_8_ld_4_8_8", "lda=4 is less than"},
        {"ScaledGemmTunableOp_Float8_e4m3fn_Float8_e4m3fn_Half_TN,tn_8_8_8_rw_1_bias_None",
         "each row"},
        {CUDA_SCALED("ast_1_bst_1_dscale_0_fast_0", "_bias_None"), "a scale for each row or block"},
        {CUDA_SCALED("ast_0_bst_3_dscale_0_fast_0", "_bias_None"), "a scale for each row or block"},
        {CUDA_SCALED("ast_0_bst_0_dscale_1_fast_0", "_bias_None"), "a scale for its output"},
        {CUDA_SCALED("ast_0_bst_0_dscale_0_fast_1", "_bias_None"), "fast accumulation"},
        {CUDA_SCALED(PER_TENSOR, "_bias_Half"), "the product's bias is f16"},
        {CUDA_SCALED(PER_TENSOR, "_bias_None_later_1"), "part '_later_1' is not known"},
        {CUDA_SCALED(PER_TENSOR, "_bias_BFlo"), "part '_bias_BFlo' is not known"},
        {CUDA_SCALED(PER_TENSOR, ""), "cut short"},
        {SCALED "_rw_0_bias_None_swz_1_1", "a scale for each block"},
        {SCALED "_a_Half_bias_None", "part '_a_Half_bias_None' is not known"},
        {"GemmTunableOp_float_NN,nn_8_8_8_ld_8_8_8_compute_bf16x9_r", "emulated arithmetic"},
        {"GemmTunableOp_Half_NN,nn_8_*_8_ld_8_8_8", "has a * where a problem needs a size"},
        {"GemmTunableOp_Half_NN,tn_8_8_8", "is not a signature such as nn_M_N_K"},
        {"GemmTunableOp_Half_NN_later,nn_8_8_8", "does not end in NN"},
        {"GemmAndBiasTunableOp_Half_NN,nn_8_8_8_act_SILU", "part '_act_SILU' is not known"},
        {"hipblaslt-bench --api_method c -m 8 -n 8 -k 8", "does not read hipblaslt-bench's"},
        {"./rocblas-bench -f gemm_ex -m 8", "does not read rocblas-bench's"},
        {"I! cuBLAS (v13.1) function cublasStatus_t cublasGemmEx() called:",
         "CUBLASLT_LOG_LEVEL=2"},
        {LT "[Trace][cublasLtMatmul] " LT_MATRICES(
             "") "computeDesc=[computeType=COMPUTE_32F scaleType=R_16F transa=OP_T]",
         "scale type is f16"},
        {LT
         "[Api][cublasLtMatmulDescSetAttribute] attr=MATMUL_DESC_BATCH_INVARIANCE_FLAGS buf=0X10",
         "batch invariance"},
        {LT_TRACE(" order=ORDER_COL32", ""), "no matmul problem has order"},
        {LT_TRACE("", " aScalePointer=0X7F00"), "only one of fp8 may"},
        {LT_TRACE("", " aScaleMode=VEC128_32F"), "no matmul problem has aScaleMode"},
        {LT_TRACE("", " laterSetting=1"), "no matmul problem has laterSetting"},
        {LT_TRACE("", " epilogue=EPILOGUE_DGELU"), "epilogue=EPILOGUE_DGELU"},
        {LT_TRACE("", " epilogue=EPILOGUE_BIAS biasDataType=0"), "bias is f32"},
        {LT_TRACE(" batchCount=2", ""), "the product's B"},
        {LT "[Trace][cublasLtMatmul] A=0X100 Adesc=[type=R_16F rows=3", "cut short"},
    };

    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++)
        expect_named(format("starting\n%s\n%s\n", cases[i][0], cases[i][0]), 2, cases[i][1]);
}

#define LT_PRODUCT(type, a, b, c, more)                                                   \
    LT "[Trace][cublasLtMatmul] Adesc=[type=" type " " a "] Bdesc=[type=" type " " b "] " \
       "Cdesc=[type=R_16F " c "] Ddesc=[type=R_16F " c "] "                               \
       "computeDesc=[computeType=COMPUTE_32F scaleType=R_32F" more "]\n"
#define BY_ROWS " order=ORDER_ROW"

Test(formats, a_row_major_product_is_the_column_major_one_in_the_same_memory)
{
    static const char *const cases[][2] = {
        {LT_PRODUCT("R_16F", "rows=8 cols=32 ld=40" BY_ROWS, "rows=32 cols=16 ld=24" BY_ROWS,
                    "rows=8 cols=16 ld=16" BY_ROWS, ""),
         "matmul m=16 n=8 k=32 trans=nn dtype=f16 lda=24 ldb=40"},
        {LT_PRODUCT("R_16F", "rows=8 cols=32 ld=32" BY_ROWS, "rows=16 cols=32 ld=32" BY_ROWS,
                    "rows=8 cols=16 ld=16" BY_ROWS, " transb=OP_T"),
         "matmul m=16 n=8 k=32 trans=tn dtype=f16"},
        {LT_PRODUCT("R_16F", "rows=8 cols=32 ld=32" BY_ROWS, "rows=32 cols=16 ld=32",
                    "rows=8 cols=16 ld=8", ""),
         "matmul m=8 n=16 k=32 trans=tn dtype=f16"},
        {LT_PRODUCT("R_16F", "rows=8 cols=32 ld=8", "rows=32 cols=16 ld=32",
                    "rows=8 cols=16 ld=16" BY_ROWS, ""),
         "matmul m=16 n=8 k=32 trans=tt dtype=f16"},
    };

    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++)
        expect_only(CLI("problems", write_text("log", cases[i][0])), cases[i][1]);
}

Test(formats, the_scales_of_fp8_are_not_part_of_the_problem)
{
    const char *log = LT_PRODUCT("R_8F_E4M3", "rows=32 cols=16 ld=32", "rows=32 cols=48 ld=32",
                                 "rows=16 cols=48 ld=16",
                                 " transa=OP_T aScalePointer=0X7F10 bScalePointer=0X7F20");

    expect_only(CLI("problems", write_text("log", log)),
                "matmul m=16 n=48 k=32 trans=tn dtype=e4m3 out_dtype=f16");
}

Test(formats, logs_share_a_stream_with_each_other_and_with_any_output)
{
    static const char mixed[] =
        "matmul took 3 ms\r\n{\"step\": 1, \"nodes\": 4}\nRunning MIOpenDriver conv tests\n" DRIVER
        "bnorm -n 8 -c 3\n# " SMALL "\n"
        "\t" SMALL "-F 1\r\n50%\r\0\0{\n" LT_TRACE("", "") "transpose x=2x3 perm=1,0\n";
    const char *path = write_file("mixed", mixed, sizeof mixed - 1);

    expect_only(SHELL("$0 problems - <$1", path),
                "conv_forward" SMALL_WORDS "\n" LT_WORDS "\ntranspose x=2x3 perm=1,0");
    expect_only(
        CLI("problems", "--format", "CuBLASLt-Log", write_text("two", SMALL "\n" LT_TRACE("", ""))),
        LT_WORDS);
}

Test(formats, a_list_of_our_own_has_every_bad_line_named)
{
    struct run run =
        CLI("problems", write_text("own", "matmul m=1\nmatmul m=1\n" LT_WORDS "\n" SMALL));

    assert_refused(run, 2, "own:4: ");
    cr_expect_eq(count_lines(run.err), 3);
    expect_listed(run, LT_WORDS);
    run = SHELL("yes what | head -n 10002 | $0 problems -", NULL);
    assert_refused(run, 2, "<stdin>: and 2 more bad lines");
    assert_contains(run.err, "<stdin>:10000: ");
}

Test(formats, a_bad_line_of_our_own_is_named_among_other_tools_lines_too)
{
    struct run run = CLI(
        "problems", write_text("mixed", "matmul m=8 n=8\n" SMALL "-F 1\n" LT_WORDS "\n"
                                        "matmul m=8 n=8 k=8 dtype=float17\nconv_foward" SMALL_WORDS
                                        "\ngraph [[1]]\ngraph captured\nstep x=3\n"));

    assert_refused(run, 2, "mixed:1: ");
    for (int line = 4; line <= 6; line++)
        assert_contains(run.err, format("mixed:%d: ", line));
    cr_expect_eq(count_lines(run.err), 4, "%s", run.err);
    expect_listed(run, "conv_forward" SMALL_WORDS "\n" LT_WORDS);
}

Test(formats, a_wrong_or_unknown_format_is_said)
{
    const char *path = write_text("list", SMALL);
    struct run unknown = CLI("problems", "--format", "onnx", path, path);

    assert_refused(unknown, 2, "unknown format 'onnx'; the formats are pretune, ");
    cr_expect_eq(count_lines(unknown.err), 1);
    assert_refused(CLI("problems", "--format", "pretune", path), 2, "list:1: ");
    assert_refused(CLI("problems", "--format", "cudnn-log", path), 0,
                   "it holds no problem; cuDNN logs its calls with CUDNN_LOGLEVEL_DBG=3");
}

Test(formats, gzip_is_read_and_a_cut_file_is_an_error)
{
    const char *path = write_text("list", SMALL "-F 1\n");

    expect_only(SHELL("gzip <$1 | $0 problems -", path), "conv_forward" SMALL_WORDS);
    struct run cut = SHELL("gzip <$1 | head -c -12 | $0 problems -", path);
    assert_refused(cut, 2, "<stdin>:1: the gzip data is cut short");
    cr_expect_str_empty(cut.out);
}

Test(formats, every_shipped_list_is_readable)
{
    struct run run = SHELL("$0 problems $1/*.txt", in_build("share/pretune/problems"));

    assert_exit(run, 0);
    cr_expect_str_empty(run.err);
    assert_contains(run.out, "matmul m=14336 n=2048 k=4096 trans=tn dtype=bf16\n");
}
