/* Kills and lasting load. PRETUNE_TEST_LONG, which `make soak` sets, gives them their full length,
 * and PRETUNE_TEST_SEED other moments. */
#include <pthread.h>
#include <signal.h>
#include <sys/param.h>
#include <unistd.h>

#include "proto/base/clock.h"
#include "proto/base/memory.h"
#include "tests/support/fleet.h"
#include "tests/support/raw.h"

#define IS_LONG (getenv("PRETUNE_TEST_LONG") != NULL)

SUITE(soak, IS_LONG ? 7200 : 240);

#define BATCH 16
#define MAX_PROBLEMS 4000000
#define MAX_HITS 100000 /* in one life of the daemon */
#define IMPORTED 200
#define FIRST "matmul m=1 n=1 k=1"

static unsigned seed = 1;
static _Atomic bool is_over;
static bool answered[MAX_PROBLEMS];
static int next_problem = 1;
static int64_t hit_ms[MAX_HITS];
static int64_t hit_count;

static int draw(int below)
{
    return rand_r(&seed) % below;
}

struct batch {
    int first;
    int wrong;
};

static void note_answer(void *context, size_t index, pretune_status status, pretune_answer *answer)
{
    answered[((struct batch *)context)->first + (int)index] = status == PRETUNE_OK;
    pretune_answer_free(answer);
}

static void check_answer(void *context, size_t index, pretune_status status, pretune_answer *answer)
{
    struct batch *batch = context;

    batch->wrong += answered[batch->first + (int)index] &&
                    (status != PRETUNE_OK || answer->candidate_count != 3 ||
                     answer->plan_bytes != sizeof SCRIPTED_PLAN);
    pretune_answer_free(answer);
}

/* They are of another type than FIRST, so that its hits are counted apart. */
static pretune_status ask_batch(pretune_client *client, struct batch *batch, pretune_mode mode,
                                pretune_callback *callback)
{
    pretune_request request = PRETUNE_REQUEST_INIT;
    char texts[BATCH][64];
    const char *problems[BATCH];

    for (int i = 0; i < BATCH; i++) {
        snprintf(texts[i], sizeof texts[i], "conv_forward x=%dx1x1x1 k=1 filter=1",
                 batch->first + i);
        problems[i] = texts[i];
    }
    request.mode = mode;
    request.want_plan = true;
    request.max_candidates = 9;
    return pretune_ask_batch(client, problems, BATCH, &request, callback, batch);
}

static void *keep_tuning(void *client)
{
    for (bool ok = true; ok && !is_over && next_problem < MAX_PROBLEMS - BATCH;
         next_problem += BATCH)
        ok = ask_batch(client, &(struct batch){.first = next_problem}, PRETUNE_MODE_WAIT,
                       note_answer) == PRETUNE_OK;
    return NULL;
}

static void *keep_hitting(void *client)
{
    pretune_answer *answer;

    for (hit_count = 0; !is_over && hit_count < MAX_HITS &&
                        pretune_ask(client, FIRST, NULL, &answer) == PRETUNE_OK;
         usleep(200)) {
        hit_ms[hit_count++] = clock_ms();
        pretune_answer_free(answer);
    }
    return NULL;
}

static pthread_t threads[2];

static void start_load(pretune_client *client)
{
    is_over = false;
    pthread_create(&threads[0], NULL, keep_tuning, client);
    pthread_create(&threads[1], NULL, keep_hitting, client);
}

static void end_load(void)
{
    is_over = true;
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        pthread_join(threads[i], NULL);
}

static void assert_all_there(pretune_client *client, int first)
{
    for (; first < next_problem; first += BATCH) {
        struct batch batch = {.first = first};
        cr_assert_eq(ask_batch(client, &batch, PRETUNE_MODE_LOOKUP, check_answer), PRETUNE_OK);
        cr_assert_eq(batch.wrong, 0, "an answered result near %d is lost", first);
    }
}

/* Of a type of its own. */
static const char *make_bundle(void)
{
    const char *chosen_seed = getenv("PRETUNE_TEST_SEED");
    const char *list = "";

    if (chosen_seed)
        seed = (unsigned)strtoul(chosen_seed, NULL, 10);
    for (int i = 1; i <= IMPORTED; i++)
        list = format("%sconv_backward_data x=%dx1x1x1 k=1 filter=1\n", list, i);
    assert_exit(CLI("warm", write_text("list", list)), 0);
    return export_as("soak.bundle");
}

static void kill_while_starting(void)
{
    daemon_launch(
        ARGUMENTS(in_build("bin/pretuned"), "--db", in_folder("cache.db"), SCRIPTED_ARGUMENTS));
    usleep((useconds_t)draw(30000));
    daemon_stop(SIGKILL);
}

/* Returns for how long before the kill the counts are lost. */
static int64_t kill_under_load(pretune_client *client, const char *bundle, int life_ms)
{
    int first = next_problem;
    int64_t hits_before = stat_of("types.matmul.hits");

    assert_exit(CLI("clear", "--type", "conv_backward_data"), 0);
    start_load(client);
    usleep((useconds_t)draw(1000 * life_ms));
    struct run import = CLI_START("import", bundle);
    usleep((useconds_t)draw(60000));
    int64_t killed_ms = clock_ms();
    cr_assert_eq(daemon_stop(SIGKILL), 128 + SIGKILL);
    end_load();
    import = run_wait(import);
    if (draw(10) == 0)
        kill_while_starting();

    daemon_start(ARGUMENTS(SCRIPTED_ARGUMENTS));
    cr_assert_null(strstr(daemon_log(), "error"), "%s", daemon_log());
    cr_assert_str_eq(sql("PRAGMA integrity_check"), "ok");
    assert_all_there(client, first);
    json_t *types = json_at(CLI_JSON("stats"), "types");
    int64_t imported = int_at(types, "conv_backward_data.entries");
    cr_assert(imported == IMPORTED || (imported == 0 && import.exit_code != 0));
    int64_t kept = int_at(types, "matmul.hits") - hits_before;
    cr_assert(kept >= 0 && kept <= hit_count + 1);
    return kept < hit_count ? killed_ms - hit_ms[kept] : 0;
}

Test(soak, no_kill_loses_an_answered_result_or_over_a_second_of_counts)
{
    int kills = IS_LONG ? 1000 : 12;
    pretune_client *client = open_client();
    int64_t lost_ms = 0;
    int results = 0;

    daemon_start(ARGUMENTS(SCRIPTED_ARGUMENTS));
    const char *bundle = make_bundle();
    assert_exit(CLI("tune", FIRST), 0);
    for (int i = 0; i < kills; i++) {
        int first = next_problem;
        int64_t now_lost_ms = kill_under_load(client, bundle, i % 12 ? 100 : 2500);
        lost_ms = MAX(lost_ms, now_lost_ms);
        for (int problem = first; problem < next_problem; problem++)
            results += answered[problem];
    }
    assert_all_there(client, 1);
    cr_expect(results > 0 && lost_ms <= 1000, "%d results, %d ms", results, (int)lost_ms);
    if (IS_LONG)
        fprintf(stderr, "%d kills: all %d answered results kept; at most %d ms of counts lost\n",
                kills, results, (int)lost_ms);
    pretune_client_close(client);
}

static void do_upkeep(const char *bundle)
{
    struct stream vanishing = raw_connect();

    raw_ask(&vanishing, 1, PRETUNE__MODE__WAIT, 1, ARGUMENTS(CUED(CUE_TURNS)));
    stream_close(&vanishing);
    assert_exit(CLI("clear", "--type", "conv_backward_data"), 0);
    assert_exit(CLI("import", bundle), 0);
    assert_exit(CLI("export", in_folder("exported")), 0);
    assert_exit(CLI("tune", CUED(CUE_WRONG)), 0);
    assert_exit(CLI("unban", CUED(CUE_WRONG)), 0);
    assert_exit(CLI("tune", CUED(CUE_BABBLE)), 1);
    assert_exit(CLI("get", format("matmul m=%d n=7 k=1", 1 + draw(1000000))), 3);
    assert_exit(CLI("explain", FIRST), 0);
    assert_exit(CLI("stats", "--prometheus"), 0);
    daemon_reload();
}

/* The bounds are small, so that the index and the database turn over many times. */
Test(soak, memory_and_descriptors_stay_flat)
{
    enum {
        QUARTERS = 4
    };
    int64_t quarter_ms = IS_LONG ? 300000 : 1500;
    int64_t resident_kib[QUARTERS];
    int descriptors[QUARTERS];
    int64_t hits = 0;
    pid_t pid = daemon_start(ARGUMENTS(SCRIPTED_ARGUMENTS, "--index-size=4MiB", "--db-size=4MiB",
                                       "--idle-timeout-ms=200"));
    const char *bundle = make_bundle();

    assert_exit(CLI("pin", FIRST), 0);
    for (int quarter = 0; quarter < QUARTERS; quarter++) {
        for (int64_t end_ms = clock_ms() + quarter_ms; clock_ms() < end_ms; hits += hit_count) {
            pretune_client *client = open_client();
            start_load(client);
            do_upkeep(bundle);
            usleep(IS_LONG ? 2000000 : 0);
            end_load();
            pretune_client_close(client);
        }
        await_stat("workers_running", 0);
        usleep(500000);
        resident_kib[quarter] = memory_kib(pid, "VmRSS");
        descriptors[quarter] = count_descriptors(pid);
        cr_expect_eq(descriptors[quarter], descriptors[0]);
        if (IS_LONG)
            fprintf(stderr, "minute %d: %.1f MiB, %d descriptors, after %d jobs and %d hits\n",
                    5 * (quarter + 1), (double)resident_kib[quarter] / 1024, descriptors[quarter],
                    (int)stat_of("jobs_started"), (int)hits);
    }
    cr_expect(!IS_LONG || resident_kib[QUARTERS - 1] < resident_kib[0] * 11 / 10);
}
