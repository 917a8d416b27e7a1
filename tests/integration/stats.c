/* What `pretune stats` and `pretune list` tell of a cache. */
#include <math.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/support/editing.h"
#include "tests/support/fleet.h"
#include "tests/support/preloading.h"

PRELOAD_SUITE(stats, 120);

#define PLAIN CUED(CUE_PLAIN)
#define OTHER "matmul m=80 n=8 k=1"
#define CONV "conv_forward x=8x64x14x14 k=64 filter=3 pad=1 dtype=f16 layout=nhwc"
#define STATS(...) CLI_JSON("stats", __VA_ARGS__)
#define LIST(...) CLI_JSON("list", __VA_ARGS__)

static double real_at(json_t *value, const char *path)
{
    return json_number_value(json_at(value, path));
}

static void get(int times, const char *problem, const char *device)
{
    while (times-- > 0)
        CLI("get", problem, "--device", device);
}

/* PLAIN has 2 hits and a miss on the first model, and a miss on the other. OTHER has 3 misses. */
static void start_used_daemon(void)
{
    node_start("node", NULL);
    assert_exit(CLI("tune", PLAIN), 0);
    get(2, PLAIN, "1");
    assert_exit(CLI("tune", PLAIN, "--device=2"), 0);
    get(3, OTHER, "0");
}

Test(stats, time_spent_and_the_gain)
{
    node_start("node", NULL);
    double tuning_ms = real_at(CLI_JSON("tune", PLAIN), "tuning_ms");
    get(3, PLAIN, "0");
    json_t *stats = CLI_JSON("stats");

    cr_expect_eq(int_at(stats, "types.matmul.jobs"), 1);
    cr_expect_float_eq(real_at(stats, "tuning_ms") / tuning_ms, 1, 1e-5);
    cr_expect(real_at(stats, "estimated_gain_ms") == 0, "only programs gain time against stock");
    cr_expect(real_at(stats, "gain") == 2 && real_at(CLI_JSON("list"), "0.gain") == 2);
    cr_expect(json_is_null(json_at(stats, "types.transpose.gain")));

    assert_exit(CLI("pin", OTHER, "--deterministic", "--no-tf32"), 0);
    stats = CLI_JSON("stats");
    cr_expect_float_eq(real_at(stats, "gain"), sqrt(2), 1e-5);
    cr_expect(int_at(stats, "compared") == 2 && real_at(stats, "best_gain") == 2);
    assert_contains(CLI("stats").out, "1.41x");

    assert_exit(CLI("tune", CUED(CUE_SHORTAGE)), 1);
    cr_expect_eq(stat_of("jobs"), 3);
}

Test(stats, the_most_frequent_misses)
{
    start_used_daemon();
    json_t *misses = json_at(CLI_JSON("stats"), "frequent_misses");

    cr_assert_eq(json_array_size(misses), 2);
    assert_contains(text_at(misses, "0.problem"), "m=80 ");
    cr_expect(int_at(misses, "0.misses") == 3 && !true_at(misses, "0.cached"));
    cr_expect(int_at(misses, "1.misses") == 2 && true_at(misses, "1.cached"));
    cr_expect_eq(json_array_size(json_at(STATS("--limit=1"), "frequent_misses")), 1);

    assert_exit(CLI("tune", OTHER, "--device=2"), 0);
    cr_expect_not(true_at(CLI_JSON("stats"), "frequent_misses.0.cached"));
    cr_expect(true_at(STATS("--device=2"), "frequent_misses.0.cached"));
}

Test(stats, ever_new_misses_push_out_only_the_rare_ones)
{
    pretune_request request = PRETUNE_REQUEST_INIT;
    pretune_answer *answer;

    start_used_daemon();
    pretune_client *client = open_client();
    request.mode = PRETUNE_MODE_LOOKUP;
    for (int round = 0; round < 20; round++) {
        for (int i = 0; i < 1000; i++) {
            const char *problem = format("matmul m=%d n=%d k=1", 100 + round, 1 + i);
            cr_assert_eq(pretune_ask(client, problem, &request, &answer), PRETUNE_MISS);
        }
        cr_assert_eq(stat_of("misses"), 5 + 1000L * (round + 1));
    }
    cr_expect_str_eq(sql("SELECT count(*) BETWEEN 9000 AND 17500 FROM counts"), "1");
    cr_expect_eq(stat_of("frequent_misses.0.misses"), 3);
}

Test(stats, filters_by_gpu_library_and_type)
{
    start_used_daemon();
    sql_with_checksums("UPDATE environments SET cudnn_version = '9.19.0'");
    json_t *environment = json_at(CLI_JSON("stats"), "environments.0");
    const char *own[] = {"--gpu=scripted", "--device=1"};

    for (size_t i = 0; i < sizeof own / sizeof own[0]; i++) {
        json_t *stats = STATS(own[i]);
        cr_expect(int_at(stats, "hits") == 2 && int_at(stats, "misses") == 4);
        cr_expect(int_at(stats, "entries") == 1 && int_at(stats, "jobs") == 1);
        cr_expect_eq(json_array_size(LIST(own[i])), 1);
    }
    cr_expect_eq(int_at(STATS("--device=2"), "misses"), 1);
    cr_expect_eq(int_at(STATS("--build", text_at(environment, "cudnn_id")), "misses"), 5);
    cr_expect_eq(int_at(STATS("--build=9.19"), "misses"), 5);
    cr_expect_eq(int_at(STATS("--libs", in_build("vendor")), "misses"), 5);
    cr_expect_eq(int_at(STATS("--type=MatMul"), "entries"), 2);

    const char *none[] = {"--build=8.9", "--type=transpose", "--gpu=' OR 1; --"};
    for (size_t i = 0; i < sizeof none / sizeof none[0]; i++) {
        json_t *stats = STATS(none[i]);
        cr_expect(int_at(stats, "misses") == 0 && int_at(stats, "entries") == 0, "%s", none[i]);
        cr_expect_eq(json_array_size(json_at(stats, "frequent_misses")), 0);
    }
    assert_refused(CLI("stats", "--device=7"), 2, "7");
    assert_refused(CLI("stats", "--type=conv"), 2, "conv");
}

static void age_counts(const char *seconds)
{
    cr_assert_eq(daemon_stop(SIGTERM), 0);
    sql(format("UPDATE counts SET start_unix_s = start_unix_s - %s", seconds));
    daemon_start(ARGUMENTS(SCRIPTED_ARGUMENTS));
}

Test(stats, since_and_the_joining_of_old_periods)
{
    start_used_daemon();
    age_counts("20 * 86400");
    get(1, PLAIN, "0");
    age_counts("2 * 86400");
    get(4, PLAIN, "0");
    age_counts("1800");
    get(8, PLAIN, "0");

    const struct {
        const char *since;
        int hits;
    } cases[] = {{"10m", 8}, {"600 Seconds", 8}, {"1.5h", 12},       {"1 day", 12},
                 {"3D", 13}, {"4w", 15},         {"2020-01-01", 15}, {"2999-01-01 12:00", 0}};
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++)
        cr_expect_eq(int_at(STATS("--since", cases[i].since), "hits"), cases[i].hits, "%s",
                     cases[i].since);
    json_t *lately = STATS("--since=3d");
    cr_expect(int_at(lately, "entries") == 2 && real_at(lately, "tuning_ms") == 0);
    cr_expect_eq(stat_of("frequent_misses.0.misses"), 3);
    cr_expect_str_eq(sql("SELECT group_concat(length_s) FROM (SELECT DISTINCT length_s FROM counts "
                         "WHERE name = 'hits' ORDER BY start_unix_s)"),
                     "86400,3600,60");

    const char *bad[] = {"5", "-1h", "soon", "1ms", "2026-02-30", "01/02/2026", "nanh"};
    for (size_t i = 0; i < sizeof bad / sizeof bad[0]; i++)
        assert_refused(CLI("stats", "--since", bad[i]), 2, "such as 15m");
}

Test(stats, reset_shows_what_it_removes_and_keeps_the_entries)
{
    start_used_daemon();
    assert_refused(CLI("stats", "--reset", "--since=1h"), 2, "--reset takes no");
    assert_refused(CLI("stats", "--reset", "-o", in_folder("no/file")), 2, "cannot write");
    cr_expect_eq(int_at(STATS("--reset", "--device=2"), "misses"), 1);
    cr_expect_eq(int_at(STATS("--reset"), "misses"), 4);

    json_t *stats = CLI_JSON("stats");
    cr_expect(int_at(stats, "hits") == 0 && int_at(stats, "misses") == 0 &&
              int_at(stats, "entries") == 2);
    cr_expect(json_is_null(json_at(stats, "counted_from_unix_ms")));
    get(1, PLAIN, "2");
    cr_expect_eq(int_at(STATS("--gpu=another"), "hits"), 1);
}

Test(stats, counts_that_cannot_be_written_are_kept)
{
    start_used_daemon();
    cr_expect_eq(stat_of("hits"), 2);
    sql("CREATE TRIGGER full BEFORE INSERT ON counts BEGIN SELECT RAISE(ABORT, 'no room'); END");
    get(1, PLAIN, "2");
    get(1, OTHER, "0");
    cr_expect_eq(stat_of("hits"), 2);
    sql("DROP TRIGGER full");
    cr_expect_eq(int_at(STATS("--device=2"), "hits"), 1);
    cr_expect_eq(stat_of("frequent_misses.0.misses"), 4);
}

Test(stats, the_queue)
{
    node_start("node", ARGUMENTS("--workers=1"));
    assert_exit(CLI("tune", "--background", "--effort=exhaustive", CUED(CUE_HELD)), 0);
    await_jobs(1);
    assert_exit(CLI("warm", "--background", "--device=0", write_list("list", 20)), 0);
    json_t *stats;
    do
        stats = CLI_JSON("stats");
    while (json_array_size(json_at(stats, "queue")) < 16);

    cr_expect(int_at(stats, "jobs_pending") == 21 && int_at(stats, "jobs_running") == 1);
    cr_expect_eq(json_array_size(json_at(stats, "queue")), 16);
    cr_expect_str_eq(text_at(stats, "queue.0.state"), "running");
    cr_expect_str_eq(text_at(stats, "queue.0.effort"), "exhaustive");
    cr_expect_str_eq(text_at(stats, "queue.1.state"), "queued");
    cr_expect_str_eq(text_at(stats, "queue.1.priority"), "background");
    assert_contains(CLI("stats").out, "and 5 more");
    write_text("go", "");
    await_stat("jobs_pending", 0);
    cr_expect_eq(json_array_size(json_at(CLI_JSON("stats"), "queue")), 0);
}

Test(stats, the_preloads_reasons_arrive_once_with_or_without_a_run)
{
    daemon_start(ARGUMENTS(PROFILE_ARGUMENTS));
    cr_expect_eq(
        int_at(summary_of(PRELOADED("--frozen", FRAMEWORK, CONV)), "stepped_aside.not_cached"), 1);
    cr_expect_eq(stat_of("stepped_aside.not_cached"), 1);

    /* The first is told at once, and the rest at the exit. */
    const char *script = format("%s PRETUNE_DISABLE=conv_forward exec \"$@\"", CLI("env").out);
    assert_exit(RUN("sh", "-c", script, "sh", FRAMEWORK, CONV, CONV, CONV), 0);
    cr_expect_eq(stat_of("stepped_aside.disabled"), 3);
    assert_contains(CLI("stats").out, ": 3 disabled, 1 not_cached\n");

    const char *until_told = format("!until %s stats | grep -q '2 not_cached'; do sleep 0.2; done",
                                    in_build("bin/pretune"));
    summary_of(PRELOADED("--frozen", FRAMEWORK, CONV, until_told));
    cr_expect_eq(stat_of("stepped_aside.not_cached"), 2);
}

static void await_output(struct run run, const char *part)
{
    while (!strstr(read_text(run.out), part))
        usleep(10000);
}

Test(stats, watching_outlives_a_restart)
{
    start_used_daemon();
    struct run run = CLI_START("stats", "--json", "--watch", "--interval=0.05");

    await_output(run, "{\"entries\": 2, \"hits\": 2,");
    daemon_stop(SIGTERM);
    await_output(run, "\"no_daemon\"");
    daemon_start(ARGUMENTS(SCRIPTED_ARGUMENTS));
    get(1, PLAIN, "0");
    await_output(run, "{\"entries\": 2, \"hits\": 3,");
    kill(run.pid, SIGTERM);
    cr_expect_eq(run_wait(run).exit_code, 128 + SIGTERM);
}

static const char *write_metrics(int exit_code)
{
    struct stat status;

    umask(077);
    assert_exit(CLI("stats", "--prometheus", "-o", in_folder("pretune.prom")), exit_code);
    cr_expect(stat(in_folder("pretune.prom"), &status) == 0 && (status.st_mode & 0777) == 0644);
    return read_text(in_folder("pretune.prom"));
}

static void start_daemon_with_odd_gpu(void)
{
    start_used_daemon();
    sql_with_checksums(
        "UPDATE environments SET gpu = 'A\"} 1' || char(10) || 'up \\' WHERE id = 2");
}

Test(stats, metrics)
{
    start_daemon_with_odd_gpu();
    const char *metrics = write_metrics(0);

    assert_contains(metrics, "# TYPE pretune_hits_total counter\n");
    assert_contains(metrics, "\npretune_hits_total{type=\"matmul\"} 2\n");
    assert_contains(metrics, "\npretune_misses_total{type=\"transpose\"} 0\n");
    assert_contains(metrics, "\npretune_gain_ratio{type=\"matmul\"} 2\n");
    assert_contains(metrics, "{gpu=\"A\\\"} 1\\nup \\\\\",");
    assert_refused(CLI("stats", "--prometheus", "--since=1h"), 2, "running totals");

    daemon_stop(SIGTERM);
    metrics = write_metrics(69);
    cr_expect(strstr(metrics, "\npretune_up 0\n") && !strstr(metrics, "hits"));
}

Test(stats, promtool_accepts_the_metrics)
{
    if (RUN("sh", "-c", "command -v promtool").exit_code != 0)
        SKIP("needs promtool");
    start_daemon_with_odd_gpu();
    daemon_stop(SIGTERM);
    daemon_start(ARGUMENTS(SCRIPTED_ARGUMENTS, "--tier-address", in_folder("no-server")));
    assert_contains(write_metrics(0), "\npretune_tier_connected 0\n");
    struct run run =
        run_wait(run_start(ARGUMENTS("promtool", "check", "metrics"), in_folder("pretune.prom")));
    cr_expect(run.exit_code == 0 && !*run.err, "%s", run.err);
}

/* Each entry's m. */
static const char *sizes_of(json_t *listed)
{
    const char *sizes = "";

    for (size_t i = 0; i < json_array_size(listed); i++)
        sizes = format(
            "%s%s%ld", sizes, i ? " " : "",
            strtol(strstr(text_at(json_array_get(listed, i), "problem"), "m=") + 2, NULL, 10));
    return sizes;
}

Test(stats, list_filters_and_sorts)
{
    node_start("node", NULL);
    assert_exit(CLI("tune", OTHER), 0);
    assert_exit(CLI("tune", "matmul m=9 n=8 k=1", "--effort=exhaustive"), 0);
    assert_exit(CLI("tune", format("matmul m=7 n=8 k=%d", CUE_NO_CANDIDATE)), 1);
    assert_exit(CLI("pin", PLAIN, "--deterministic"), 0);
    get(2, "matmul m=9 n=8 k=1", "0");
    get(1, OTHER, "0");
    sql_with_checksums("UPDATE entries SET created_unix_ms = 1000 WHERE id = 2");

    const struct {
        const char *options[3], *sizes;
    } cases[] = {
        {{"--limit=3"}, "80 9 7"},
        {{"--sort=hits"}, "9 80 7 8"},
        {{"--sort=HITS", "--limit=1"}, "9"},
        {{"--sort=problem"}, "7 8 9 80"},
        {{"--sort=problem", "--reverse", "--limit=1"}, "80"},
        {{"--sort=time"}, "8 80 9 7"},
        {{"--sort=time", "--reverse"}, "80 9 8 7"},
        {{"--sort=gain", "--reverse", "--limit=2"}, "8 80"},
        {{"--sort=created", "--reverse", "--limit=1"}, "9"},
        {{"--match=m=8"}, "8"},
        {{"--match", " M=8*\tATOM "}, "80"},
        {{"--only=pinned"}, "8"},
        {{"--only=refused"}, "7"},
        {{"--only=unused"}, "7 8"},
        {{"--only=exhaustive"}, "9"},
        {{"--made-since=1d"}, "80 7 8"},
        {{"--list", write_text("list", OTHER)}, "80"},
        {{"--type=transpose"}, ""},
    };
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++) {
        const char *const *o = cases[i].options;
        cr_expect_str_eq(sizes_of(LIST(o[0], o[1], o[2])), cases[i].sizes, "%s %s", o[0], o[1]);
    }
    assert_refused(CLI("list", "--sort=speed"), 2, "it takes hits, time");
    assert_refused(CLI("list", "--only=good"), 2, "it takes measured");
    assert_refused(CLI("list", "--reverse"), 2, "needs --sort");
}
