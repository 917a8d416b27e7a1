/* Real results on their way to another daemon. */
#include "tests/support/fleet.h"
#include "tests/gpu/fixture.h"
#include "tests/support/preloading.h"

PRELOAD_SUITE(fleet, 400);

#define COMPILED "conv_forward x=8x96x28x28 k=96 filter=7 pad=3 groups=96 dtype=bf16 layout=nhwc"
#define DYNAMIC \
    "conv_bias_activation x=8x64x14x14 k=64 filter=3 pad=1 dtype=f16 layout=nhwc dynamic=yes"
#define FROZEN(problem) \
    PRELOADED("--frozen", "--strict", in_build("tests/framework"), "gpu", problem)

Test(fleet, every_type_arrives_whole)
{
    const char *types = in_build("share/pretune/problems/types.txt");

    require_gpu(NULL);
    assert_exit(GPU_CLI("warm", types), 0);
    assert_exit(GPU_CLI("tune", DYNAMIC), 0);
    assert_exit(GPU_CLI("tune", "--effort=exhaustive", "matmul m=512 n=32 k=512 dtype=f16"), 0);
    assert_exit(GPU_CLI("pin", "matmul m=512 n=32 k=512 dtype=f16"), 0);
    const char *bundle = export_as("first");

    ON("second", start_gpu_daemon(NULL));
    cr_expect_eq(int_at(CLI_JSON("import", bundle), "kernel_caches"), 1);
    assert_same_file(export_as("second"), bundle);
    cr_expect_eq(int_at(json_of(GPU_CLI("warm", types), 0), "tuned"), 0);
}

Test(fleet, a_program_compiles_nothing_whether_plans_travel_or_are_rebuilt)
{
    require_gpu(NULL);
    assert_exit(GPU_CLI("tune", COMPILED), 0);
    const char *bundle = export_as("bundle");

    for (int rebuilt = 0; rebuilt <= 1; rebuilt++) {
        ON(format("%d", rebuilt), start_gpu_daemon(NULL));
        assert_exit(CLI("import", bundle, rebuilt ? "--no-plans" : "--json"), 0);
        cr_expect(true_at(json_of(GPU_CLI("tune", COMPILED), 0), "cached"));
        json_t *summary = summary_of(FROZEN(COMPILED));
        cr_expect(int_at(summary, "plans_loaded") == 1 && int_at(summary, "plans_compiled") == 0);
    }
}
