/* How the daemon has the inner problems of a problem's rewrites tuned. A product with trans=nt
 * keeps its k when it is padded, so the scripted worker takes the same cue from both. */
#include <signal.h>

#include "tests/support/fleet.h"
#include "tests/support/preloading.h"
#include "tests/support/raw.h"

PRELOAD_SUITE(inner_problems, 120);

#define ODD(cue) format("matmul m=1025 n=1024 k=%d trans=nt", cue)
#define PADDED "matmul m=1028 n=1024 "

static void start(void)
{
    daemon_start(ARGUMENTS(SCRIPTED_ARGUMENTS));
}

static void expect_inner_first(void)
{
    const char *jobs = read_text(in_folder(JOB_LOG));
    const char *inner = strstr(jobs, PADDED);

    cr_assert(inner, "%s", jobs);
    cr_expect(strstr(inner, "matmul m=1025 "), "%s", jobs);
}

Test(inner_problems, they_are_tuned_first_and_stored)
{
    start();
    json_t *outer = CLI_JSON("tune", ODD(CUE_PLAIN));

    expect_inner_first();
    cr_expect_geq(int_at(outer, "searched.pretune_rewrite"), 1);
    cr_expect_not(true_at(outer, "outdated"));
    cr_expect_str_eq(sql("SELECT count(*) FROM entries WHERE problem LIKE '" PADDED "%'"), "1");
}

Test(inner_problems, they_count_as_neither_hits_nor_misses)
{
    start();
    assert_exit(CLI("tune", ODD(CUE_PLAIN)), 0);
    assert_exit(CLI("tune", format("matmul m=1026 n=1024 k=%d trans=nt", CUE_PLAIN)), 0);
    cr_expect_eq(stat_of("types.matmul.entries"), 3);
    cr_expect_eq(stat_of("types.matmul.misses"), 2);
    cr_expect_eq(stat_of("types.matmul.hits"), 0);
}

Test(inner_problems, one_that_is_cached_is_not_tuned_again)
{
    start();
    assert_exit(CLI("tune", ODD(CUE_PLAIN)), 0);
    int64_t jobs = int_at(CLI_JSON("stats"), "jobs_started");

    assert_exit(CLI("tune", format("matmul m=1026 n=1024 k=%d trans=nt", CUE_PLAIN)), 0);
    cr_expect_eq(int_at(CLI_JSON("stats"), "jobs_started"), jobs + 1);
}

Test(inner_problems, an_unmeasured_search_needs_none)
{
    start();
    assert_exit(CLI("tune", ODD(CUE_PLAIN), "--effort", "heuristic"), 0);
    cr_expect_eq(int_at(CLI_JSON("stats"), "jobs_started"), 1);
}

Test(inner_problems, a_client_that_joins_background_work_raises_them_too)
{
    start();
    occupy_gpus();
    assert_exit(CLI("tune", ODD(CUE_PLAIN), "--background"), 0);
    await_stat("jobs_held", 2);
    cr_expect_eq(int_at(CLI_JSON("stats"), "jobs_started"), 0);
    assert_exit(CLI("tune", ODD(CUE_PLAIN)), 0);
    expect_inner_first();
}

Test(inner_problems, a_client_may_leave_while_they_are_tuned)
{
    start();
    struct run client = CLI_START("tune", ODD(CUE_HELD));

    await_stat("jobs_running", 1);
    kill(client.pid, SIGKILL);
    run_wait(client);
    await_stat("jobs_pending", 1);
    write_text("go", "");
    await_stat("jobs_pending", 0);
    cr_expect_str_eq(sql("SELECT count(*) FROM entries WHERE problem LIKE '% m=1025 %'"), "0");
}

Test(inner_problems, a_waiting_program_leaves_them_to_the_backlog)
{
    const char *problem = ODD(CUE_PLAIN);
    Pretune__Query query = raw_query(PRETUNE__MODE__WAIT, 1, &problem);
    Pretune__ProgramUse use = PRETUNE__PROGRAM_USE__INIT;
    Pretune__Request request = raw_request(1, &query);

    start();
    occupy_gpus();
    struct stream stream = raw_connect();
    use.skips_rewrites = true;
    query.program = &use;
    raw_send(&stream, &request);
    const Pretune__Response *response = raw_receive(&stream);
    stream_close(&stream);
    cr_assert_eq(response->status, STATUS_OK);
    cr_expect(response->answer->entry->outdated);
    cr_expect_null(strstr(read_text(in_folder(JOB_LOG)), PADDED));

    vacate_gpus();
    await_stat("jobs_started", 3);
    await_stat("jobs_pending", 0);
    expect_inner_first();
    cr_expect_not(true_at(CLI_JSON("get", problem), "outdated"));
}
