/* Several workers on a GPU, several GPUs, and other programs on them. */
#include <signal.h>
#include <unistd.h>

#include "tests/support/harness.h"
#include "tests/support/script.h"

SUITE(sharing, 60);

#define PLAIN CUED(CUE_PLAIN)

static void start(const char *workers)
{
    daemon_start(ARGUMENTS(SCRIPTED_ARGUMENTS, "--workers", workers));
}

static void raise_flag(const char *pattern, int gpu)
{
    write_text(format("%.*s%d", (int)strcspn(pattern, "%"), pattern, gpu), "");
}

static void drop_flag(const char *pattern, int gpu)
{
    unlink(in_folder(format("%.*s%d", (int)strcspn(pattern, "%"), pattern, gpu)));
}

static const char *list_of(int count, enum cue cue)
{
    const char *list = "";

    for (int m = 1; m <= count; m++)
        list = format("%smatmul m=%d n=8 k=%d\n", list, m, cue);
    return write_text("list", list);
}

static int jobs_on(int gpu)
{
    int count = 0;

    for (const char *line = read_text(in_folder(JOB_LOG)); *line; line = strchr(line, '\n') + 1)
        count += *line == '0' + gpu;
    return count;
}

Test(sharing, workers_run_side_by_side_and_take_turns_on_the_gpu)
{
    const char *expected = "";

    start("4");
    assert_exit(CLI("warm", list_of(8, CUE_TURNS), "--effort=exhaustive", "--device=0"), 0);
    cr_expect_gt(stat_of("workers_started"), 2); /* one only finds the GPUs */
    await_stat("workers_running", 1);
    for (int i = 0; i < 8 * 5; i++)
        expected = format("%sbegin\nend\n", expected);
    cr_expect_str_eq(read_text(in_folder(TURN_LOG)), expected);
}

Test(sharing, a_worker_that_dies_in_its_turn_frees_the_gpu)
{
    start("3");
    json_t *warmed = CLI_JSON("warm", list_of(3, CUE_CRASH), "--effort=exhaustive", "--device=0");
    cr_expect_eq(int_at(warmed, "tuned"), 3);
    cr_expect_eq(stat_of("bans"), 3);
}

Test(sharing, a_blocked_client_does_not_wait_for_a_lists_jobs)
{
    start("2");
    struct run warm = CLI_START("warm", list_of(4, CUE_HELD), "--effort=exhaustive", "--device=0");
    await_stat("jobs_started", 2);
    assert_exit(CLI("tune", PLAIN), 0);
    cr_expect_eq(stat_of("jobs_started"), 3);
    write_text("go", "");
    assert_exit(run_wait(warm), 0);
}

Test(sharing, a_list_is_spread_over_equal_gpus)
{
    start("1");
    struct run warm = CLI_START("warm", list_of(6, CUE_HELD));
    await_stat("jobs_started", 2);
    write_text("go", "");
    assert_exit(run_wait(warm), 0);
    cr_expect(jobs_on(0) > 0 && jobs_on(1) > 0 && jobs_on(0) + jobs_on(1) == 6);
    cr_expect_str_eq(sql("SELECT count(*) FROM environments"), "1");
}

Test(sharing, a_list_keeps_to_the_requesters_gpus)
{
    start("1");
    assert_exit(CLI("tune", "transpose x=2x1 perm=1,0", "--device=2"), 0);
    setenv("CUDA_VISIBLE_DEVICES", "1,2", 1);
    assert_exit(CLI("warm", list_of(6, CUE_PLAIN)), 0);
    cr_expect_eq(jobs_on(1), 6);
}

Test(sharing, a_list_avoids_an_occupied_gpu_unless_all_are)
{
    raise_flag(OCCUPIED_FLAG, 0);
    start("4");
    assert_exit(CLI("warm", list_of(4, CUE_PLAIN)), 0);
    cr_expect_eq(jobs_on(1), 4);

    raise_flag(OCCUPIED_FLAG, 1);
    daemon_stop(SIGTERM);
    start("4");
    assert_exit(CLI("warm", list_of(8, CUE_PLAIN), "--effort=exhaustive"), 0);
    cr_expect_eq(jobs_on(0), 8);
    cr_expect_eq(stat_of("workers_started"), 1);
}

Test(sharing, background_work_waits_for_a_vacant_gpu)
{
    raise_flag(OCCUPIED_FLAG, 0);
    start("1");
    assert_exit(CLI("tune", PLAIN, "--background"), 0);
    await_stat("jobs_held", 1);
    cr_expect_eq(stat_of("jobs_started"), 0);
    assert_contains(CLI("stats").out, "1 background job held until other programs");
    drop_flag(OCCUPIED_FLAG, 0);
    await_stat("entries", 1);
}

Test(sharing, background_work_makes_way_for_a_program_that_arrives)
{
    start("1");
    assert_exit(CLI("tune", CUED(CUE_HELD), "--background"), 0);
    await_stat("jobs_started", 1);
    raise_flag(OCCUPIED_FLAG, 0);
    await_stat("jobs_held", 1);
    await_stat("workers_running", 0);
    write_text("go", "");
    drop_flag(OCCUPIED_FLAG, 0);
    await_stat("entries", 1);
    cr_expect_eq(stat_of("bans"), 0);
}

Test(sharing, a_noisy_entry_is_served_and_measured_again)
{
    raise_flag(BUSY_FLAG, 0);
    start("1");
    cr_expect(true_at(CLI_JSON("tune", PLAIN), "noisy"));
    await_stat("jobs_held", 1);
    cr_expect(true_at(CLI_JSON("get", PLAIN), "noisy"));

    /* After a restart, it is the next hit that queues it. */
    daemon_stop(SIGKILL);
    drop_flag(BUSY_FLAG, 0);
    start("1");
    cr_expect(true_at(CLI_JSON("tune", PLAIN), "cached"));
    await_stat("jobs_pending", 0);
    cr_expect(!true_at(CLI_JSON("get", PLAIN), "noisy"));
    cr_expect_str_eq(read_text(in_folder(RUN_LOG)), "atomic\ntf32\nplain\natomic\ntf32\nplain\n");
}

Test(sharing, in_exclusive_mode_one_worker_runs_and_is_gone_before_the_last_answer)
{
    raise_flag(EXCLUSIVE_FLAG, 0);
    start("4");
    assert_exit(CLI("warm", list_of(8, CUE_TURNS), "--effort=exhaustive", "--device=0"), 0);
    cr_expect_eq(stat_of("workers_running"), 0);
    cr_expect_leq(stat_of("workers_started"), 3);

    assert_exit(CLI("tune", PLAIN, "--background"), 0);
    await_stat("jobs_pending", 0);
    assert_exit(CLI("get", PLAIN), 3);
    cr_expect_eq(int_at(CLI_JSON("warm", "--missed"), "tuned"), 1);
}

Test(sharing, a_worker_cannot_find_the_mps_server)
{
    setenv("CUDA_MPS_PIPE_DIRECTORY", in_folder(""), 1);
    setenv("STAND_IN_MPS_LOG", write_text("mps", ""), 1);
    setenv("LD_LIBRARY_PATH", in_build("tests/stand-ins"), 1);
    daemon_start(ARGUMENTS("--workers", "1"));
    CLI("tune", PLAIN); /* it fails, since this driver runs nothing */

    const char *log = read_text(in_folder("mps"));
    cr_assert_str_not_empty(log, "no worker loaded the driver");
    for (const char *line = log; *line; line = strchr(line, '\n') + 1)
        cr_expect_neq(access(format("%.*s", (int)strcspn(line, "\n"), line), F_OK), 0, "%s", log);
}

Test(sharing, an_exhaustive_search_gets_the_winners_of_its_neighbours)
{
    start("1");
    assert_exit(CLI("tune", "matmul m=9 n=8 k=1"), 0);
    assert_exit(CLI("tune", "matmul m=7 n=8 k=1", "--device=2"), 0);
    assert_exit(CLI("tune", PLAIN, "--effort=exhaustive"), 0);
    assert_contains(read_text(in_folder(JOB_LOG)), "m=8 n=8 k=1 trans=nn dtype=f32 2\n");
}

Test(sharing, a_memory_budget_lowers_the_default_workspace_limit)
{
    daemon_start(ARGUMENTS(SCRIPTED_ARGUMENTS, "--gpu-memory", "1MiB"));
    cr_expect_str_eq(text_at(CLI_JSON("tune", PLAIN), "algo"), "tf32");
}
