/* What is a hit, what extends a search, and what survives. */
#include <signal.h>
#include <unistd.h>

#include "proto/base/version.h"
#include "tests/support/harness.h"
#include "tests/support/script.h"

SUITE(cache, 60);

#define PLAIN CUED(CUE_PLAIN)
#define ALGO(...) text_at(CLI_JSON(__VA_ARGS__), "algo")

Test(cache, constraints_are_no_part_of_the_key)
{
    daemon_start(ARGUMENTS(SCRIPTED_ARGUMENTS));
    cr_expect_str_eq(ALGO("tune", PLAIN, "--deterministic", "--no-tf32"), "plain");
    cr_expect_str_eq(ALGO("get", PLAIN), "atomic");
    cr_expect_str_eq(ALGO("get", PLAIN, "--deterministic"), "tf32");
    cr_expect_str_eq(ALGO("get", PLAIN, "--workspace-limit", "1MiB"), "atomic");
    cr_expect_str_eq(ALGO("get", PLAIN, "--workspace-limit", "1048575"), "tf32");
    cr_expect_str_eq(ALGO("get", PLAIN, "--workspace-limit", "16"), "plain");
    cr_expect_eq(stat_of("jobs_started"), 1);
}

Test(cache, allowing_what_the_search_skipped_extends_it)
{
    pretune_request request = PRETUNE_REQUEST_INIT;
    pretune_answer *answer;

    daemon_start(ARGUMENTS(SCRIPTED_ARGUMENTS));
    assert_exit(CLI("tune", PLAIN), 0);
    assert_refused(CLI("get", PLAIN, "--workspace-limit=40GiB"), 3,
                   "skipped huge, whose workspace of 40.0 GiB");
    cr_expect_str_eq(ALGO("tune", PLAIN, "--workspace-limit=40GiB"), "huge");
    cr_expect_str_eq(ALGO("get", PLAIN), "atomic");

    request.libraries = PRETUNE_LIBRARY_CUBLASLT;
    cr_assert_eq(pretune_ask(open_client(), PLAIN, &request, &answer), PRETUNE_OK);
    cr_expect(!answer->cached && strcmp(answer->candidates[0]->algo, "spare") == 0);
    pretune_answer_free(answer);
    cr_expect_str_eq(read_text(in_folder(RUN_LOG)), "atomic\ntf32\nplain\nhuge\nspare\n");
    cr_expect_eq(stat_of("entries"), 1);
}

Test(cache, constraints_that_nothing_meets_are_named)
{
    pretune_request request = PRETUNE_REQUEST_INIT;
    pretune_answer *answer;

    daemon_start(ARGUMENTS(SCRIPTED_ARGUMENTS));
    request.libraries = PRETUNE_LIBRARY_CUDNN;
    request.has_workspace_limit = true;
    request.workspace_limit_bytes = 15;
    cr_expect_eq(pretune_ask(open_client(), PLAIN, &request, &answer), PRETUNE_UNSUPPORTED);
    assert_contains(pretune_error(), "the workspace limit of 15 B; the smallest needs 16 B");
    request.libraries = PRETUNE_LIBRARY_BUILTIN;
    cr_expect_eq(pretune_ask(open_client(), PLAIN, &request, &answer), PRETUNE_UNSUPPORTED);
    assert_contains(pretune_error(), "other libraries than those named");
    cr_expect_eq(stat_of("jobs_started"), 1);
}

Test(cache, more_effort_is_a_miss_that_upgrades)
{
    daemon_start(ARGUMENTS(SCRIPTED_ARGUMENTS));
    cr_expect(!true_at(CLI_JSON("tune", PLAIN, "--effort=heuristic"), "measured"));
    assert_exit(CLI("get", PLAIN), 3);
    cr_expect(true_at(CLI_JSON("tune", PLAIN, "--effort=Exhaustive"), "exhaustive"));
    cr_expect(true_at(CLI_JSON("get", PLAIN, "--effort=heuristic"), "exhaustive"));
    cr_expect_str_eq(text_at(CLI_JSON("tune", PLAIN, "--workspace-limit=50GiB"), "effort"),
                     "exhaustive");
}

Test(cache, a_refusal_is_stored_and_a_shortage_is_not)
{
    daemon_start(ARGUMENTS(SCRIPTED_ARGUMENTS));
    for (int i = 0; i < 2; i++) {
        assert_refused(CLI("tune", CUED(CUE_NO_CANDIDATE)), 1, "nothing supports it");
        assert_refused(CLI("tune", CUED(CUE_SHORTAGE)), 1, "the GPU is full");
    }
    cr_expect_eq(stat_of("jobs_started"), 3);
    cr_expect_eq(stat_of("entries"), 1);
    assert_contains(CLI("list").out, "(refused)");
}

Test(cache, a_search_that_cannot_be_extended_still_answers)
{
    const char *problem = CUED(CUE_SHORTAGE_LATER);

    daemon_start(ARGUMENTS(SCRIPTED_ARGUMENTS));
    assert_exit(CLI("tune", problem), 0);
    cr_expect_str_eq(ALGO("tune", problem, "--workspace-limit=40GiB"), "atomic");
    assert_exit(CLI("get", problem, "--workspace-limit=40GiB"), 3);
    assert_refused(CLI("tune", problem, "--effort=exhaustive"), 1, "the GPU is full");
}

Test(cache, equal_gpus_share_an_entry)
{
    daemon_start(ARGUMENTS(SCRIPTED_ARGUMENTS));
    assert_exit(CLI("tune", PLAIN), 0);
    assert_exit(CLI("get", PLAIN, "--device=1"), 0);
    assert_exit(CLI("get", PLAIN, "--device=GPU-bbbb"), 0);
    assert_exit(CLI("get", PLAIN, "--device=2"), 3);
    assert_refused(CLI("get", PLAIN, "--device=3"), 2, "no GPU \"3\"; it has 0 (" SCRIPTED_GPU);

    setenv("CUDA_VISIBLE_DEVICES", "2,0", 1);
    cr_expect_str_eq(text_at(CLI_JSON("tune", PLAIN), "environment.gpu"), "Another GPU");
    cr_expect_str_eq(text_at(CLI_JSON("get", PLAIN, "--device=1"), "environment.gpu"),
                     SCRIPTED_GPU);
    assert_refused(CLI("get", PLAIN, "--device=2"), 2, "CUDA_VISIBLE_DEVICES=2,0 leaves no GPU 2");
}

Test(cache, after_a_kill_hits_need_no_worker_unless_the_gpus_may_differ)
{
    daemon_start(ARGUMENTS(SCRIPTED_ARGUMENTS));
    json_t *before = CLI_JSON("tune", PLAIN, "--candidates=9");
    daemon_stop(SIGKILL);
    daemon_start(ARGUMENTS(SCRIPTED_ARGUMENTS));
    json_t *after = CLI_JSON("get", PLAIN, "--candidates=9");
    json_object_set_new(after, "cached", json_false());
    cr_expect(json_equal(before, after));
    cr_expect_eq(stat_of("workers_started"), 0);

    daemon_stop(SIGTERM);
    setenv("NVIDIA_VISIBLE_DEVICES", "another set", 1);
    daemon_start(ARGUMENTS(SCRIPTED_ARGUMENTS));
    assert_exit(CLI("get", PLAIN), 0);
    cr_expect_eq(stat_of("workers_started"), 1);
}

/* Replaces the database by one that has only the first format's tables and columns. */
static void revert_to_first_format(void)
{
    static const char *const migrations[] = {
#include "schema/migrations.inc"
    };
    static const char *const tables[] = {"environments", "entries", "candidates", "plans", "bans"};

    cr_assert_eq(rename(in_folder("cache.db"), in_folder("latest.db")), 0);
    sql(format("%s; PRAGMA application_id = %d; PRAGMA user_version = 1", migrations[0],
               APPLICATION_ID));
    for (size_t i = 0; i < sizeof tables / sizeof tables[0]; i++)
        sql(format("ATTACH '%s' AS latest; INSERT INTO main.%s SELECT %s FROM latest.%s",
                   in_folder("latest.db"), tables[i],
                   sql(format("SELECT group_concat(name) FROM pragma_table_info('%s')", tables[i])),
                   tables[i]));
}

Test(cache, a_database_of_the_first_format_is_migrated)
{
    daemon_start(ARGUMENTS(SCRIPTED_ARGUMENTS));
    json_t *before = json_at(CLI_JSON("tune", CUED(CUE_CRASH), "--candidates=9"), "candidates");
    daemon_stop(SIGTERM);
    const char *gain = sql("SELECT gain FROM entries");
    revert_to_first_format();
    sql("INSERT INTO type_counts VALUES ('matmul', 7, 3, 2)");

    daemon_start(ARGUMENTS(SCRIPTED_ARGUMENTS));
    cr_expect(stat_of("types.matmul.hits") == 7 && stat_of("misses") == 3 &&
              stat_of("plan_hits") == 2);
    cr_expect(*gain && strcmp(sql("SELECT gain FROM entries"), gain) == 0);
    cr_expect(json_equal(json_at(CLI_JSON("get", CUED(CUE_CRASH), "--candidates=9"), "candidates"),
                         before));
    assert_contains(CLI("explain", CUED(CUE_CRASH)).out, "banned: crashed");
    cr_expect_str_eq(sql("SELECT group_concat(standing, '') FROM candidates"), "123000");
}

Test(cache, counts_reach_the_disk_unasked_and_at_a_stop)
{
    daemon_start(ARGUMENTS(SCRIPTED_ARGUMENTS));
    assert_exit(CLI("tune", PLAIN), 0);
    assert_exit(CLI("get", PLAIN), 0);
    while (strcmp(sql("SELECT hits FROM type_counts"), "1") != 0)
        usleep(5000);
    assert_exit(CLI("get", PLAIN), 0);
    cr_expect_eq(daemon_stop(SIGTERM), 0);
    daemon_start(ARGUMENTS(SCRIPTED_ARGUMENTS));
    cr_expect(stat_of("types.matmul.hits") == 2 && stat_of("types.matmul.misses") == 1);
    cr_expect_eq(int_at(CLI_JSON("list"), "0.hits"), 2);
}

Test(cache, a_result_that_cannot_be_committed_is_not_answered)
{
    daemon_start(ARGUMENTS(SCRIPTED_ARGUMENTS));
    sql("CREATE TRIGGER full BEFORE INSERT ON plans BEGIN SELECT RAISE(ABORT, 'no room'); END");
    assert_refused(CLI("tune", PLAIN), 1, "no room");
    assert_exit(CLI("get", PLAIN), 3);
    cr_expect_str_eq(sql("SELECT count(*) FROM candidates"), "0");
    sql("DROP TRIGGER full");
    assert_exit(CLI("tune", PLAIN), 0);
}

Test(cache, what_leaves_the_index_is_read_from_disk)
{
    const char *list = "";

    for (int m = 1; m <= 150; m++)
        list = format("%smatmul m=%d n=8 k=1\n", list, m);
    daemon_start(ARGUMENTS(SCRIPTED_ARGUMENTS, "--index-size", "8KiB"));
    cr_expect_eq(int_at(CLI_JSON("warm", write_text("list", list)), "tuned"), 150);
    cr_expect_eq(int_at(CLI_JSON("warm", in_folder("list")), "cached"), 150);
    cr_expect_eq(json_array_size(CLI_JSON("list")), 150);
}

Test(cache, clear_removes_entries_and_keeps_counts)
{
    const char *transpose = "transpose x=2x3 perm=1,0";

    daemon_start(ARGUMENTS(SCRIPTED_ARGUMENTS));
    assert_exit(CLI("tune", PLAIN), 0);
    assert_exit(CLI("tune", transpose), 0);
    cr_expect_eq(json_array_size(CLI_JSON("list", "--type", "MATMUL")), 1);
    assert_refused(CLI("clear", "--type", "matmul' OR 1 --"), 2, "is not a problem type");
    cr_expect_eq(int_at(CLI_JSON("clear", "--type", "matmul"), "entries"), 1);
    assert_exit(CLI("get", PLAIN), 3);
    assert_exit(CLI("get", transpose), 0);
    cr_expect_eq(int_at(CLI_JSON("clear"), "entries"), 1);
    cr_expect_eq(json_array_size(CLI_JSON("list")), 0);
    cr_expect_eq(stat_of("misses"), 3);
    cr_expect_str_eq(sql("SELECT (SELECT count(*) FROM candidates) + (SELECT count(*) FROM plans)"),
                     "0");
}
