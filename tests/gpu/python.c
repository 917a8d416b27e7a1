/* pretune.torch on a real GPU. */
#include "tests/gpu/fixture.h"
#include "tests/support/preloading.h"

PRELOAD_SUITE(python, 400);

#define CASE(name) "python3", "-B", in_build("tests/python_cases.py"), name

static void require_torch(void)
{
    require_gpu(NULL);
    if (RUN("python3", "-c", "import importlib.util as u; assert u.find_spec('torch')").exit_code)
        SKIP("needs a python3 with PyTorch");
}

Test(python, permute_equals_pytorchs)
{
    require_torch();
    struct run run = RUN(CASE("Permute"));
    cr_expect_eq(run.exit_code, 0, "%s", run.err);
    fputs(run.out, stderr);
}

Test(python, a_warmed_module_starts_frozen_with_hits_and_compiles_nothing)
{
    require_torch();
    struct run warm = RUN(CASE("Warm"));
    cr_expect_eq(warm.exit_code, 0, "%s%s", warm.out, warm.err);

    int64_t misses = stat_of("misses");
    json_t *summary =
        summary_of(PRELOADED("--frozen", "--trace", in_folder("trace"), CASE("Step")));
    /* The program asks for determinism, so it takes only the plans. */
    json_object_del(json_at(summary, "stepped_aside"), "deterministic");
    cr_expect_eq(json_object_size(json_at(summary, "stepped_aside")), 0, "%s\nwarmed:\n%s",
                 RUN("grep", "stepped_aside", in_folder("trace")).out, warm.out);
    cr_expect_eq(int_at(summary, "plans_compiled"), 0);
    cr_expect_geq(int_at(summary, "hits"), 10);
    cr_expect_eq(stat_of("misses"), misses);
    cr_expect_gt(stat_of("types.transpose.hits"), 0);
    cr_expect_gt(stat_of("types.matmul.hits"), 0);
    cr_expect_gt(stat_of("types.attention_backward.hits"), 0);
}
