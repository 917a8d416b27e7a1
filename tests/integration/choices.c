/* Knobs, pins, bans and errata, with the real cuDNN and a device profile. */
#include <signal.h>

#include "tests/support/harness.h"

SUITE(choices, 120);

#define CONV "conv_forward x=32x64x28x28 k=64 filter=3x3 pad=1 dtype=f16 layout=nhwc"
/* cuDNN has had this engine since 8.0, and suggests it late. */
#define PLAIN "cudnn_engine_28"

static void start(void)
{
    daemon_start(ARGUMENTS(PROFILE_ARGUMENTS));
}

static void restart(void)
{
    daemon_stop(SIGKILL);
    start();
}

static const char *served(void)
{
    return text_at(CLI_JSON("get", CONV), "algo");
}

static json_t *find(json_t *list, const char *field, const char *value)
{
    json_t *item;
    size_t i;

    json_array_foreach (list, i, item)
        if (strcmp(text_at(item, field), value) == 0)
            return item;
    return NULL;
}

static json_t *ranking(void)
{
    return json_at(CLI_JSON("get", CONV, "--candidates=99"), "candidates");
}

Test(choices, knobs_lists_the_engines_best_first_and_stores_nothing)
{
    start();
    json_t *listed = CLI_JSON("knobs", CONV);
    cr_expect(stat_of("entries") == 0 && stat_of("misses") == 0);
    cr_expect_str_eq(text_at(listed, "engines.0.engine"), text_at(CLI_JSON("tune", CONV), "algo"));
    cr_expect_gt(json_array_size(json_at(listed, "engines")), 10);

    json_t *plain = find(json_at(listed, "engines"), "engine", PLAIN);
    json_t *knob = find(json_at(plain, "knobs"), "name", "use_tex");
    cr_expect_str_eq(text_at(knob, "type"), "bool");
    cr_expect(int_at(knob, "minimum") == 0 && int_at(knob, "maximum") == 1);
    assert_contains(text_at(knob, "description"), "texture");
    cr_expect_str_eq(text_at(listed, "global_knobs.1.name"), "global.workspace_size_limit");
    cr_expect_eq(int_at(listed, "global_knobs.1.default"), 85017493504 / 4);
    assert_contains(CLI("knobs", CONV).out, "0 or 1");
}

Test(choices, a_bad_setting_is_refused_with_what_is_allowed)
{
    static const char *const cases[][3] = {
        {PLAIN, "use_tex=2", "use_tex of cudnn_engine_28 cannot be 2; it takes 0 or 1"},
        {PLAIN, "tile_size=-7", "it takes 0 to "},
        {PLAIN, "tile=1", "has no knob \"tile\"; it has tile_size, use_tex"},
        {PLAIN, "use_tex=0,USE_TEX=1", "is given twice"},
        {PLAIN, "use_tex", "--knob cannot be \"use_tex\""},
        {PLAIN, "use_tex=0.5", "--knob cannot be"},
        {PLAIN, "global.deterministic=2", "it takes 0 or 1"},
        {PLAIN, "global.speed=1", "the global ones are global.benchmarking, "},
        {"999", "use_tex=1", "has no engine \"999\"; it has cudnn_engine_"},
        {"62", "tile_cga_m=16 tile_cga_n=16", "does not take these knobs together"},
    };

    start();
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++)
        assert_refused(CLI("tune", CONV, "--engine", cases[i][0], "--knob", cases[i][1]), 2,
                       cases[i][2]);
    assert_refused(CLI("tune", CONV, "--knob", "use_tex=1"), 2, "needs an engine");
    assert_refused(CLI("ban", CONV), 2, "needs an engine");
    assert_refused(CLI("tune", CONV, "--engine", PLAIN, "--background"), 2, "or queued");
    assert_refused(CLI("knobs", "matmul m=0 n=1 k=1"), 2, "a tensor is empty");
    cr_expect_eq(stat_of("workers_started"), 1);
}

Test(choices, one_choice_is_tried_and_the_cache_stays_as_it_is)
{
    start();
    assert_exit(CLI("tune", CONV), 0);
    json_t *before = CLI_JSON("list");
    json_t *tried = CLI_JSON("tune", CONV, "--engine", "CUDNN_Engine_28", "--knob", "Tile_Size=1",
                             "--knob", "use_tex=true");
    cr_expect_str_eq(text_at(tried, "algo"), PLAIN);
    cr_expect(int_at(tried, "knobs.tile_size") == 1 && int_at(tried, "knobs.use_tex") == 1);
    cr_expect(json_equal(before, CLI_JSON("list")));
}

Test(choices, global_knobs_are_the_constraints)
{
    const char *gradient = "conv_backward_filter x=32x32x16x16 k=64 filter=3x3 pad=1";

    start();
    json_t *by_knob = CLI_JSON("tune", gradient, "--knob", "global.deterministic=1", "--knob",
                               "global.workspace_size_limit=1KiB");
    json_t *by_flag = CLI_JSON("get", gradient, "--deterministic", "--workspace-limit=1KiB");
    cr_expect(json_equal(json_at(by_knob, "candidates"), json_at(by_flag, "candidates")));
    cr_expect_str_neq(text_at(by_knob, "algo"), text_at(CLI_JSON("get", gradient), "algo"));
}

Test(choices, a_pin_holds_until_it_is_undone)
{
    start();
    assert_exit(CLI("tune", CONV), 0);
    json_t *first = json_at(ranking(), "0");
    cr_expect(true_at(CLI_JSON("pin", CONV, "--engine=28", "--knob=tile_size=1"), "pinned"));
    cr_expect_str_eq(served(), PLAIN);
    assert_refused(CLI("ban", CONV, "--engine=28"), 2, "unpin it first");

    /* Through a restart, a clear and another search. */
    restart();
    cr_expect_eq(int_at(CLI_JSON("clear"), "entries"), 0);
    assert_exit(CLI("ban", CONV, "--engine", text_at(first, "algo")), 0);
    assert_exit(CLI("unban", CONV), 0);
    cr_expect_eq(int_at(CLI_JSON("tune", CONV), "knobs.tile_size"), 1);
    cr_expect_str_eq(sql("SELECT algo FROM winners"), PLAIN);
    cr_expect_str_eq(
        sql("SELECT CAST(data AS TEXT) LIKE '%\"engineId\":28,%' FROM plans WHERE place = 0"), "1");

    cr_expect_eq(int_at(CLI_JSON("unpin", CONV), "changed"), 1);
    cr_expect(json_equal(json_at(ranking(), "0"), first));
    cr_expect_eq(int_at(CLI_JSON("unpin", CONV), "changed"), 0);
}

Test(choices, with_no_engine_the_present_answer_is_pinned)
{
    start();
    json_t *pinned = CLI_JSON("pin", CONV, "--workspace-limit=0");
    cr_expect(json_equal(json_at(CLI_JSON("get", CONV), "knobs"), json_at(pinned, "knobs")));
    assert_contains(CLI("list").out, "pinned");
    cr_expect_eq(int_at(CLI_JSON("clear", "--pins"), "entries"), 1);
    assert_exit(CLI("get", CONV), 3);
}

Test(choices, a_request_that_excludes_the_pin_gets_the_ranking)
{
    start();
    cr_assert_gt(int_at(CLI_JSON("pin", CONV, "--engine=1"), "workspace_bytes"), 0);
    cr_expect_eq(int_at(CLI_JSON("get", CONV, "--workspace-limit=0"), "workspace_bytes"), 0);
}

Test(choices, a_ban_holds_until_it_is_undone)
{
    start();
    assert_exit(CLI("tune", CONV), 0);
    json_t *first = json_at(ranking(), "0");
    const char *winner = text_at(first, "algo");
    cr_expect_eq(int_at(CLI_JSON("ban", CONV, "--engine", winner), "changed"), 1);
    cr_expect_eq(int_at(CLI_JSON("ban", CONV, "--engine", winner), "changed"), 0);
    cr_expect_null(find(ranking(), "algo", winner));
    cr_expect_str_eq(sql("SELECT count(data) FROM plans WHERE place = 0"), "1");
    assert_refused(CLI("pin", CONV, "--engine", winner), 1, "is excluded: banned by uid");

    restart();
    cr_expect_eq(int_at(CLI_JSON("unban", CONV, "--engine", PLAIN), "changed"), 0);
    cr_expect_str_neq(served(), winner);
    cr_expect_eq(int_at(CLI_JSON("unban", CONV, "--engine", winner), "changed"), 1);
    cr_expect(json_equal(json_at(ranking(), "0"), first));
    cr_expect_str_eq(sql("SELECT algo FROM winners"), winner);
    cr_expect_eq(stat_of("workers_started"), 0);
}

Test(choices, a_ban_with_knobs_spares_the_rest_of_its_engine_and_outlives_the_entry)
{
    start();
    json_t *first = CLI_JSON("tune", CONV);
    int64_t tile = int_at(first, "knobs.tile_size");
    assert_exit(CLI("ban", CONV, "--engine", text_at(first, "algo"), "--knob",
                    format("tile_size=%d", (int)tile)),
                0);
    assert_exit(CLI("clear"), 0);
    json_t *second = CLI_JSON("tune", CONV);
    cr_expect_str_eq(text_at(second, "algo"), text_at(first, "algo"));
    cr_expect_neq(int_at(second, "knobs.tile_size"), tile);
}

Test(choices, the_library_lists_checks_pins_and_bans)
{
    pretune_knob knobs[] = {{"tile_size", 1}, {"global.benchmarking", 0}};
    pretune_request request = PRETUNE_REQUEST_INIT;
    pretune_engines *engines;
    pretune_answer *answer;
    size_t count;

    start();
    pretune_client *client = open_client();
    cr_assert_eq(pretune_list_engines(client, CONV, NULL, &engines), PRETUNE_OK);
    const pretune_engine *best = engines->engines[0];
    cr_expect_str_eq(best->knobs[0]->name, "tile_size");
    cr_expect(best->knobs[0]->has_default && !best->unusable && engines->global_knob_count == 3);
    cr_expect_eq(pretune_check_knob(engines, PLAIN, "use_tex", 1), PRETUNE_OK);
    cr_expect_eq(pretune_check_knob(engines, PLAIN, "use_tex", 2), PRETUNE_INVALID);
    assert_contains(pretune_error(), "it takes 0 or 1");
    cr_expect_eq(pretune_check_knob(NULL, NULL, "global.benchmarking", 1), PRETUNE_OK);
    pretune_engines_free(engines);

    request.engine = PLAIN;
    request.knobs = knobs;
    request.knob_count = 2;
    cr_assert_eq(pretune_pin(client, CONV, &request, &answer), PRETUNE_OK, "%s", pretune_error());
    cr_expect(answer->candidates[0]->pinned && answer->candidates[0]->algo_id == 28);
    pretune_answer_free(answer);
    cr_expect(pretune_unpin(client, CONV, NULL, &count) == PRETUNE_OK && count == 1);
    cr_expect(pretune_ban(client, CONV, &request, &count) == PRETUNE_OK && count == 1);
    cr_expect_eq(pretune_ask(client, CONV, &request, &answer), PRETUNE_UNSUPPORTED);
    cr_expect(pretune_unban(client, CONV, NULL, &count) == PRETUNE_OK && count == 1);
    cr_expect_eq(pretune_pin(NULL, CONV, NULL, NULL), PRETUNE_INVALID);
}

static const char *errata(const char *rule)
{
    return write_text("errata.json",
                      format("\xef\xbb\xbf{\"version\": 1,\r\n\"rules\": [\r\n\t{%s}]}\r\n", rule));
}

Test(choices, errata_hold_for_what_is_cached_already)
{
    static const struct {
        const char *fields;
        bool excludes;
    } cases[] = {
        {"\"operation\": \"ConvFwd\", \"cudnn_version_start\": 8000, \"cudnn_version_end\": -1",
         true},
        {"\"operation\": \"ConvBwdData\"", false},
        {"\"operation\": \"ConvFwd\", \"cudnn_version_end\": 90000", false},
        {"\"operation\": \"ConvFwd\", \"cudnn_version_start\": 200000", false},
        {"\"operation\": \"ConvFwd\", \"knob\": [\"k2=99\"]", false},
        {"\"operation\": \"convfwd\", \"shape_format\": \"NHWC\", \"input_shape\": [-1, 28, 28, "
         "64]",
         true},
        {"\"operation\": \"ConvFwd\", \"shape_format\": \"NCHW\", \"input_shape\": [-1, 28, 28, "
         "64]",
         false},
        {"\"operation\": \"ConvFwd\", \"filter_shape\": [64, -1, 1, 1]", false},
    };
    /* In f32 the ranking has a second engine, for requests that forbid TF32. */
    const char *conv = "conv_forward x=32x64x28x28 k=64 filter=3x3 pad=1 layout=nhwc";

    start();
    json_t *first = CLI_JSON("tune", conv);
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++) {
        const char *rule =
            format("\"engine\": %d, %s", (int)int_at(first, "algo_id"), cases[i].fields);
        daemon_stop(SIGTERM);
        daemon_start(ARGUMENTS(PROFILE_ARGUMENTS, "--errata", errata(rule)));
        const char *algo = text_at(CLI_JSON("get", conv), "algo");
        cr_expect_eq(strcmp(algo, text_at(first, "algo")) != 0, cases[i].excludes, "%s", rule);
        cr_expect_str_eq(text_at(CLI_JSON("list"), "0.algo"), algo);
    }
}

Test(choices, an_erratum_for_another_operation_holds_for_a_graph_of_one)
{
    const char *problem = "pooling_forward x=8x64x14x14 window=2 index=no layout=nchw";

    start();
    int engine = (int)int_at(CLI_JSON("tune", problem), "algo_id");
    daemon_stop(SIGTERM);
    daemon_start(ARGUMENTS(PROFILE_ARGUMENTS, "--errata",
                           errata(format("\"operation\": \"Resample\", \"engine\": %d", engine))));
    assert_contains(CLI("explain", problem).out, "errata rule 1");
}

Test(choices, errata_keep_a_search_off_an_engines_knobs)
{
    start();
    json_t *first = CLI_JSON("tune", CONV);
    assert_exit(CLI("clear"), 0);
    setenv("CUDNN_ERRATA_JSON_FILE",
           errata(format("\"rule_id\": \"nan\", \"operation\": \"ConvFwd\", \"engine\": \"eng%d\", "
                         "\"knob\": [\"k2=%d\"]",
                         (int)int_at(first, "algo_id"), (int)int_at(first, "knobs.tile_size"))),
           1);
    restart();
    cr_expect_neq(int_at(CLI_JSON("tune", CONV), "knobs.tile_size"),
                  int_at(first, "knobs.tile_size"));
    assert_contains(CLI("explain", CONV).out, "excluded: errata rule 1, nan");

    unsetenv("CUDNN_ERRATA_JSON_FILE");
    restart();
    cr_expect(json_equal(json_at(CLI_JSON("tune", CONV), "knobs"), json_at(first, "knobs")));
}

Test(choices, a_bad_errata_file_stops_the_daemon_and_names_the_cause)
{
    static const char *const cases[][2] = {
        {"\"operation\": \"ConvFwd\"", "rule 1: Object item not found: engine"},
        {"\"operation\": \"ConvFwd\", \"engine\": \"five\"", "must be a number such as 5"},
        {"\"operation\": \"ConvFwd\", \"engine\": 5, \"knob\": [\"k2\"]", "a list such as"},
        {"\"operation\": \"ConvFwd\", \"engine\": 5, \"input_shape\": [1, 2, 3, 4]",
         "shape_format"},
        {"\"operation\": \"ConvFwd \", \"engine\": 5", "\"ConvFwd \" is no operation"},
        {"\"operation\": ", "errata.json:3: "},
    };

    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++)
        assert_refused(
            RUN(in_build("bin/pretuned"), "--db", in_folder("db"), "--errata", errata(cases[i][0])),
            78, cases[i][1]);
    assert_refused(RUN(in_build("bin/pretuned"), "--db", in_folder("db"), "--errata", "/absent"),
                   78, "No such file");
}
