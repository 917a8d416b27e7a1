/* What frameworks other than PyTorch expect of a list, and the settings that no problem has. */
#include "proto/base/error.h"
#include "tests/support/preloading.h"

PRELOAD_SUITE(callers, 120);

#define CONV "conv_forward x=128x64x56x56 k=64 filter=3x3 pad=1 dtype=f16 layout=nhwc"
#define PRODUCT "matmul m=64 n=64 k=64 trans=tn dtype=e4m3 out_dtype=f32"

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
