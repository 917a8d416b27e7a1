/* db-size. The entries are copies of one, made in the file while no daemon runs. */
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

#include "proto/base/limits.h"
#include "tests/support/editing.h"
#include "tests/support/fleet.h"

SUITE(eviction, 60);

#define PROBLEM(m) format("matmul m=%d n=8 k=1", 8 * (m))
#define PINNED PROBLEM(1)
#define POPULAR PROBLEM(2)

static void add_copies(const char *table, const char *key, const char *change, int count)
{
    sql(format("CREATE TEMP TABLE copies AS WITH RECURSIVE n(i) AS (SELECT 4 UNION ALL SELECT i + 1"
               " FROM n WHERE i < %d) SELECT t.*, i FROM %s t, n WHERE %s = 3;"
               "UPDATE copies SET %s = i%s; ALTER TABLE copies DROP i;"
               "INSERT INTO %s SELECT * FROM copies",
               count, table, key, key, change, table));
}

/* The pinned one is the least used of all. */
static void fill(int count)
{
    daemon_start(ARGUMENTS(SCRIPTED_ARGUMENTS));
    for (int m = 1; m <= 3; m++)
        assert_exit(CLI("tune", PROBLEM(m)), 0);
    assert_exit(CLI("pin", PINNED), 0);
    for (int i = 0; i < 3; i++)
        assert_exit(CLI("get", POPULAR), 0);
    cr_assert_eq(daemon_stop(SIGTERM), 0);
    add_copies("entries", "id", ", problem = replace(problem, 'm=24', 'm=' || (8 * i))", count);
    add_copies("candidates", "entry", "", count);
    add_copies("plans", "entry", "", count);
    sql_with_checksums("UPDATE entries SET hits = 0, used_unix_s = 0 WHERE id = 1");
}

static void expect_small_and_the_best_kept(void)
{
    await_log("to keep within db-size");
    cr_expect_leq(stat_of("database.bytes"), (int64_t)MIB);
    cr_expect_gt(stat_of("database.bytes"), (int64_t)MIB / 10 * 8);
    cr_expect(true_at(CLI_JSON("get", PINNED), "pinned"));
    cr_expect_str_eq(sql("SELECT count(*) FROM plans WHERE entry = 1"), "1");
    assert_exit(CLI("get", POPULAR), 0);
    cr_expect_leq(strtol(sql("PRAGMA page_count"), NULL, 10) * 4096, (long)MIB);
}

/* The even entries from 4 to `last` have had one hit, a day ago. All others are newer. */
static void let_recur(int last)
{
    sql_with_checksums(format("UPDATE entries SET hits = 1, used_unix_s = used_unix_s - 86400 "
                              "WHERE id %% 2 = 0 AND id BETWEEN 4 AND %d",
                              last));
}

static int64_t count_recurring(const char *table, const char *key, int last)
{
    return strtol(sql(format("SELECT count(*) FROM %s WHERE %s %% 2 = 0 AND %s BETWEEN 4 AND %d",
                             table, key, key, last)),
                  NULL, 10);
}

Test(eviction, what_was_seen_once_goes_before_even_the_plans_of_what_recurs)
{
    fill(6000);
    let_recur(202);
    daemon_start(ARGUMENTS(SCRIPTED_ARGUMENTS, "--db-size=1MiB"));
    expect_small_and_the_best_kept();
    cr_expect_eq(count_recurring("entries", "id", 202), 100);
    cr_expect_eq(count_recurring("plans", "entry", 202), 100);
}

Test(eviction, what_recurs_stays_whole_if_it_alone_is_within_the_limit)
{
    fill(400);
    let_recur(400);
    sql_with_checksums("UPDATE plans SET data = zeroblob(20000), checksum = xxh3(zeroblob(20000)) "
                       "WHERE entry > 2");
    /* What recurs takes 4.2 MiB, which is over nine tenths of this. */
    daemon_start(ARGUMENTS(SCRIPTED_ARGUMENTS, "--db-size=4500KiB"));
    await_log("to keep within db-size");
    cr_expect_gt(stat_of("database.bytes"), INT64_C(4500) * 1024 / 10 * 9);
    cr_expect_leq(stat_of("database.bytes"), INT64_C(4500) * 1024);
    cr_expect_eq(count_recurring("plans", "entry", 400), 199);
}

Test(eviction, an_entry_without_a_hit_for_30_days_no_longer_recurs)
{
    fill(6000);
    sql_with_checksums("UPDATE entries SET hits = 1, used_unix_s = used_unix_s - 31 * 86400 "
                       "WHERE id BETWEEN 3 AND 5999");
    daemon_start(ARGUMENTS(SCRIPTED_ARGUMENTS, "--db-size=1MiB"));
    expect_small_and_the_best_kept();
    assert_exit(CLI("get", PROBLEM(6000)), 0);
}

Test(eviction, plans_go_first_and_the_least_used_of_them)
{
    fill(200);
    sql_with_checksums("UPDATE plans SET data = zeroblob(20000), checksum = xxh3(zeroblob(20000)) "
                       "WHERE entry > 2");
    daemon_start(ARGUMENTS(SCRIPTED_ARGUMENTS, "--db-size=1MiB"));
    expect_small_and_the_best_kept();
    cr_expect_eq(stat_of("entries"), 200);
    cr_expect_gt(stat_of("database.evicted_plans"), 150);
    cr_expect_str_eq(sql("SELECT count(*) FROM plans WHERE entry = 2"), "1");
}

Test(eviction, then_entries_go_and_a_reload_applies_a_new_limit)
{
    const char *config = write_text("pretune.conf", "db-size = 0\n");

    fill(6000);
    daemon_start(ARGUMENTS(SCRIPTED_ARGUMENTS, "--config", config));
    write_text("pretune.conf", "db-size = 1MiB\n");
    daemon_reload();
    expect_small_and_the_best_kept();
    cr_expect_eq(stat_of("entries") + stat_of("database.evicted_entries"), 6000);
    cr_expect_str_eq(sql("SELECT count(*) FROM plans"), "2", "the pinned and the popular one's");
    cr_expect_str_eq(sql("PRAGMA foreign_key_check; SELECT 'sound'"), "sound");
    assert_exit(CLI("get", PROBLEM(3)), 3);
    assert_exit(CLI("tune", PROBLEM(3)), 0);
}

Test(eviction, pins_stay_even_past_the_limit)
{
    fill(6000);
    sql_with_checksums(
        "UPDATE entries SET pinned_unix_ms = 1; UPDATE candidates SET pinned = standing = 1");
    daemon_start(ARGUMENTS(SCRIPTED_ARGUMENTS, "--db-size=1MiB"));
    await_log("which is past db-size");
    cr_expect_eq(stat_of("entries"), 6000);
}

Test(eviction, an_import_that_would_push_all_else_out_is_refused)
{
    fill(6000);
    daemon_start(ARGUMENTS(SCRIPTED_ARGUMENTS));
    const char *bundle = export_as("large.bundle");
    node_start("small", ARGUMENTS("--db-size=1MiB"));
    assert_refused(CLI("import", bundle), 1, "past the daemon's db-size of 1.0 MiB");
    cr_expect_eq(stat_of("entries"), 0);
    assert_refused(RUN(in_build("bin/pretuned"), "--db-size=1KiB"), 2, "0 or at least 1.0 MiB");
}
