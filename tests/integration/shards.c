/* warm --shard, and resuming. */
#include <signal.h>

#include "tests/support/fleet.h"

SUITE(shards, 60);

#define MODEL in_build("share/pretune/problems/efficientnet-b0.txt")

static const char *shard(const char *list, const char *which)
{
    struct run run = CLI("problems", list, "--shard", which);

    assert_exit(run, 0);
    return run.out;
}

static const char *sorted(const char *text)
{
    return RUN("sort", write_text("unsorted", text)).out;
}

static size_t count_depthwise(const char *text)
{
    return count_lines(RUN("grep", "-v", "groups=1 ", write_text("lines", text)).out);
}

Test(shards, together_they_hold_each_problem_once_whatever_the_lists_order)
{
    const char *whole = CLI("problems", MODEL).out;
    const char *backwards = write_text("backwards", RUN("tac", write_text("whole", whole)).out);
    const char *all = "";

    for (int i = 1; i <= 7; i++) {
        const char *part = shard(MODEL, format("%d/7", i));
        cr_expect_str_eq(sorted(part), sorted(shard(backwards, format("%d/7", i % 7))));
        cr_expect_leq(labs((long)count_depthwise(part) * 7 - (long)count_depthwise(whole)), 7);
        all = format("%s%s", all, part);
    }
    cr_expect_str_eq(sorted(all), sorted(whole));
    cr_expect_str_eq(shard(MODEL, "999/1000"), "");
}

Test(shards, a_costly_problem_outweighs_many_and_keeps_its_exact_graphs)
{
    const char *costly = "conv_forward x=8x32x14x14 k=32 filter=3 groups=32";
    const char *list =
        write_text("mixed", format("%s%s\n%s uids=1,2,3\n", read_text(write_list("cheap", 10)),
                                   costly, costly));

    cr_expect_eq(count_lines(shard(list, "0/2")), 2);
    cr_expect_null(strstr(shard(list, "1/2"), "conv"));
}

Test(shards, auto_reads_the_schedulers_variables)
{
    static const char *const rows[][3] = {
        {"SLURM_ARRAY_TASK_ID=2 SLURM_ARRAY_TASK_COUNT=4", "auto", "2/4"},
        {"SLURM_ARRAY_TASK_ID=7 SLURM_ARRAY_TASK_COUNT=4 SLURM_ARRAY_TASK_MIN=1 "
         "SLURM_ARRAY_TASK_MAX=10 SLURM_ARRAY_TASK_STEP=3",
         "AUTO", "2/4"},
        {"SLURM_ARRAY_TASK_ID=5 SLURM_ARRAY_TASK_COUNT=2 SLURM_ARRAY_TASK_MIN=3", "auto/8", "5/8"},
        {"SLURM_PROCID=1 SLURM_NTASKS=3", "auto", "1/3"},
        {"SLURM_PROCID=0 SLURM_NTASKS=3 SLURM_JOB_NODELIST=n", "auto", "0/1"},
        {"SLURM_PROCID=1 SLURM_NTASKS=9 SLURM_STEP_NUM_TASKS=2 SLURM_STEP_ID=0 "
         "SLURM_JOB_NODELIST=n "
         "SLURM_ARRAY_TASK_ID=1 SLURM_ARRAY_TASK_COUNT=3",
         "auto", "3/6"},
        {"JOB_COMPLETION_INDEX=3 JOB_COMPLETIONS=5", "auto", "3/5"},
        {"JOB_COMPLETION_INDEX=3", "auto/5", "3/5"},
        {"JOB_COMPLETION_INDEX=3", "auto", "!--shard auto/N"},
        {"JOB_COMPLETION_INDEX=x", "auto/5", "!JOB_COMPLETION_INDEX is \"x\""},
        {"SLURM_ARRAY_TASK_ID=1 SLURM_ARRAY_TASK_COUNT=3 SLURM_ARRAY_TASK_MIN=1 "
         "SLURM_ARRAY_TASK_MAX=7",
         "auto", "!not one even range"},
        {"", "auto", "!finds none of"},
        {"", "5/4", "!no shard 5 of 4"},
        {"", "0/0", "!takes I/N"},
        {"", "3", "!takes I/N"},
        {"", "-1/4", "!takes I/N"},
        {"", "1/1000001", "!at most 1000000"},
    };

    for (size_t i = 0; i < sizeof rows / sizeof rows[0]; i++) {
        struct run run = RUN("sh", "-c", "env -i $0 \"$1\" problems \"$2\" --shard=\"$3\"",
                             rows[i][0], in_build("bin/pretune"), MODEL, rows[i][1]);
        if (*rows[i][2] == '!')
            assert_refused(run, 2, rows[i][2] + 1);
        else
            cr_expect_str_eq(run.out, shard(MODEL, rows[i][2]), "%s", rows[i][0]);
    }
}

Test(shards, an_interrupted_warm_resumes_where_it_stopped)
{
    const char *list =
        write_text("all", format("%s%s\n", read_text(write_list("list", 9)), CUED(CUE_HELD)));
    int64_t total = 0;

    node_start("a", NULL);
    struct run warming = CLI_START("warm", list, "--shard=0/1");
    await_stat("entries", 9);
    daemon_stop(SIGKILL);
    assert_refused(run_wait(warming), 69, "run it again to go on");
    write_text("go", "");
    node_start("a", NULL);
    for (int i = 0; i < 3; i++)
        total += int_at(CLI_JSON("warm", list, "--shard", format("%d/3", i)), "problems");
    cr_expect_eq(total, 10);
    cr_expect_eq(stat_of("jobs_started"), 1);
}
