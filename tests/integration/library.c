/* libpretune, as a program links it. */
#include <pretune-gpu.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/support/harness.h"
#include "tests/support/script.h"

SUITE(library, 60);

static pretune_client *client;

static pretune_status status_of(const char *problem, const pretune_request *request)
{
    pretune_answer *answer;
    pretune_status status = pretune_ask(client, problem, request, &answer);

    pretune_answer_free(answer);
    return status;
}

static pid_t start(void)
{
    client = open_client();
    return daemon_start(ARGUMENTS(SCRIPTED_ARGUMENTS));
}

Test(library, an_answer_holds_the_allowed_ranking_and_the_plan)
{
    pretune_request request = PRETUNE_REQUEST_INIT;
    pretune_answer *answer;

    start();
    request.max_candidates = 10;
    request.want_plan = true;
    request.excluded_notes = PRETUNE_NOTE_TF32;
    cr_assert_eq(pretune_ask(client, "MATMUL k=1 n=8 m=8", &request, &answer), PRETUNE_OK);
    cr_expect_str_eq(answer->problem, "matmul m=8 n=8 k=1 trans=nn dtype=f32");
    cr_expect_str_eq(answer->environment->gpu, SCRIPTED_GPU);
    cr_assert_eq(answer->candidate_count, 2);
    cr_expect(answer->candidates[0]->notes == PRETUNE_NOTE_NONDETERMINISTIC &&
              answer->candidates[1]->workspace_bytes == 16);
    cr_expect(answer->measured && answer->verified && !answer->exhaustive && !answer->cached);
    cr_expect_str_eq(answer->plan, SCRIPTED_PLAN);
    pretune_answer_free(answer);

    request.excluded_notes = PRETUNE_NOTE_NONDETERMINISTIC;
    cr_assert_eq(pretune_ask(client, CUED(CUE_PLAIN), &request, &answer), PRETUNE_OK);
    cr_expect_null(answer->plan, "the plan is another candidate's");
    pretune_answer_free(answer);
}

/* Each answer must be to the question that this thread or process asked. */
static bool ask_many(int who)
{
    for (int i = 0; i < 200; i++) {
        char problem[64];
        pretune_answer *answer;
        snprintf(problem, sizeof problem, "matmul m=%d n=%d k=1 trans=nn dtype=f32", 1 + who,
                 1 + i % 3);
        if (pretune_ask(client, problem, NULL, &answer) != PRETUNE_OK)
            return false;
        bool own = strcmp(answer->problem, problem) == 0;
        pretune_answer_free(answer);
        if (!own)
            return false;
    }
    return true;
}

static void *ask_on_thread(void *result)
{
    static atomic_int next;

    *(bool *)result = ask_many(next++);
    return NULL;
}

Test(library, threads_and_forked_children_share_a_client)
{
    pthread_t threads[24];
    bool results[24];

    start();
    for (size_t i = 0; i < 24; i++)
        cr_assert_eq(pthread_create(&threads[i], NULL, ask_on_thread, &results[i]), 0);
    for (size_t i = 0; i < 24; i++) {
        pthread_join(threads[i], NULL);
        cr_expect(results[i]);
    }

    pid_t child = fork();
    if (child == 0)
        _exit(!ask_many(100));
    cr_expect(ask_many(101));
    cr_expect_eq(run_wait((struct run){child, .out = "", .err = ""}).exit_code, 0);
    cr_expect(ask_many(101));
    cr_expect_eq(stat_of("hits") + stat_of("misses"), 27 * INT64_C(200));
}

static void *wait_for_held(void *status)
{
    *(pretune_status *)status = status_of("matmul m=8 n=8 k=2", NULL);
    return NULL;
}

Test(library, a_hit_does_not_wait_behind_another_threads_tuning)
{
    pretune_status held = PRETUNE_FAILED;
    pthread_t thread;

    start();
    cr_assert_eq(status_of(CUED(CUE_PLAIN), NULL), PRETUNE_OK);
    pthread_create(&thread, NULL, wait_for_held, &held);
    await_stat("jobs_pending", 1);
    cr_expect_eq(status_of(CUED(CUE_PLAIN), NULL), PRETUNE_OK);
    write_text("go", "");
    pthread_join(thread, NULL);
    cr_expect_eq(held, PRETUNE_OK);
}

Test(library, it_reconnects_after_a_restart)
{
    start();
    cr_expect_eq(status_of(CUED(CUE_PLAIN), NULL), PRETUNE_OK);
    daemon_stop(SIGKILL);
    daemon_start(ARGUMENTS(SCRIPTED_ARGUMENTS));
    cr_expect_eq(status_of(CUED(CUE_PLAIN), NULL), PRETUNE_OK);
    daemon_stop(SIGKILL);
    cr_expect_eq(status_of(CUED(CUE_PLAIN), NULL), PRETUNE_NO_DAEMON);
    assert_contains(pretune_error(), in_folder("socket"));
}

Test(library, a_silent_daemon_times_out_and_its_late_answer_is_not_mistaken)
{
    pretune_client_options options = PRETUNE_CLIENT_OPTIONS_INIT;
    pretune_request request = PRETUNE_REQUEST_INIT;
    pid_t daemon = start();

    options.timeout_ms = 1000;
    cr_assert_eq(pretune_client_open(&options, &client), PRETUNE_OK);
    kill(daemon, SIGSTOP);
    request.deadline_ms = 10;
    cr_expect_eq(status_of(CUED(CUE_PLAIN), &request), PRETUNE_TIMEOUT);
    request.mode = PRETUNE_MODE_LOOKUP;
    cr_expect_eq(status_of(CUED(CUE_PLAIN), &request), PRETUNE_TIMEOUT);
    kill(daemon, SIGCONT);
    cr_expect(ask_many(0));
}

static void note_status(void *statuses, size_t index, pretune_status status, pretune_answer *answer)
{
    ((int *)statuses)[index] += 100 + (int)status;
    pretune_answer_free(answer);
}

Test(library, a_long_batch_calls_back_once_for_each)
{
    enum {
        COUNT = 2500
    };
    static const char *problems[COUNT];
    static int statuses[COUNT];

    start();
    for (size_t i = 0; i < COUNT; i++)
        problems[i] = i == 7 ? NULL : i % 1000 == 30 ? "matmul m=1" : "matmul m=1 n=1 k=1";
    cr_assert_eq(pretune_ask_batch(client, problems, COUNT, NULL, note_status, statuses),
                 PRETUNE_OK);
    for (size_t i = 0; i < COUNT; i++)
        cr_assert_eq(statuses[i], 100 + (i == 7 || i % 1000 == 30 ? PRETUNE_INVALID : PRETUNE_OK));
    cr_expect_eq(stat_of("jobs_started"), 1);
}

Test(library, option_structs_may_be_older_or_newer)
{
    struct {
        pretune_request known;
        uint64_t added_later;
    } newer = {{.size = sizeof newer, .mode = PRETUNE_MODE_LOOKUP}, 0};
    pretune_request older = {
        .size = offsetof(pretune_request, device), .mode = PRETUNE_MODE_LOOKUP, .device = "unread"};

    start();
    cr_expect_eq(status_of(CUED(CUE_PLAIN), &older), PRETUNE_MISS);
    cr_expect_eq(status_of(CUED(CUE_PLAIN), &newer.known), PRETUNE_MISS);
    newer.added_later = 1;
    cr_expect_eq(status_of(CUED(CUE_PLAIN), &newer.known), PRETUNE_BAD_VERSION);
    older.size = 0;
    cr_expect_eq(status_of(CUED(CUE_PLAIN), &older), PRETUNE_INVALID);
}

Test(library, opening_a_gpu_that_is_not_there_is_an_error)
{
    pretune_gpu_options options = PRETUNE_GPU_OPTIONS_INIT;
    pretune_gpu *gpu;

    options.libs = in_folder("");
    cr_expect_eq(pretune_gpu_open(&options, &gpu), PRETUNE_INVALID);
    assert_contains(pretune_gpu_error(), "there is no libcudnn.so.9 in");
    cr_expect_null(gpu);
}

Test(library, only_pretune_names_are_exported_and_no_vendor_library_is_linked)
{
    for (int gpu = 0; gpu < 2; gpu++) {
        const char *path = in_build(gpu ? "lib/libpretune-gpu.so.1" : "lib/libpretune.so.1");
        char *rest = (char *)RUN("nm", "-D", "--defined-only", "--format=just-symbols", path).out;
        assert_contains(rest, "pretune_");
        for (const char *name; (name = strsep(&rest, "\n")) && *name;)
            cr_expect(strncasecmp(name, "pretune_", 8) == 0 && name[8] != '_', "%s", name);
        cr_expect(!strstr(RUN("ldd", path).out, "libcu"));
    }
    cr_expect(!strstr(RUN("ldd", in_build("bin/pretuned")).out, "libcu"));
}

Test(library, a_programs_threads_tune_and_hit_through_one_client)
{
    daemon_start(ARGUMENTS(SCRIPTED_ARGUMENTS));
    assert_exit(RUN(in_build("tests/threads"), CUED(CUE_PLAIN), CUED(CUE_TURNS)), 0);
    cr_expect_eq(stat_of("jobs_started"), 2);
}
