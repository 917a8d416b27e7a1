/* No banned engine reaches a program, on any path. With the real cuDNN and a device profile. */
#include <signal.h>

#include "proto/base/error.h"
#include "tests/support/preloading.h"

static void set_up(void)
{
    preloading_set_up(240);
    setenv("MALLOC_PERTURB_", "165", 1);
    daemon_start(ARGUMENTS(PROFILE_ARGUMENTS));
    occupy_gpus();
}

TestSuite(preload_bans, .init = set_up, .fini = preloading_tear_down);

#define CONV "conv_forward x=128x64x56x56 k=64 filter=3x3 pad=1 dtype=f16 layout=nhwc"
#define GRADIENT_3D \
    "conv_backward_data x=2x3x16x56x56 k=64 filter=3x3x3 pad=1 dtype=bf16 layout=nhwc"

static size_t count_in(json_t *results, const char *path, int64_t engine)
{
    json_t *engines = json_at(results, path);
    size_t count = 0;

    for (size_t i = 0; i < json_array_size(engines); i++)
        count += json_integer_value(json_array_get(engines, i)) == engine;
    return count;
}

static size_t length_of(json_t *results, const char *path)
{
    return json_array_size(json_at(results, path));
}

static void ban(int64_t engine)
{
    assert_exit(CLI("ban", CONV, format("--engine=%d", (int)engine)), 0);
}

static void ban_all(json_t *results, const char *path)
{
    for (size_t i = 0; i < length_of(results, path); i++)
        if (i == 0 || int_at(results, format("%s.%zu", path, i)) !=
                          int_at(results, format("%s.%zu", path, i - 1)))
            CLI("ban", CONV,
                format("--engine=%d", (int)int_at(results, format("%s.%zu", path, i))));
}

static void expect_absent(struct run run, int64_t engine)
{
    json_t *results = results_of(run);

    cr_expect_gt(length_of(results, "0.built"), 0);
    cr_expect_eq(count_in(results, "0.algos", engine) + count_in(results, "0.fallback", engine), 0,
                 "%s", run.err);
}

Test(preload_bans, neither_list_has_a_banned_engine_on_a_hit_or_a_miss)
{
    static const char *const programs[] = {"benchmark",
                                           "one",
                                           "last_resort",
                                           "torch=",
                                           "torch=benchmark",
                                           "torch=deterministic",
                                           "torch=deterministic,benchmark"};
    json_t *stock = results_of(RUN(FRAMEWORK, "fallback", CONV));
    int64_t banned[] = {int_at(stock, "0.algos.0"), int_at(stock, "0.fallback.0")};

    ban(banned[0]);
    ban(banned[1]);
    for (int is_cleared = 0; is_cleared < 2; is_cleared++) {
        for (size_t i = 0; i < COUNT_OF(programs); i++) {
            struct run run = PRELOADED("--frozen", FRAMEWORK, programs[i], CONV);
            expect_absent(run, banned[0]);
            expect_absent(run, banned[1]);
        }
        assert_exit(CLI("clear"), 0);
    }
}

Test(preload_bans, the_rest_of_the_librarys_list_keeps_its_positions)
{
    json_t *stock = results_of(RUN(FRAMEWORK, CONV));
    int64_t banned = int_at(stock, "0.algos.0");

    ban(banned);
    assert_exit(CLI("clear"), 0);
    json_t *served = results_of(PRELOADED("--frozen", FRAMEWORK, CONV));
    cr_assert_eq(length_of(served, "0.algos"), length_of(stock, "0.algos"));
    for (size_t i = 0; i < length_of(stock, "0.algos"); i++) {
        const char *path = format("0.algos.%zu", i);
        if (int_at(stock, path) != banned)
            cr_expect_eq(int_at(served, path), int_at(stock, path));
    }
}

Test(preload_bans, with_nothing_left_the_call_fails_and_names_the_ban)
{
    json_t *stock = results_of(RUN(FRAMEWORK, "fallback", CONV));

    ban_all(stock, "0.algos");
    ban_all(stock, "0.fallback");
    for (int is_cleared = 0; is_cleared < 2; is_cleared++) {
        assert_refused(CLI("run", "--frozen", FRAMEWORK, CONV), 1, "(banned by uid");
        assert_refused(CLI("run", "--frozen", FRAMEWORK, "last_resort", CONV), 1, "pretune unban");
        assert_exit(CLI("run", "--strict", "sh", "-c", "\"$@\"; true", "sh", FRAMEWORK, CONV), 3);
        assert_exit(CLI("clear"), 0);
    }
}

Test(preload_bans, a_locked_choice_gives_way_to_a_ban)
{
    const char *lock = in_folder("lock");
    json_t *first = results_of(WAITING("--lock", lock, FRAMEWORK, "torch=", CONV));

    ban(int_at(first, "0.algos.0"));
    expect_absent(PRELOADED("--lock", lock, FRAMEWORK, "torch=", CONV), int_at(first, "0.algos.0"));

    ban_all(first, "0.algos");
    struct run run = PRELOADED("--lock", lock, FRAMEWORK, "torch=", CONV);
    cr_expect_eq(int_at(summary_of(run), "stepped_aside.banned"), 1);
    for (size_t i = 0; i < length_of(first, "0.algos"); i++)
        expect_absent(run, int_at(first, format("0.algos.%zu", i)));
}

Test(preload_bans, a_ban_holds_for_a_run_that_has_met_the_problem)
{
    int64_t engine = int_at(results_of(RUN(FRAMEWORK, CONV)), "0.algos.0");
    const char *step =
        format("!%s ban '%s' --engine=%d >/dev/null", in_build("bin/pretune"), CONV, (int)engine);

    for (int waits = 0; waits < 2; waits++) {
        json_t *served =
            results_of(PRELOADED(waits ? "--wait=120" : "--no-wait", FRAMEWORK, CONV, step, CONV));
        cr_expect_eq(int_at(served, "0.built.0"), engine);
        cr_expect_eq(count_in(served, "1.algos", engine), 0);
        assert_exit(CLI("clear", "--bans"), 0);
    }
}

/* On a busy machine the daemon may be too late for a ping or two. */
#define ASK_LATER "!sleep 0.3", CONV

Test(preload_bans, a_ban_holds_again_as_soon_as_a_stalled_daemon_answers)
{
    int64_t engine = int_at(results_of(RUN(FRAMEWORK, CONV)), "0.algos.0");
    pid_t daemon = listener_of(in_folder("socket"));

    ban(engine);
    struct run run = PRELOADED(FRAMEWORK, format("!kill -STOP %d", daemon), GRADIENT_3D,
                               format("!kill -CONT %d", daemon), ASK_LATER, ASK_LATER, ASK_LATER,
                               ASK_LATER, ASK_LATER);
    cr_expect_geq(int_at(summary_of(run), "stepped_aside.silent_daemon"), 1);
    cr_expect_eq(count_in(results_of(run), "5.algos", engine), 0);
}

/* The lock is edited to hold the engine, as one from before the erratum may. */
Test(preload_bans, a_known_erratum_holds_with_no_file_and_with_no_daemon)
{
    const char *lock = in_folder("lock");

    summary_of(WAITING("--lock", lock, FRAMEWORK, GRADIENT_3D));
    assert_refused(CLI("pin", GRADIENT_3D, "--engine=23"), 1, "a known erratum");
    daemon_stop(SIGTERM);

    assert_exit(RUN("sed", "-i", "s/\"algo_id\": [0-9]*/\"algo_id\": 23/g", lock), 0);
    struct run run = PRELOADED("--no-daemon", "--lock", lock, FRAMEWORK, GRADIENT_3D);
    expect_absent(run, 23);
    cr_expect_eq(int_at(summary_of(run), "stepped_aside.banned"), 1);
}
