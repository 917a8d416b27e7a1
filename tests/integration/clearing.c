/* pretune clear with filters. */
#include "tests/support/fleet.h"
#include "tests/support/preloading.h"

PRELOAD_SUITE(clearing, 60);

#define A CUED(CUE_CRASH) /* which leaves a ban */
#define B "matmul m=2 n=8 k=1"
#define QUEUED "matmul m=3 n=8 k=1"

Test(clearing, one_builds_entries_bans_and_backlog_go_alone)
{
    const char *old = make_libraries("old", "bin/pretune");

    daemon_start(ARGUMENTS(SCRIPTED_ARGUMENTS));
    assert_exit(CLI("tune", A), 0);
    assert_exit(CLI("tune", A, "--libs", old), 0);
    assert_exit(CLI("pin", B, "--libs", old), 0);
    occupy_gpus();
    assert_exit(CLI("tune", "--background", QUEUED), 0);
    assert_exit(CLI("tune", "--background", QUEUED, "--libs", old), 0);

    cr_expect_eq(int_at(CLI_JSON("clear", "--gpu=none", "--bans", "--pins"), "entries"), 0);
    cr_expect_eq(stat_of("backlog.quick"), 2);
    cr_expect_str_eq(CLI("clear", "--build", old).out, "Removed 1 entries and 0 bans\n");
    assert_exit(CLI("get", A, "--libs", old), 3);
    assert_exit(CLI("get", B, "--libs", old), 0);
    cr_expect_eq(stat_of("backlog.quick"), 1);
    cr_expect_str_eq(CLI("clear", "--libs", old, "--pins", "--bans").out,
                     "Removed 1 entries and 1 bans\n");
    assert_exit(CLI("get", B, "--libs", old), 3);
    assert_exit(CLI("get", A), 0);
    cr_expect_eq(stat_of("bans"), 1);
    cr_expect_str_eq(sql("SELECT count(*) FROM lifts"), "2");
}

Test(clearing, it_removes_what_list_shows)
{
    const char *filters[] = {"--match=m=1*", "--only=unused", "--limit=2",
                             format("--list=%s", write_text("one", B)), "--made-since=1h"};

    daemon_start(ARGUMENTS(SCRIPTED_ARGUMENTS));
    for (size_t i = 0; i < sizeof filters / sizeof *filters; i++) {
        for (int m = 1; m <= 11; m++)
            assert_exit(CLI("tune", format("matmul m=%d n=8 k=1", m)), 0);
        assert_exit(CLI("get", B), 0);
        json_t *shown = CLI_JSON("list", filters[i]);
        int64_t count = (int64_t)json_array_size(shown);
        cr_assert_gt(count, 0, "%s", filters[i]);
        cr_expect_eq(int_at(CLI_JSON("clear", filters[i]), "entries"), count, "%s", filters[i]);
        cr_expect_eq(stat_of("entries"), 11 - count);
        for (int64_t j = 0; j < count; j++)
            assert_exit(CLI("get", text_at(shown, format("%d.problem", (int)j))), 3);
    }
}

Test(clearing, a_filter_that_selects_nothing_or_is_wrong_removes_nothing)
{
    daemon_start(ARGUMENTS(SCRIPTED_ARGUMENTS));
    assert_exit(CLI("tune", B), 0);
    assert_exit(CLI("clear", "--match=conv"), 0);
    assert_exit(CLI("clear", "--build=1.2.3"), 0);
    assert_exit(CLI("clear", "--list", write_text("empty", "")), 0);
    assert_refused(CLI("clear", "--only=old"), 2, "--only cannot be");
    assert_refused(CLI("clear", "--build="), 2, "--build cannot be");
    assert_refused(CLI("clear", "--list", write_text("bad", B "\nmatmul m=\n")), 2, "read whole");
    assert_exit(CLI("get", B), 0);
}

/* In each pair, one filter selects the entry and the other does not. */
Test(clearing, no_filter_is_ignored_for_another)
{
    const char *other = make_libraries("other", "bin/pretune");

    daemon_start(ARGUMENTS(SCRIPTED_ARGUMENTS));
    const char *build = text_at(CLI_JSON("tune", B), "environment.cudnn_id");
    assert_refused(CLI("clear", "--libs", other, "--build", build), 2,
                   "give --build or --libs, not both");
    assert_refused(CLI("clear", "--python=python3", "--build", build), 2,
                   "give --build or --python, not both");
    assert_refused(CLI("clear", "--device=2", "--gpu=Scripted"), 2,
                   "give --gpu or --device, not both");
    assert_refused(CLI("clear", "--match=conv", "--match=k=1"), 2, "clear takes --match only once");
    assert_refused(CLI("clear", "--only=noisy", "--only=unused"), 2, "--only only once");
    assert_refused(CLI("clear", "--type=transpose", "--type=matmul"), 2, "--type only once");
    assert_refused(CLI("retune", "--type=transpose", "--type=matmul"), 2, "--type only once");
    assert_refused(CLI("list", "--build=1.2.3", "--build", build), 2, "--build only once");
    assert_exit(CLI("get", B), 0);
}
