/* The preload runs a replacement in place of an unmodified program's call. Most tests record the
 * program's problems, pin a replacement for each, and then look for those in a run's trace. */
#include "proto/base/error.h"
#include "tests/gpu/fixture.h"
#include "tests/support/preloading.h"

PRELOAD_SUITE(replacements, 400);

#define CASES(...) "python3", in_build("tests/replacement_cases.py"), __VA_ARGS__
#define RECORD(...) summary_of(PRELOADED("--frozen", "--record", in_folder("record"), __VA_ARGS__))
#define TRACED_START(name, ...) PRELOADED_START("--trace", in_folder(name), __VA_ARGS__)
#define TRACED(name, ...) finish(TRACED_START(name, __VA_ARGS__), name)

#define PAD "pretune_pad"
#define USUAL "matmul m=4099 n=256 k=384 "
#define WIDE "matmul m=4099 n=2048 k=1024 "
#define LARGE "matmul m=50257 n=640 k=64 "
#define MAX_PINS 64

/* What to pin for the recorded problems that contain `part`. The first rule that fits counts. */
struct rule {
    const char *part;
    const char *engine; /* if it ends in '_', the best engine whose name starts so */
    bool may_not_run;   /* the preload is free to make the original call */
};

struct pin {
    const struct rule *rule;
    const char *line; /* as recorded */
    json_t *answer;   /* of `pretune pin`, or NULL if that failed */
};

struct pins {
    struct pin items[MAX_PINS];
    size_t count;
};

static const char *engine_for(const struct pin *pin)
{
    const char *engine = pin->rule->engine;

    if (engine[strlen(engine) - 1] != '_')
        return engine;
    assert_exit(GPU_CLI("tune", pin->line), 0);
    json_t *engines = json_at(json_of(GPU_CLI("knobs", pin->line), 0), "engines");
    for (size_t i = 0; i < json_array_size(engines); i++) {
        const char *name = text_at(json_array_get(engines, i), "engine");
        if (strncmp(name, engine, strlen(engine)) == 0)
            return name;
    }
    return engine;
}

static struct pins match_recorded(const struct rule *rules, size_t rule_count)
{
    const char *record = read_text(in_folder("record"));
    char *rest = (char *)format("%s", record);
    struct pins pins = {0};

    for (size_t i = 0; i < rule_count; i++)
        cr_expect(strstr(record, rules[i].part), "no \"%s\" in:\n%s", rules[i].part, record);
    for (const char *line; (line = strsep(&rest, "\n"));) {
        const struct rule *rule = rules;
        while (rule < rules + rule_count && !strstr(line, rule->part))
            rule++;
        cr_assert_lt(pins.count, MAX_PINS);
        if (rule < rules + rule_count)
            pins.items[pins.count++] = (struct pin){.rule = rule, .line = line};
    }
    return pins;
}

static struct pins pin_recorded(const struct rule *rules, size_t rule_count)
{
    struct pins pins = match_recorded(rules, rule_count);
    struct run runs[MAX_PINS];

    for (size_t i = 0; i < pins.count; i++)
        runs[i] = GPU_CLI_START("pin", pins.items[i].line, "--engine", engine_for(&pins.items[i]));
    for (size_t i = 0; i < pins.count; i++) {
        struct run run = run_wait(runs[i]);
        cr_expect_eq(run.exit_code, 0, "cannot pin %s: %s%s", pins.items[i].line, run.out, run.err);
        if (run.exit_code == 0)
            pins.items[i].answer = json_of(run, 0);
    }
    return pins;
}

/* A run that has ended, and its trace. */
struct traced {
    struct run run;
    const char *name;
    json_t *events;
};

static struct traced finish(struct run started, const char *name)
{
    struct run run = run_wait(started);

    cr_expect_eq(run.exit_code, 0, "%s: %s", name, run.err);
    return (struct traced){run, name, json_lines(read_text(in_folder(name)))};
}

/* Says whether a problem that contains `part` was replaced: by `algo`, unless that is NULL. */
static bool was_replaced(struct traced traced, const char *part, const char *algo)
{
    for (size_t i = 0; i < json_array_size(traced.events); i++) {
        json_t *event = json_array_get(traced.events, i);
        if (strcmp(text_at(event, "event"), "replaced") == 0 &&
            strstr(format("%s\n", text_at(event, "problem")), part) &&
            (!algo || strcmp(text_at(event, "algo"), algo) == 0))
            return true;
    }
    return false;
}

static void expect_pins_ran(struct traced traced, const struct pins *pins)
{
    for (const struct pin *pin = pins->items; pin < pins->items + pins->count; pin++) {
        if (!pin->answer || pin->rule->may_not_run)
            continue;
        const char *algo = text_at(pin->answer, "algo");
        cr_expect(was_replaced(traced, format("%s\n", pin->line), algo) ||
                      was_replaced(traced, format("%s\n", text_at(pin->answer, "problem")), algo),
                  "%s: %s did not replace %s", traced.name, algo, pin->line);
    }
}

#define PRODUCTS                                                                             \
    CASES("odd_sizes", "factors", "library_winners", "batches", "biases", "growing_scratch", \
          "pieces", "views", "tf32", "full_precision_sums", "same_bits", "device_pointers",  \
          "small_graph")

Test(replacements, products_are_right_in_every_form_of_call)
{
    static const struct rule rules[] = {
        {.part = "matmul m=640 n=512 ", .engine = "cudnn_engine_"},
        {.part = "matmul m=768 n=512 ", .engine = "cublaslt_algo_"},
        {.part = "epilogue=bias", .engine = PAD},
        {.part = "batch=4", .engine = PAD},
        {.part = "matmul ", .engine = PAD},
    };

    require_python("torch");
    RECORD(PRODUCTS);
    struct pins pins = pin_recorded(rules, COUNT_OF(rules));
    expect_pins_ran(TRACED("products", PRODUCTS), &pins);
    const char *declined = strstr(read_text(in_folder("products")), "not_replaced");
    cr_expect_null(declined, "%.600s", declined);
}

Test(replacements, streams_threads_graphs_and_compiled_code)
{
    static const struct rule rules[] = {
        {.part = USUAL, .engine = PAD},
        {.part = "matmul m=2051 ", .engine = PAD},
        /* These two are first met during a capture. */
        {.part = "matmul m=1027 ", .engine = PAD, .may_not_run = true},
        {.part = LARGE, .engine = PAD, .may_not_run = true},
    };

    require_python("torch");
    RECORD(CASES("cold_capture", "usual", "uncompiled"));
    struct pins pins = pin_recorded(rules, COUNT_OF(rules));
    struct run cold = TRACED_START("cold", CASES("cold_capture"));
    struct traced warm =
        TRACED("warm", CASES("warm_capture", "two_graphs", "streams", "threads", "compiled"));
    finish(cold, "cold");
    expect_pins_ran(warm, &pins);
    cr_expect(was_replaced(warm, LARGE, PAD));
}

#define CONVOLUTIONS                                                                             \
    "channels_last", "convolution_tf32", "space_to_depth", "as_product", "as_forward", "groups", \
        "depthwise"

Test(replacements, convolutions_are_right_under_each_rewrite)
{
    static const struct rule rules[] = {
        {.part = " x=4x3x", .engine = "pretune_space_to_depth"},
        {.part = " x=16x", .engine = "pretune_product"},
        {.part = "conv_backward_data x=8x48x", .engine = "pretune_forward"},
        {.part = " groups=96 ", .engine = "pretune_depthwise"},
        {.part = " groups=3 ", .engine = "pretune_pad_groups"},
        /* The pinned candidate may have a note that cuDNN's first choice lacks. */
        {.part = "filter x=6x128x", .engine = "pretune_channels_last", .may_not_run = true},
        {.part = "conv_", .engine = "pretune_channels_last"},
    };

    require_python("torch");
    RECORD(CASES(CONVOLUTIONS));
    struct pins pins = pin_recorded(rules, COUNT_OF(rules));
    struct run searching = TRACED_START("benchmark-on", CASES("benchmark_on", CONVOLUTIONS));
    expect_pins_ran(TRACED("benchmark-off", CASES(CONVOLUTIONS)), &pins);
    expect_pins_ran(finish(searching, "benchmark-on"), &pins);
}

/* Returns the costliest line of the last run's view whose problem contains `part`. */
static json_t *line_of(json_t *view, const char *part)
{
    json_t *lines = json_at(view, "lines");

    for (size_t i = 0; i < json_array_size(lines); i++)
        if (strstr(text_at(json_array_get(lines, i), "problem"), part))
            return json_array_get(lines, i);
    cr_assert_fail("no \"%s\" in:\n%s", part, CLI("last").out);
    return NULL;
}

static void expect_view_without_time(const char *part)
{
    json_t *line = line_of(CLI_JSON("last"), part);

    cr_expect_str_eq(text_at(line, "state"), "not_tuned");
    cr_expect_str_eq(text_at(line, "ran"), "library");
    cr_expect(json_is_null(json_at(line, "time_us")) && json_is_null(json_at(line, "saved_ms")));
}

static void expect_view_of_replacement(struct traced traced, const char *part, int64_t calls)
{
    json_t *line = line_of(CLI_JSON("last"), part);
    const char *table = CLI("last").out;
    double time_us = json_number_value(json_at(line, "time_us"));
    double library_us = json_number_value(json_at(line, "library_time_us"));

    cr_assert_str_eq(text_at(line, "ran"), "replacement", "%s", table);
    cr_expect(was_replaced(traced, part, text_at(line, "algo")), "%s", table);
    cr_expect_eq(int_at(line, "calls"), calls, "%s", table);
    cr_expect(time_us > 0 && time_us < library_us, "%s", table);
    cr_expect_float_eq(json_number_value(json_at(line, "saved_ms")),
                       (double)calls * (library_us - time_us) / 1e3, 1e-4, "%s", table);
}

/* Both problems are weak spots of the libraries, where a replacement wins by a wide margin. */
Test(replacements, a_miss_is_replaced_once_it_has_been_tuned)
{
    require_python("torch");
    cr_expect_not(was_replaced(TRACED("cold", CASES("wide", "depthwise")), WIDE, NULL));
    expect_view_without_time(WIDE);
    assert_exit(CLI("warm", "--missed"), 0);
    struct traced warm = TRACED("warm", CASES("wide", "depthwise"));
    cr_expect(was_replaced(warm, WIDE, NULL));
    cr_expect(was_replaced(warm, "conv_backward_data x=12x96x56x56 ", NULL));
    expect_view_of_replacement(warm, WIDE, 1);
    /* It is called once directly and once in a capture. The graph's replay is not counted. */
    expect_view_of_replacement(warm, "conv_backward_data x=12x96x56x56 ", 2);
}

static struct run start_with(const char *variable, const char *value, const char *name)
{
    setenv(variable, value, 1);
    struct run run = TRACED_START(name, CASES("wide", "large"));
    unsetenv(variable);
    return run;
}

#define LOCKED "--lock", in_folder("lock"), CASES("wide", "large")

/* Root may write to any file, so this names the copy from which a read-only one is replayed. */
#define WITH_EMPTY_READ_ONLY_LOCK "sh", "-c", "PRETUNE_LOCK=$PRETUNE_RUN/choices exec \"$@\"", "sh"

static void expect_ban_to_hold(const struct pins *pins)
{
    for (size_t i = 0; i < pins->count; i++)
        assert_exit(GPU_CLI("ban", pins->items[i].line, "--engine", PAD), 0);
    struct run locked = TRACED_START("banned-and-locked", LOCKED);
    cr_expect_not(was_replaced(TRACED("banned", CASES("wide", "large")), "", PAD));
    cr_expect_not(was_replaced(finish(locked, "banned-and-locked"), "", PAD));
}

Test(replacements, settings_locks_and_bans_cover_replacements)
{
    static const struct rule rules[] = {
        {.part = WIDE, .engine = PAD},
        {.part = LARGE, .engine = PAD},
    };

    require_python("torch");
    cr_expect_eq(int_at(RECORD("--strict", CASES("wide", "large")), "strict_errors"), 0);
    struct pins pins = pin_recorded(rules, COUNT_OF(rules));

    struct run disabled = start_with("PRETUNE_DISABLE", "matmul", "disabled");
    struct run no_scratch = start_with("PRETUNE_SCRATCH", "0", "no-scratch");
    struct run read_only = TRACED_START("read-only", WITH_EMPTY_READ_ONLY_LOCK, CASES("wide"));
    struct traced first = TRACED("first", LOCKED);
    expect_pins_ran(first, &pins);
    cr_expect_not(was_replaced(finish(disabled, "disabled"), "", NULL));
    cr_expect_not(was_replaced(finish(read_only, "read-only"), "", NULL));
    cr_expect_not(was_replaced(finish(no_scratch, "no-scratch"), LARGE, PAD));

    assert_exit(CLI("clear", "--pins"), 0);
    struct traced replay = TRACED("replay", "--frozen", LOCKED);
    expect_pins_ran(replay, &pins);
    cr_expect_str_eq(replay.run.out, first.run.out);
    expect_ban_to_hold(&pins);
}

/* It takes the whole GPU, and reads how much of it is free. The usual product fits PyTorch's
 * workspace, and needs no scratch. */
Test(replacements, a_job_may_fill_the_memory_and_ended_contexts_keep_none)
{
    static const struct rule rules[] = {
        {.part = USUAL, .engine = PAD},
        {.part = "matmul m=50257 ", .engine = PAD, .may_not_run = true},
    };
    const char *jobs = getenv("PRETUNE_TEST_JOBS");

    require_python("torch");
    if (!jobs || strcmp(jobs, "1") != 0)
        SKIP("needs PRETUNE_TEST_JOBS=1");
    RECORD(CASES("many_contexts", "full_memory"));
    struct pins pins = pin_recorded(rules, COUNT_OF(rules));
    expect_pins_ran(TRACED("full", CASES("full_memory")), &pins);
    cr_expect(was_replaced(TRACED("contexts", CASES("many_contexts")), LARGE, PAD));
}

static void expect_served_after_tuning(const char *name, int64_t problems)
{
    json_t *cold = summary_of(PRELOADED("--frozen", CASES(name)));
    cr_expect_null(json_object_get(json_at(cold, "stepped_aside"), "not_captured"));
    assert_exit(CLI("warm", "--missed"), 0);
    struct run warm = PRELOADED("--strict", CASES(name));
    cr_expect_geq(int_at(summary_of(warm), "hits"), problems, "%s", warm.err);
    cr_expect_eq(json_object_size(json_at(summary_of(warm), "stepped_aside")), 0, "%s", warm.err);
}

Test(replacements, fp8_with_a_scale_for_each_tensor_is_served)
{
    require_python("torch");
    expect_served_after_tuning("scaled_fp8", 2);
    cr_expect_str_eq(sql("SELECT count(*) FROM candidates WHERE outcome = 'banned'"), "0");
}

Test(replacements, row_major_products_are_served_and_replaced)
{
    require_python("torch");
    expect_served_after_tuning("row_major", 16);
    struct run pinned = GPU_CLI("pin", "matmul m=1027 n=384 k=512 dtype=f16", "--engine", PAD);
    assert_exit(pinned, 0);
    cr_expect(
        was_replaced(TRACED("pinned", CASES("row_major")), "m=1027 n=384 k=512 trans=nn", PAD));
    assert_exit(RUN(CASES("row_major_algos")), 0);
}

/* It is not among the other cases, since importing PyTorch loads cuDNN. */
static const char cupy_program[] =
    "import cupy, numpy\n"
    "random = numpy.random.default_rng(0).standard_normal\n"
    "for columns in (4099, 640):\n"
    "    a, b = random((512, 1024)).astype('f2'), random((1024, columns)).astype('f2')\n"
    "    found = cupy.asarray(a).dot(cupy.asarray(b)).get()\n"
    "    expected = a.astype('f8') @ b.astype('f8')\n"
    "    assert abs(found - expected).max() < 2e-3 * abs(expected).max(), columns\n"
    "assert 'libcudnn' not in open('/proc/self/maps').read(), 'cuDNN was loaded'\n";

Test(replacements, cupy_gets_replacements_and_no_cudnn)
{
    static const struct rule rules[] = {
        {.part = "matmul m=4099 ", .engine = PAD},
        {.part = "matmul m=640 ", .engine = "cudnn_engine_", .may_not_run = true},
    };

    require_python("cupy");
    RECORD("python3", "-c", cupy_program);
    struct pins pins = pin_recorded(rules, COUNT_OF(rules));
    expect_pins_ran(TRACED("cupy", "python3", "-c", cupy_program), &pins);
}
