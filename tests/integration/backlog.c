/* The stored backlog: what it survives, its order, its bounds, and whom it gives way to. */
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/support/fleet.h"
#include "tests/support/preloading.h"
#include "tests/support/raw.h"

PRELOAD_SUITE(backlog, 120);

#define LONG_SEARCH CUED(CUE_LONG_SEARCH)
#define OCCUPIED format(OCCUPIED_FLAG, 0)

static void start(void)
{
    daemon_start(ARGUMENTS(SCRIPTED_ARGUMENTS, "--workers", "1"));
}

static const char *problem(int rows)
{
    return format("matmul m=%d n=8 k=%d", rows, CUE_PLAIN);
}

/* As the preload reports a miss, or with `calls` that the program has run a problem. */
static void report(struct stream *program, const char *line, uint64_t calls)
{
    Pretune__Query query = raw_query(PRETUNE__MODE__LOOKUP, 1, &line);
    Pretune__ProgramUse use = PRETUNE__PROGRAM_USE__INIT;
    Pretune__Request request = raw_request(1, &query);

    use.calls = calls;
    query.program = &use;
    query.keep_missed = query.silent = true;
    query.uncounted = calls > 0;
    raw_send(program, &request);
}

static void tell_stage(struct stream *program, Pretune__Stage stage, const char *device)
{
    Pretune__PresenceRequest body = PRETUNE__PRESENCE_REQUEST__INIT;
    Pretune__Request request = raw_request(2, NULL);

    body.stage = stage;
    body.n_devices = 1;
    body.devices = (char **)&device;
    request.body_case = PRETUNE__REQUEST__BODY_PRESENCE;
    request.presence = &body;
    raw_send(program, &request);
    if (stage != PRETUNE__STAGE__RUNNING)
        raw_expect(program, 2, 0, STATUS_OK);
}

static struct stream start_program(void)
{
    struct stream program = raw_connect();

    tell_stage(&program, PRETUNE__STAGE__STARTING, "0");
    return program;
}

/* By then the database has all that the program reported. */
static void end_program(struct stream *program)
{
    tell_stage(program, PRETUNE__STAGE__NO_STAGE, "0");
    stream_close(program);
}

static const char *run_log(void)
{
    return access(in_folder(RUN_LOG), F_OK) == 0 ? read_text(in_folder(RUN_LOG)) : "";
}

static void start_long_search(void)
{
    assert_exit(CLI("tune", LONG_SEARCH, "--background", "--effort=exhaustive"), 0);
    while (!strstr(run_log(), "tf32"))
        usleep(2000);
}

static void expect_long_search_to_resume(void)
{
    write_text("go", "");
    await_stat("backlog.exhaustive", 0);
    cr_expect(true_at(CLI_JSON("get", LONG_SEARCH), "exhaustive"));
    cr_expect_str_eq(run_log(), "atomic\ntf32\nplain\n");
}

static void expect_to_survive(int signal_number)
{
    write_text(OCCUPIED, "");
    start();
    struct stream program = start_program();
    report(&program, problem(1), 0);
    end_program(&program);
    assert_exit(CLI("warm", "--background", "--device=0", write_text("list", problem(2))), 0);
    daemon_stop(signal_number);

    start();
    cr_expect(stat_of("backlog.quick") == 2 && stat_of("entries") == 0);
    assert_contains(CLI("stats").out, "2 quick");
    unlink(in_folder(OCCUPIED));
    await_stat("backlog.quick", 0);
    assert_exit(CLI("get", problem(1)), 0);
    assert_exit(CLI("get", problem(2)), 0);
}

Test(backlog, it_survives_a_stop)
{
    expect_to_survive(SIGTERM);
}

Test(backlog, it_survives_a_kill)
{
    expect_to_survive(SIGKILL);
}

Test(backlog, it_survives_the_idle_exit_of_a_daemon_whose_gpu_is_never_free)
{
    write_text(OCCUPIED, "");
    pid_t daemon = daemon_start(ARGUMENTS(SCRIPTED_ARGUMENTS, "--linger-ms", "1000"));
    assert_exit(CLI("tune", problem(1), "--background"), 0);
    cr_assert_eq(waitid(P_PID, (id_t)daemon, &(siginfo_t){0}, WEXITED | WNOWAIT), 0);
    cr_expect_eq(daemon_stop(0), 0);

    unlink(in_folder(OCCUPIED));
    start();
    await_stat("entries", 1);
}

Test(backlog, shapes_that_recur_come_first_and_costly_ones_are_searched_exhaustively_last)
{
    start();
    struct stream program = start_program();
    for (int rows = 1; rows <= 4; rows++)
        report(&program, problem(rows), 0);
    report(&program, problem(3), 0);
    report(&program, problem(2), 100000);
    await_stat("backlog.quick", 4);
    cr_expect_eq(count_jobs(), 0);
    end_program(&program);

    await_jobs(5);
    await_stat("jobs_pending", 0);
    cr_expect_str_eq(RUN("grep", "-o", " m=.", in_folder(JOB_LOG)).out,
                     " m=2\n m=3\n m=4\n m=1\n m=2\n");
    cr_expect(true_at(CLI_JSON("get", problem(2)), "exhaustive"));
    cr_expect_not(true_at(CLI_JSON("get", problem(3)), "exhaustive"));
}

Test(backlog, an_exhaustive_warm_takes_the_searches_that_the_daemon_has_added)
{
    start();
    occupy_gpus();
    assert_exit(CLI("tune", problem(1)), 0);
    struct stream program = start_program();
    report(&program, problem(1), 100000);
    end_program(&program);
    await_stat("backlog.exhaustive", 1);

    cr_expect_eq(int_at(CLI_JSON("warm", "--missed"), "problems"), 0);
    cr_expect_eq(int_at(CLI_JSON("warm", "--missed", "--effort=exhaustive"), "tuned"), 1);
    cr_expect(true_at(CLI_JSON("get", problem(1)), "exhaustive"));
}

/* GPU 2 is another model than 0 and 1. */
Test(backlog, warm_tunes_each_problem_for_the_model_that_missed_it)
{
    start();
    occupy_gpus();
    assert_exit(CLI("tune", "--background", problem(1), "--device=1"), 0);
    assert_exit(CLI("tune", "--background", problem(2), "--device=2"), 0);

    setenv("CUDA_VISIBLE_DEVICES", "0,1", 1);
    assert_exit(CLI("warm", "--missed"), 0);
    unsetenv("CUDA_VISIBLE_DEVICES");
    assert_exit(CLI("get", problem(1), "--device=0"), 0);
    assert_exit(CLI("get", problem(2), "--device=2"), 3);

    assert_exit(CLI("warm", "--missed"), 0);
    assert_exit(CLI("get", problem(2), "--device=2"), 0);
    assert_exit(CLI("get", problem(1), "--device=2"), 3);
    await_stat("backlog.quick", 0);
}

Test(backlog, warm_names_each_model_that_it_has_tuned_for)
{
    start();
    occupy_gpus();
    assert_exit(CLI("tune", "--background", problem(1), "--device=1"), 0);
    assert_exit(CLI("tune", "--background", problem(2), "--device=2"), 0);
    const char *text = CLI("warm", "--missed").out;
    assert_contains(text, "For " SCRIPTED_GPU);
    assert_contains(text, "For Another GPU");

    assert_exit(CLI("tune", "--background", problem(3), "--device=1"), 0);
    assert_exit(CLI("tune", "--background", problem(4), "--device=2"), 0);
    json_t *warmed = CLI_JSON("warm", "--missed");
    cr_expect_str_eq(text_at(warmed, "environment.gpu"), SCRIPTED_GPU);
    cr_expect_null(json_object_get(json_at(warmed, "results.0"), "environment"));
    cr_expect_str_eq(text_at(warmed, "results.1.environment.gpu"), "Another GPU");
}

Test(backlog, past_its_limit_the_oldest_shapes_that_were_seen_once_are_dropped)
{
    const int count = MAX_MISSED_PROBLEMS + 1024;

    write_text(OCCUPIED, "");
    start();
    struct stream program = start_program();
    report(&program, problem(1), 0);
    for (int rows = 1; rows <= count; rows++)
        report(&program, problem(rows), 0);
    await_stat("misses", count + 1);
    end_program(&program);
    daemon_stop(SIGTERM);

#define HAS(rows) \
    (*sql(format("SELECT count(*) FROM backlog WHERE problem LIKE '%% m=%d %%'", rows)) == '1')
    cr_expect_str_eq(
        sql(format("SELECT count(*) - %d BETWEEN 0 AND 256 FROM backlog", MAX_MISSED_PROBLEMS)),
        "1");
    cr_expect(HAS(1) && !HAS(2) && HAS(count));
}

Test(backlog, a_program_finds_the_workers_gone_and_the_job_resumes_after_it)
{
    start();
    start_long_search();
    struct stream program = start_program();
    await_stat("workers_running", 0);
    cr_expect_eq(stat_of("backlog.exhaustive"), 1);
    end_program(&program);
    expect_long_search_to_resume();
}

Test(backlog, a_program_holds_back_only_its_own_gpu)
{
    start();
    struct stream program = raw_connect();
    tell_stage(&program, PRETUNE__STAGE__RUNNING, "0");
    assert_exit(CLI("tune", problem(1), "--background", "--device=0"), 0);
    assert_exit(CLI("tune", problem(2), "--background", "--device=2"), 0);
    await_stat("entries", 1);
    assert_exit(CLI("get", problem(1)), 3);
    stream_close(&program);
    await_stat("entries", 2);
}

Test(backlog, a_job_resumes_after_a_kill)
{
    start();
    start_long_search();
    while (strcmp(sql("SELECT count(*) FROM backlog WHERE instr(progress, 'tf32')"), "1") != 0)
        usleep(10000);
    daemon_stop(SIGKILL);
    start();
    expect_long_search_to_resume();
}

Test(backlog, a_job_that_a_client_has_waited_for_still_gives_way)
{
    start();
    start_long_search();
    assert_refused(CLI("tune", LONG_SEARCH, "--effort=exhaustive", "--deadline=0.1"), 1,
                   "the tuning goes on");
    write_text(OCCUPIED, "");
    await_stat("workers_running", 0);
    unlink(in_folder(OCCUPIED));
    expect_long_search_to_resume();
}

Test(backlog, a_blocked_client_waits_behind_no_exhaustive_job)
{
    start();
    start_long_search();
    assert_exit(CLI("tune", problem(1), "--device=0"), 0);
    cr_expect_not(true_at(CLI_JSON("tune", LONG_SEARCH, "--device=0"), "exhaustive"));
    write_text("go", "");
    await_stat("backlog.exhaustive", 0);
    cr_expect(true_at(CLI_JSON("get", LONG_SEARCH), "exhaustive"));
}

Test(backlog, nor_behind_one_that_another_client_waits_for)
{
    start();
    struct run thorough = CLI_START("--json", "tune", LONG_SEARCH, "--effort=exhaustive");
    await_jobs(1);
    assert_exit(CLI("tune", problem(1), "--device=0"), 0);
    write_text("go", "");
    cr_expect(true_at(json_of(run_wait(thorough), 0), "exhaustive"));
}

Test(backlog, a_retune_takes_no_old_time_from_an_interrupted_job)
{
    start();
    assert_exit(CLI("tune", LONG_SEARCH), 0);
    assert_exit(CLI("tune", LONG_SEARCH, "--background", "--effort=exhaustive"), 0);
    await_jobs(2);
    write_text(OCCUPIED, "");
    await_stat("workers_running", 0);
    write_text("go", "");
    assert_exit(CLI("retune", "--device=0"), 0);
    cr_expect_str_eq(run_log(), "atomic\ntf32\nplain\natomic\ntf32\nplain\n");
}

Test(backlog, clear_withdraws_the_jobs_that_wait)
{
    write_text(OCCUPIED, "");
    start();
    assert_exit(CLI("tune", problem(1), "--background"), 0);
    while (json_array_size(json_at(CLI_JSON("stats"), "queue")) == 0)
        usleep(2000);
    assert_exit(CLI("clear"), 0);
    await_stat("jobs_pending", 0);
    cr_expect_eq(count_jobs(), 0);
}

Test(backlog, a_request_that_has_failed_outlasts_a_lesser_search)
{
    write_text(format(EXCLUSIVE_FLAG, 0), "");
    start();
    assert_exit(CLI("tune", problem(1), "--background", "--effort=exhaustive"), 0);
    await_stat("backlog.set_aside", 1);
    assert_exit(CLI("tune", problem(1)), 0);
    cr_expect_eq(stat_of("backlog.set_aside"), 1);
    assert_exit(CLI("tune", problem(1), "--effort=exhaustive"), 0);
    cr_expect_eq(stat_of("backlog.set_aside"), 0);
}

Test(backlog, what_fails_is_set_aside_and_tried_again_at_the_next_start)
{
    start();
    assert_exit(CLI("tune", CUED(CUE_DIE), "--background"), 0);
    await_stat("backlog.set_aside", 1);
    size_t tries = count_jobs();
    assert_exit(CLI("tune", problem(1), "--background"), 0);
    await_stat("entries", 1);
    cr_expect_eq(count_jobs(), tries + 1);

    daemon_stop(SIGTERM);
    start();
    await_jobs(2 * tries + 1);
}
