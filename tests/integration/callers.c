/* What frameworks other than PyTorch expect of a list, and the settings that no problem has. */
#include <cublas_v2.h>
#include <cudnn_graph.h>
#include <unistd.h>

#include "proto/base/error.h"
#include "tests/support/preloading.h"

PRELOAD_SUITE(callers, 120);

#define CONV "conv_forward x=128x64x56x56 k=64 filter=3x3 pad=1 dtype=f16 layout=nhwc"
#define PRODUCT "matmul m=64 n=64 k=64 trans=tn dtype=e4m3 out_dtype=f32"
#define TOO_OLD 77 /* how the framework ends if the library lacks a function */

static size_t length_of(json_t *results, const char *path)
{
    return json_array_size(json_at(results, path));
}

Test(callers, the_librarys_whole_list_follows_ours_and_any_position_can_be_built)
{
    daemon_start(ARGUMENTS(PROFILE_ARGUMENTS));
    json_t *stock = results_of(RUN(FRAMEWORK, CONV));
    json_t *served = results_of(WAITING(FRAMEWORK, CONV));
    size_t ours = length_of(served, "0.algos") - length_of(stock, "0.algos");

    cr_assert(ours > 0 && ours < 5);
    for (size_t i = 0; i < length_of(stock, "0.algos"); i++)
        cr_expect_eq(int_at(served, format("0.algos.%zu", ours + i)),
                     int_at(stock, format("0.algos.%zu", i)));
    cr_expect(json_equal(results_of(PRELOADED(FRAMEWORK, "torch=beside", CONV)), served));
    for (size_t position = 1; position < 8; position += 3) {
        json_t *again = results_of(PRELOADED(FRAMEWORK, format("position=%zu", position), CONV));
        cr_expect_eq(int_at(again, "0.plan.engine.engineId"),
                     int_at(served, format("0.algos.%zu", position)));
    }
}

/* The lock is edited, so that all that is offered needs a gigabyte. */
Test(callers, a_search_that_is_short_of_memory_keeps_one_of_the_librarys_plans)
{
    const char *lock = in_folder("lock");

    daemon_start(ARGUMENTS(PROFILE_ARGUMENTS));
    json_t *roomy = results_of(WAITING("--lock", lock, FRAMEWORK, "torch=benchmark", CONV));
    cr_expect_eq(length_of(roomy, "0.built"), length_of(roomy, "0.algos"));

    assert_exit(
        RUN("sed", "-i", "s/\"workspace_bytes\": [0-9]*/\"workspace_bytes\": 1000000000/g", lock),
        0);
    json_t *tight = results_of(PRELOADED("--lock", lock, FRAMEWORK, "torch=benchmark", CONV));
    cr_expect_eq(length_of(tight, "0.built"), length_of(tight, "0.algos") + 1);
}

/* With no GPU the library's own call then fails, but the preload has read the query. */
static bool is_captured(const char *setting)
{
    CLI("run", "--no-daemon", "--record", in_folder("record"), FRAMEWORK, setting, PRODUCT);
    return *read_text(in_folder("record"));
}

Test(callers, a_product_with_a_scale_mode_or_emulation_is_left_to_the_library)
{
    static const int scale_modes[] = {31, 32, 33, 34, 35, 37};

    cr_expect(is_captured("set=0"));
    for (size_t i = 0; i < COUNT_OF(scale_modes); i++)
        cr_expect_not(is_captured(format("set=%d", scale_modes[i])), "%d", scale_modes[i]);
    setenv("CUBLAS_EMULATE_SINGLE_PRECISION", "0", 1);
    cr_expect(is_captured("set=0"));
    setenv("CUBLAS_EMULATE_SINGLE_PRECISION", "1", 1);
    cr_expect_not(is_captured("set=0"));
}

Test(callers, a_product_that_is_to_be_batch_invariant_is_left_to_the_library)
{
    setenv("CUBLAS_BATCH_INVARIANCE_FLAGS", "0", 1);
    cr_expect(is_captured("set=0"));
    setenv("CUBLAS_BATCH_INVARIANCE_FLAGS", "8", 1);
    cr_expect_not(is_captured("set=0"));
}

static int64_t count_not_captured(struct run run)
{
    run.exit_code = 0;
    return json_integer_value(
        json_object_get(json_at(summary_of(run), "stepped_aside"), "not_captured"));
}

Test(callers, a_query_for_a_stream_is_left_to_the_library_and_counted)
{
    struct run stock = RUN(FRAMEWORK, "for_stream", PRODUCT);

    if (stock.exit_code == TOO_OLD)
        SKIP("needs a cuBLASLt with cublasLtMatmulAlgoGetHeuristicForStream");
    struct run run = PRELOADED("--no-daemon", FRAMEWORK, "for_stream", PRODUCT);
    assert_refused(run, stock.exit_code, stock.err);
    cr_expect_eq(count_not_captured(run), 1);
    cr_expect_eq(count_not_captured(PRELOADED("--no-daemon", FRAMEWORK, PRODUCT)), 0);
}

Test(callers, a_product_on_a_handle_with_other_arithmetic_is_left_to_the_library_and_counted)
{
    /* Older headers lack the modes of emulation. */
    enum {
        F32_EMULATED = 4,
        F64_EMULATED = 8
    };
    static const struct {
        const char *dtype;
        int math, sm_count;
        int64_t counted;
    } cases[] = {{"f32", CUBLAS_DEFAULT_MATH, 0, 0},  {"f32", CUBLAS_TF32_TENSOR_OP_MATH, 0, 0},
                 {"f64", CUBLAS_DEFAULT_MATH, 0, 0},  {"f32", F32_EMULATED, 0, 1},
                 {"f64", F64_EMULATED, 0, 1},         {"f64", F32_EMULATED | F64_EMULATED, 0, 1},
                 {"f64", CUBLAS_PEDANTIC_MATH, 0, 1}, {"f32", CUBLAS_DEFAULT_MATH, 64, 1}};
    const char *folder = make_libraries("libraries", "tests/stand-ins/blas.so");

    cr_assert(symlink("libcudnn.so.9", format("%s/libcublas.so.13", folder)) == 0 &&
              symlink("libcudnn.so.9", format("%s/libcuda.so.1", folder)) == 0);
    setenv("LD_LIBRARY_PATH", folder, 1);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct run run =
            PRELOADED("--no-daemon", "--record", in_folder("record"), in_build("tests/gemm-caller"),
                      cases[i].dtype, format("%d", cases[i].math), format("%d", cases[i].sm_count));
        cr_expect_str_eq(run.out, "product\nproduct\nproduct\n", "case %zu: %s", i, run.err);
        cr_expect_eq(count_not_captured(run), cases[i].counted, "case %zu: %s", i, run.err);
        cr_expect_eq(!*read_text(in_folder("record")), cases[i].counted, "case %zu", i);
        if (!cases[i].counted)
            cr_expect_eq(int_at(CLI_JSON("last"), "lines.0.calls"), 3, "case %zu", i);
    }
}

#define LIMIT format("limit=%d", CUDNN_ATTR_ENGINEHEUR_SM_COUNT_TARGET)

/* With this limit cuDNN 9.19 suggests nothing, and the program fails. */
Test(callers, a_query_with_a_limit_gets_the_librarys_answer)
{
    struct run stock = RUN(FRAMEWORK, LIMIT, CONV);

    daemon_start(ARGUMENTS(PROFILE_ARGUMENTS));
    assert_exit(CLI("tune", CONV), 0);
    struct run run = PRELOADED(FRAMEWORK, LIMIT, CONV);
    assert_exit(run, stock.exit_code);
    cr_expect_str_eq(run.out, stock.out);
    cr_expect_eq(count_not_captured(run), 1);
}

Test(callers, a_fallback_query_with_a_limit_is_not_made_anew_without_it)
{
    json_t *unlimited = results_of(RUN(FRAMEWORK, "fallback", CONV));
    json_t *stock = results_of(RUN(FRAMEWORK, LIMIT, "benchmark", CONV));

    daemon_start(ARGUMENTS(PROFILE_ARGUMENTS));
    assert_exit(CLI("ban", CONV, format("--engine=%d", (int)int_at(unlimited, "0.fallback.0"))), 0);
    struct run run = WAITING(FRAMEWORK, LIMIT, "benchmark", CONV);
    cr_expect(json_equal(json_at(results_of(run), "0.fallback"), json_at(stock, "0.fallback")));
    cr_expect_eq(count_not_captured(run), 1);
}

Test(callers, a_loaded_plan_tells_its_workspace_for_a_variant_pack)
{
    const char *nchw = "conv_forward x=128x64x56x56 k=64 filter=3x3 pad=1 dtype=f16";

    if (RUN(FRAMEWORK, "workspace", nchw).exit_code == TOO_OLD)
        SKIP("needs cuDNN 9.23");
    daemon_start(ARGUMENTS(PROFILE_ARGUMENTS));
    int64_t bytes = int_at(CLI_JSON("tune", nchw), "workspace_bytes");
    struct run run = PRELOADED(FRAMEWORK, "workspace", nchw);
    cr_assert(bytes > 0 && int_at(summary_of(run), "plans_loaded") == 1);
    cr_expect_eq(int_at(results_of(run), "0.plan.workspace_bytes"), bytes);
}
