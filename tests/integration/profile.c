/* The real worker and the real cuDNN, from a device profile. */
#include <signal.h>

#include "tests/support/harness.h"

SUITE(profile, 120);

#define CONV "conv_backward_filter x=32x32x16x16 k=64 filter=3x3 pad=1"
#define RESNET in_build("share/pretune/problems/resnet50.txt")

Test(profile, an_answer_is_unmeasured_and_then_cached)
{
    daemon_start(ARGUMENTS(PROFILE_ARGUMENTS));
    assert_refused(CLI("get", CONV), 3, "not in the cache");

    json_t *first = CLI_JSON("tune", CONV, "--effort", "exhaustive");
    cr_expect_str_eq(text_at(first, "type"), "conv_backward_filter");
    assert_contains(text_at(first, "algo"), "cudnn_engine_");
    cr_expect_geq(int_at(first, "workspace_bytes"), 0);
    cr_expect(!true_at(first, "measured") && !true_at(first, "verified") &&
              !true_at(first, "exhaustive"));
    cr_expect(json_is_null(json_at(first, "time_us")) && !true_at(first, "cached"));
    cr_expect(true_at(first, "environment.profile"));

    json_t *second =
        CLI_JSON("get", "conv_backward_filter", "pad=1x1", "filter=3", "k=64", "x=32x32x16x16");
    cr_expect(true_at(second, "cached"));
    cr_expect(json_equal(json_at(first, "candidates"), json_at(second, "candidates")));

    json_t *stats = CLI_JSON("stats");
    cr_expect_eq(json_object_size(json_at(stats, "types")), 25);
    cr_expect_eq(int_at(stats, "types.conv_backward_filter.hits"), 1);
    cr_expect_eq(int_at(stats, "types.conv_backward_filter.misses"), 2);
    cr_expect_eq(int_at(stats, "types.pooling_forward.entries"), 0);
    cr_expect_float_eq(json_real_value(json_at(stats, "hit_rate")), 1.0 / 3, 1e-6);
}

Test(profile, a_warmed_model_is_all_hits_after_a_kill)
{
    daemon_start(ARGUMENTS(PROFILE_ARGUMENTS));
    json_t *cold = CLI_JSON("warm", RESNET);
    cr_expect_eq(int_at(cold, "tuned"), 68);
    cr_expect_eq(stat_of("misses"), 68);
    daemon_stop(SIGKILL);

    daemon_start(ARGUMENTS(PROFILE_ARGUMENTS));
    json_t *warm = CLI_JSON("warm", RESNET);
    cr_expect_eq(int_at(warm, "cached"), 68);
    for (int i = 0; i < 68; i++) {
        const char *path = format("results.%d.candidates", i);
        cr_expect(json_equal(json_at(cold, path), json_at(warm, path)));
    }
    json_t *stats = CLI_JSON("stats");
    cr_expect(int_at(stats, "hits") == 68 && int_at(stats, "misses") == 68 &&
              int_at(stats, "entries") == 68);
    cr_expect_eq(int_at(stats, "workers_started"), 0);
    cr_expect_eq(json_array_size(CLI_JSON("list")), 68);
    cr_expect_str_eq(sql("SELECT count(*) FROM winners WHERE time_us IS NULL"), "68");
    cr_expect_str_eq(sql("PRAGMA journal_mode"), "wal");
}

Test(profile, constraints_filter_the_one_ranking)
{
    daemon_start(ARGUMENTS(PROFILE_ARGUMENTS));
    assert_exit(CLI("tune", CONV), 0);
    assert_contains(CLI("get", CONV, "--candidates=99").out, "tf32");
    const char *strict = CLI("get", CONV, "--candidates=99", "--no-tf32", "--deterministic").out;
    assert_contains(strict, "cudnn_engine_");
    cr_expect(!strstr(strict, "tf32") && !strstr(strict, "nondeterministic"), "%s", strict);
    cr_expect_eq(int_at(CLI_JSON("get", CONV, "--workspace-limit=0"), "workspace_bytes"), 0);
    cr_expect_eq(stat_of("jobs_started"), 1);
}

Test(profile, the_winners_plan_is_stored_and_served)
{
    pretune_request request = PRETUNE_REQUEST_INIT;
    pretune_answer *answer;

    daemon_start(ARGUMENTS(PROFILE_ARGUMENTS));
    assert_exit(CLI("tune", CONV), 0);
    daemon_stop(SIGKILL);
    daemon_start(ARGUMENTS(PROFILE_ARGUMENTS));
    request.want_plan = true;
    cr_assert_eq(pretune_ask(open_client(), CONV, &request, &answer), PRETUNE_OK, "%s",
                 pretune_error());
    cr_assert(answer->plan);
    assert_contains(answer->plan, format("\"engineId\":%d,", (int)answer->candidates[0]->algo_id));
    cr_expect_eq(stat_of("plan_hits"), 1);
    pretune_answer_free(answer);
}

Test(profile, another_gpu_model_is_another_key)
{
    daemon_start(ARGUMENTS(PROFILE_ARGUMENTS));
    assert_exit(CLI("tune", CONV), 0);
    daemon_stop(SIGTERM);
    daemon_start(ARGUMENTS("--device-profile", in_build("share/pretune/devices/h200.json")));
    assert_exit(CLI("get", CONV), 3);
    cr_expect_str_eq(text_at(CLI_JSON("tune", CONV), "environment.gpu"), "NVIDIA H200");
    cr_expect_eq(stat_of("entries"), 2);
}

/* Starts a daemon on the H100's profile with another value for the fact, or with NULL none. */
static void start_with_fact(const char *node, const char *fact, json_t *value)
{
    json_t *profile = json_load_file(in_build("share/pretune/devices/h100.json"), 0, NULL);
    const char *path = in_folder(format("%s.json", node));

    json_object_del(profile, fact);
    json_object_set_new(profile, fact, value);
    cr_assert_eq(json_dump_file(profile, path, 0), 0);
    json_decref(profile);
    ON(node, daemon_start(ARGUMENTS("--device-profile", path)));
}

Test(profile, the_answers_do_not_depend_on_the_fact_that_is_filled_in)
{
    static const int bus_bits[] = {5120, 64}; /* the H100's, and the narrowest of any GPU */

    start_with_fact("older", "memoryBusWidth", NULL);
    json_t *filled_in = CLI_JSON("warm", "--effort=exhaustive", RESNET);
    cr_assert_eq(int_at(filled_in, "tuned"), 68);
    for (size_t i = 0; i < sizeof bus_bits / sizeof *bus_bits; i++) {
        start_with_fact(format("%d", bus_bits[i]), "memoryBusWidth", json_integer(bus_bits[i]));
        json_t *given = CLI_JSON("warm", "--effort=exhaustive", RESNET);
        for (int problem = 0; problem < 68; problem++) {
            const char *path = format("results.%d.candidates", problem);
            cr_expect(json_equal(json_at(filled_in, path), json_at(given, path)), "%s", path);
        }
    }
}

Test(profile, no_other_fact_is_filled_in)
{
    start_with_fact("lacking", "l2CacheSize", NULL);
    assert_refused(CLI("tune", CONV), 1, "the device profile");
    cr_expect_eq(stat_of("entries"), 0);
}

Test(profile, awkward_shapes_get_an_answer_or_a_reason)
{
    json_t *result;
    size_t i;

    daemon_start(ARGUMENTS(PROFILE_ARGUMENTS));
    json_t *warmed =
        json_of(CLI("warm", "--json", in_build("share/pretune/problems/awkward.txt")), 1);
    cr_expect_eq(int_at(warmed, "tuned"), 11);
    json_array_foreach (json_at(warmed, "results"), i, result)
        if (strncmp(text_at(result, "problem"), "matmul", 6) == 0)
            assert_contains(text_at(result, "error"), "it needs a GPU");
    assert_refused(CLI("tune", "legacy_" CONV), 1, "it needs a GPU");
}

Test(profile, empty_and_impossible_problems_need_no_worker)
{
    pretune_answer *answer;

    daemon_start(NULL);
    cr_expect_str_eq(text_at(CLI_JSON("tune", "conv_forward x=0x3x8x8 k=4 filter=3"), "algo"),
                     "none");
    cr_expect_str_eq(text_at(CLI_JSON("get", "transpose x=4x0 perm=1,0"), "algo"), "none");
    cr_expect_str_eq(text_at(CLI_JSON("tune", "matmul m=4 n=4 k=0"), "algo"), "zero_fill");
    cr_expect_eq(pretune_ask(open_client(), "conv_forward x=1x1x2x2 k=1 filter=3", NULL, &answer),
                 PRETUNE_INVALID);
    assert_contains(pretune_error(), "the filter spans 3");
    cr_expect_eq(stat_of("workers_started"), 0);
}

Test(profile, without_a_gpu_or_a_profile_it_says_what_to_do)
{
    setenv("CUDA_VISIBLE_DEVICES", "", 1);
    daemon_start(NULL);
    assert_refused(CLI("tune", CONV), 1, "start it with --device-profile");
    cr_expect_eq(stat_of("entries"), 0);
}
