/* pretune explain. */
#include <signal.h>

#include "tests/support/harness.h"
#include "tests/support/script.h"

SUITE(explain, 60);

#define CONV(x, rest) format("conv_forward x=%s k=64 filter=3x3 pad=1 %s", x, rest)

Test(explain, each_candidate_has_a_bar_and_a_verdict)
{
    daemon_start(ARGUMENTS(SCRIPTED_ARGUMENTS));
    assert_exit(CLI("tune", CUED(CUE_WRONG)), 0);
    json_t *explained = CLI_JSON("explain", CUED(CUE_WRONG), "--deterministic");
    static const char *const verdicts[] = {"the request excludes nondeterministic",
                                           "served",
                                           "33.3% slower",
                                           "banned: wrong values",
                                           "not tried: ",
                                           "not tried until a request needs it"};

    for (size_t i = 0; i < sizeof verdicts / sizeof verdicts[0]; i++)
        cr_expect_str_eq(text_at(explained, format("candidates.%zu.verdict", i)), verdicts[i]);
    cr_expect_str_eq(text_at(explained, "algo"), "tf32");
    cr_expect_float_eq(json_real_value(json_at(explained, "gain")), 4.0 / 3, 1e-6);

    const char *text = CLI("explain", CUED(CUE_WRONG), "--workspace-limit=1KiB").out;
    assert_contains(text, "2.0 us  ############  ");
    assert_contains(text, "4.0 us  ########################  ");
    assert_contains(text, "over the workspace limit of 1.0 KiB");
    assert_contains(CLI("explain", CUED(CUE_WRONG)).out, "2.00x over the heuristic's choice");
    cr_expect(stat_of("hits") == 0 && stat_of("misses") == 1);
}

Test(explain, the_phases_add_up_to_the_tuning_time)
{
    const char *name;
    json_t *ms;
    double sum_ms = 0;

    daemon_start(ARGUMENTS(PROFILE_ARGUMENTS));
    assert_exit(CLI("tune", CONV("8x64x28x28", "")), 0);
    daemon_stop(SIGKILL);
    daemon_start(ARGUMENTS(PROFILE_ARGUMENTS));
    json_t *explained = CLI_JSON("explain", CONV("8x64x28x28", ""));
    json_object_foreach (json_at(explained, "phases"), name, ms)
        sum_ms += json_real_value(ms);
    cr_expect_float_eq(sum_ms, json_real_value(json_at(explained, "tuning_ms")), 0.01);
    cr_expect_gt(json_real_value(json_at(explained, "phases.heuristics_ms")), 0);
    cr_expect_gt(json_real_value(json_at(explained, "phases.plan_building_ms")), 0);
    cr_expect_eq(json_real_value(json_at(explained, "phases.timing_ms")), 0);
    cr_expect(json_is_null(json_at(explained, "gain")));
}

Test(explain, a_miss_shows_how_the_nearest_entry_differs)
{
    daemon_start(ARGUMENTS(PROFILE_ARGUMENTS));
    cr_expect(json_is_null(
        json_at(json_of(CLI("--json", "explain", CONV("8x64x28x28", "")), 3), "nearest")));
    assert_exit(CLI("tune", CONV("128x64x56x56", "")), 0);
    assert_exit(CLI("tune", CONV("8x64x28x28", "dtype=f16 layout=nhwc")), 0);
    assert_exit(CLI("tune", CONV("9x64x28x28", "")), 0);

    json_t *missed = json_of(CLI("--json", "explain", CONV("8x64x28x28", "")), 3);
    json_t *expected =
        json_pack("[{ss ss ss}]", "name", "x", "asked", "8x64x28x28", "nearest", "9x64x28x28");
    cr_expect(json_equal(json_at(missed, "nearest.differences"), expected));
    json_decref(expected);
    assert_contains(CLI("explain", CONV("9x64x28x28", "align=16")).out, "(default)");

    daemon_stop(SIGTERM);
    daemon_start(ARGUMENTS("--device-profile", in_build("share/pretune/devices/h200.json")));
    missed = json_of(CLI("--json", "explain", CONV("128x64x56x56", "")), 3);
    cr_expect_eq(json_array_size(json_at(missed, "nearest.differences")), 1);
    assert_contains(text_at(missed, "nearest.differences.0.nearest"), "H100");
}

Test(explain, an_entry_that_falls_short_is_shown_with_the_reason)
{
    daemon_start(ARGUMENTS(SCRIPTED_ARGUMENTS));
    assert_exit(CLI("tune", CUED(CUE_PLAIN)), 0);
    struct run run = CLI("explain", CUED(CUE_PLAIN), "--effort=exhaustive");
    assert_exit(run, 3);
    assert_contains(run.out, "less effort (quick) than is asked for (exhaustive)");
    assert_contains(run.out, "atomic");
}
