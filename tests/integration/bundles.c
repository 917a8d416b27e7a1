/* export, import, and the bundles that a daemon starts with. */
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/support/editing.h"
#include "tests/support/fleet.h"

SUITE(bundles, 120);

#define PLAIN CUED(CUE_PLAIN)
#define TRANSPOSE "transpose x=64x64 perm=1,0"
#define CONV "conv_forward x=8x16x14x14 k=16 filter=3x3 dtype=f16 layout=nhwc"

static const char *listing(void)
{
    return CLI("list", "--json").out;
}

Test(bundles, entries_plans_and_bans_arrive_whole)
{
    node_start("a", NULL);
    assert_exit(CLI("tune", PLAIN), 0);
    assert_exit(CLI("tune", CUED(CUE_CRASH)), 0);
    assert_exit(CLI("tune", CUED(CUE_NO_CANDIDATE)), 1);
    const char *before = listing();
    const char *ban = sql("SELECT cause || origin || created_unix_ms FROM bans");
    assert_contains(CLI("export", in_folder("a.bundle")).out,
                    "3 entries, 2 plans, 1 ban and 0 kernel");

    node_start("b", NULL);
    assert_exit(CLI("get", PLAIN), 3);
    cr_expect_eq(int_at(CLI_JSON("import", in_folder("a.bundle")), "entries"), 3);
    assert_same_file(export_as("b.bundle"), in_folder("a.bundle"));
    cr_expect_eq(strlen(listing()), strlen(before));
    cr_expect_str_eq(sql("SELECT cause || origin || created_unix_ms FROM bans"), ban);
    cr_expect_str_eq(sql("SELECT CAST(data AS TEXT) FROM plans"), SCRIPTED_PLAN);
    cr_expect(true_at(CLI_JSON("tune", PLAIN), "cached"));
    cr_expect_eq(stat_of("jobs_started"), 0);

    json_t *again = CLI_JSON("import", in_folder("a.bundle"));
    cr_expect(int_at(again, "kept") == 3 && int_at(again, "entries") == 0 &&
              int_at(again, "replaced") == 0 && int_at(again, "bans") == 0);
}

Test(bundles, any_order_of_imports_gives_the_same_cache)
{
    static const char *const orders[] = {"abc", "acb", "bac", "bca", "cab", "cba"};
    const char *first_made = "matmul m=1 n=8 k=1";
    const char *more_effort = "matmul m=2 n=8 k=1";
    const char *clean = "matmul m=3 n=8 k=1";
    const char *pinned = "matmul m=4 n=8 k=1";
    const char *retuned = "matmul m=5 n=8 k=1";

    node_start("a", NULL);
    fussy_node_start("b", NULL);
    node_start("c", NULL);
    assert_exit(ON("b", CLI("tune", first_made)), 0);
    assert_exit(ON("a", CLI("tune", first_made)), 0);
    assert_exit(CLI("tune", more_effort), 0);
    assert_exit(CLI("tune", pinned, "--effort=exhaustive"), 0);
    assert_exit(CLI("tune", retuned, "--effort=exhaustive"), 0);
    assert_exit(ON("c", CLI("tune", CUED(CUE_CRASH))), 0);
    write_text(format(BUSY_FLAG, 0), "");
    cr_assert(true_at(CLI_JSON("tune", clean), "noisy"));
    export_as("c");
    unlink(in_folder(format(BUSY_FLAG, 0)));
    assert_exit(ON("b", CLI("tune", retuned)), 0);
    assert_exit(CLI("retune", "--list", write_text("one", retuned)), 0);
    assert_exit(CLI("tune", more_effort, "--effort=exhaustive"), 0);
    assert_exit(CLI("tune", clean), 0);
    assert_exit(CLI("pin", pinned), 0);
    export_as("b");
    ON("a", export_as("a"));

    for (size_t i = 0; i < sizeof orders / sizeof orders[0]; i++) {
        node_start(orders[i], NULL);
        for (const char *name = orders[i]; *name; name++)
            assert_exit(CLI("import", in_folder(format("%c", *name))), 0);
        assert_same_file(export_as(orders[i]), in_folder(orders[0]));
    }
    for (int m = 1; m <= 5; m++)
        cr_expect_str_eq(winner_of(format("matmul m=%d n=8 k=1", m)), "tf32", "m=%d", m);
}

Test(bundles, a_cut_or_altered_one_is_refused_and_changes_nothing)
{
    node_start("a", NULL);
    assert_exit(CLI("warm", write_list("list", 20)), 0);
    const char *good = export_as("good");

    node_start("b", NULL);
    const char *spoil =
        "cd \"$0\" && head -c -9 good >cut && cat good good >joined && "
        "sed s/atomic/atomix/ good >altered && sed '1s/BUNDLE./BUNDLE9/' good >newer";
    assert_exit(RUN("sh", "-c", spoil, in_folder("")), 0);
    assert_refused(CLI("import", in_folder("cut")), 2, "/cut is cut short");
    assert_refused(CLI("import", good, in_folder("altered")), 2,
                   "/altered is damaged: its checksum");
    assert_refused(CLI("import", in_folder("joined")), 2, "bundles cannot be joined");
    assert_refused(CLI("import", in_folder("newer")), 2, "from a newer pretune (format 57");
    assert_refused(CLI("import", in_folder("list")), 2, "/list is not a bundle");
    assert_refused(CLI("import", write_text("empty", "")), 2, "/empty is not a bundle");
    assert_refused(CLI("import", "/dev/zero"), 2, "/dev/zero is not a bundle");
    assert_refused(CLI("import", good, in_folder("absent")), 2, "No such file");
    assert_refused(CLI("import", in_folder("")), 2, "holds no *.bundle");
    assert_contains(CLI("import", "--dry-run", good).out, "Would add 20 entries, 20 plans");
    cr_expect_str_eq(
        sql("SELECT (SELECT count(*) FROM entries) + (SELECT count(*) FROM environments)"), "0");
    assert_exit(CLI("get", PLAIN), 3);
}

Test(bundles, filters_narrow_both_directions)
{
    const char *list = write_text("wanted", format("%s\r\n", PLAIN));

    use_node("profile");
    daemon_start(ARGUMENTS(PROFILE_ARGUMENTS));
    json_t *environment = json_at(CLI_JSON("tune", TRANSPOSE), "environment");
    assert_exit(CLI("tune", CONV), 0);
    export_as("profile");
    node_start("a", NULL);
    assert_exit(CLI("warm", write_list("list", 3)), 0);
    assert_exit(CLI("import", in_folder("profile")), 0);
    const char *all = export_as("all");

    const struct {
        const char *option, *value;
        int64_t entries;
    } rows[] = {
        {"--type", "MatMul", 3},
        {"--gpu", "h100", 2},
        {"--list", list, 1},
        {"--build", format("%.4s", text_at(environment, "cudnn_version")), 2},
        {"--build", format("%.8s", text_at(environment, "cudnn_id")), 5},
        {"--build", in_build("vendor"), 5},
        {"--build", "9.1", 0},
    };
    node_start("b", NULL);
    for (size_t i = 0; i < sizeof rows / sizeof rows[0]; i++) {
        if (rows[i].value[0] == '/' && access(rows[i].value, F_OK) != 0)
            continue;
        json_t *out = ON("a", CLI_JSON("export", in_folder("part"), rows[i].option, rows[i].value));
        json_t *in = ON("b", CLI_JSON("import", "--dry-run", all, rows[i].option, rows[i].value));
        cr_expect(int_at(out, "entries") == rows[i].entries &&
                      int_at(in, "entries") == rows[i].entries &&
                      int_at(in, "skipped") == 5 - rows[i].entries,
                  "%s %s", rows[i].option, rows[i].value);
    }
    cr_expect_eq(int_at(CLI_JSON("import", all, "--no-plans"), "plans"), 0);
    cr_expect_eq(int_at(CLI_JSON("import", all), "plans"),
                 int_at(ON("a", CLI_JSON("export", all)), "plans"));
    cr_expect_eq(int_at(CLI_JSON("export", all, "--no-plans"), "plans"), 0);
    assert_refused(CLI("export", all, "--type", "matmull"), 2, "matmull");
    assert_refused(CLI("export", all, "--list", write_text("bad", "matmul m=1\n")), 2, "bad:1:");
}

Test(bundles, a_large_cache_goes_through_a_pipe_in_pages)
{
    node_start("a", NULL);
    assert_exit(CLI("warm", write_list("list", 1100)), 0);
    sql_with_checksums(
        "UPDATE candidates SET reason = printf('%.1000c', 'x') WHERE outcome = 'rejected'");
    const char *from = getenv("PRETUNE_SOCKET");
    node_start("b", NULL);
    assert_contains(RUN("sh", "-c", "\"$0\" --socket \"$1\" export - | \"$0\" import -",
                        in_build("bin/pretune"), from)
                        .out,
                    "Added 1100 entries");
    assert_same_file(export_as("b"), ON("a", export_as("a")));
}

Test(bundles, an_export_replaces_only_a_bundle_and_only_when_it_is_whole)
{
    node_start("a", NULL);
    assert_contains(CLI("export", in_folder("out")).err, "the bundle is empty");
    assert_exit(CLI("tune", PLAIN), 0);
    export_as("out");
    assert_refused(CLI("export", in_folder("a-cache.db")), 2, "is not a bundle, so it stays");
    assert_refused(CLI("export", in_folder("absent/out")), 2, "cannot write");
    assert_refused(CLI("export", "/dev/full"), 1, "No space left");
    daemon_stop(SIGTERM);
    assert_exit(CLI("export", in_folder("out")), 69);
    node_start("b", NULL);
    cr_expect_eq(int_at(CLI_JSON("import", in_folder("out")), "entries"), 1);
}

Test(bundles, an_import_during_a_job_and_its_result_meet_by_the_order)
{
    const char *held = CUED(CUE_HELD);

    write_text("go", "");
    fussy_node_start("a", NULL);
    assert_exit(CLI("tune", held), 0);
    const char *bundle = export_as("a");
    unlink(in_folder("go"));

    node_start("b", NULL);
    struct run waiting = CLI_START("--json", "tune", held);
    await_jobs(2);
    assert_exit(CLI("import", bundle), 0);
    cr_expect_str_eq(winner_of(held), "tf32");
    write_text("go", "");
    cr_expect_str_eq(text_at(json_of(run_wait(waiting), 0), "algo"), "tf32");
    cr_expect_eq(count_jobs(), 2);
}

Test(bundles, an_extended_search_wins_over_the_one_that_it_extends)
{
    node_start("a", NULL);
    assert_exit(CLI("tune", PLAIN), 0);
    const char *first = export_as("first");
    assert_exit(CLI("tune", PLAIN, "--workspace-limit=64GiB"), 0);
    const char *extended = export_as("extended");
    cr_expect_eq(int_at(CLI_JSON("import", first), "kept"), 1);

    node_start("b", ARGUMENTS("--bundle", first));
    cr_expect_eq(int_at(CLI_JSON("import", extended), "replaced"), 1);
    cr_expect_str_eq(text_at(CLI_JSON("get", PLAIN, "--workspace-limit=64GiB"), "algo"), "huge");
}

Test(bundles, those_in_the_config_load_at_start_and_stay_untouched)
{
    node_start("a", NULL);
    mkdir(in_folder("image"), 0700);
    assert_exit(CLI("tune", PLAIN), 0);
    chmod(export_as("image/one.bundle"), 0400);
    assert_exit(CLI("clear"), 0);
    assert_exit(CLI("tune", CUED(CUE_CRASH)), 0);
    export_as("two");
    write_text("image/README", "not a bundle");
    const char *config = write_text("config", "bundle = image\nbundle = two\n");

    node_start("b", ARGUMENTS("--config", config));
    cr_expect_eq(stat_of("entries"), 2);
    daemon_stop(SIGTERM);
    node_start("b", ARGUMENTS("--config", config));
    assert_contains(daemon_log(), "0 new entries, 0 replaced, 2 kept");

    use_node("c");
    cr_assert_eq(truncate(in_folder("two"), 100), 0);
    assert_refused(
        RUN(in_build("bin/pretuned"), "--db", in_folder("c-cache.db"), "--config", config), 78,
        "/two is cut short");
    cr_expect_str_eq(sql("SELECT count(*) FROM entries"), "0");
}

Test(bundles, a_database_on_a_network_file_system_gets_a_warning)
{
    node_start("local", NULL);
    cr_expect_null(strstr(daemon_log(), "local disk"));
    setenv("ASAN_OPTIONS", "verify_asan_link_order=0", 1);
    setenv("LD_PRELOAD", in_build("tests/lustre.so"), 1);
    node_start("shared", NULL);
    assert_contains(daemon_log(), "shared-cache.db is on Lustre");
}

Test(bundles, an_import_that_matches_nothing_on_the_node_says_so)
{
    const char *theirs = make_libraries("theirs", "bin/pretune");

    node_start("a", NULL);
    assert_exit(CLI("tune", CUED(CUE_PLAIN), "--libs", theirs), 0);
    const char *foreign = export_as("foreign");
    assert_exit(CLI("tune", CUED(CUE_PLAIN)), 0);
    const char *mixed = export_as("mixed");

    node_start("b", NULL);
    assert_refused(CLI("import", foreign), 0, "neither the daemon nor this shell has these builds");
    cr_expect_str_empty(CLI("import", foreign, "--libs", theirs).err);
    cr_expect_str_empty(CLI("import", mixed).err);
    use_node("c");
    daemon_start(ARGUMENTS(PROFILE_ARGUMENTS));
    struct run run = CLI("import", "--dry-run", mixed);
    assert_refused(run, 0, SCRIPTED_GPU " with cuDNN");
    assert_contains(run.err, "the daemon has no such GPU");
}
