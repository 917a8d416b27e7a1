/* Changed bits that leave the database well-formed, and lost pages of what cannot be made again. */
#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

#include "proto/base/error.h"
#include "tests/support/editing.h"
#include "tests/support/fleet.h"

SUITE(damage, 900);

#define PLAIN "matmul m=8 n=8 k=1"
#define PINNED "matmul m=16 n=8 k=1"
#define BANNED "matmul m=24 n=8 k=1"
#define OF_PLAIN "(SELECT id FROM entries WHERE problem LIKE '" PLAIN " %')"
#define PAGE_BYTES 4096
#define DB in_folder("cache.db")
#define INTACT_DB in_folder("intact.db")
#define INTACT_BUNDLE in_folder("intact.bundle")

static void start(void)
{
    daemon_start(ARGUMENTS(SCRIPTED_ARGUMENTS));
}

static void stop(void)
{
    cr_assert_eq(daemon_stop(SIGTERM), 0);
}

/* Without the pin and the ban, each winner would be atomic. The scripted worker lists no engines,
 * which `pretune ban` needs. */
static void make_database(void)
{
    start();
    assert_exit(CLI("tune", PLAIN), 0);
    assert_exit(CLI("pin", PINNED, "--workspace-limit=16"), 0);
    assert_exit(CLI("tune", BANNED), 0);
    stop();
    sql_with_checksums("INSERT INTO bans SELECT environment, problem, 'scripted', 2, '{}', type, "
                       "'a cause', 'an operator', 1, 1, 'atomic', 0, 0 FROM entries "
                       "WHERE problem LIKE '" BANNED " %'");
    start();
    export_as("intact.bundle");
    stop();
    assert_exit(RUN("cp", DB, INTACT_DB), 0);
}

static void undo_damage(void)
{
    stop();
    unlink(format("%s-wal", DB));
    assert_exit(RUN("cp", INTACT_DB, DB), 0);
}

static const char *losses(void)
{
    const char *all = "";
    json_t *sentences = json_at(CLI_JSON("stats"), "database.losses");

    for (size_t i = 0; i < json_array_size(sentences); i++)
        all = format("%s%s\n", all, json_string_value(json_array_get(sentences, i)));
    return all;
}

static void await_loss(const char *part)
{
    while (!strstr(losses(), part))
        usleep(5000);
}

static const char *doctor_says(void)
{
    return CLI("doctor", "--db", DB).out;
}

static const char *tuned_winner(const char *problem)
{
    return text_at(CLI_JSON("tune", problem), "algo");
}

static void expect_nothing_lost(void)
{
    assert_same_file(export_as("repaired.bundle"), INTACT_BUNDLE);
    cr_expect_str_eq(losses(), "");
}

/* ---- Ways to damage ---- */

/* Changes the column in the rows that match, whatever its type. */
static void change(const char *table, const char *column, const char *where)
{
    sql(format("UPDATE %s SET %s = CASE typeof(%s) WHEN 'null' THEN 1 WHEN 'text' THEN %s || ' ' "
               "WHEN 'blob' THEN x'00' ELSE %s + 64 END WHERE %s",
               table, column, column, column, column, where));
}

/* NULL after the last. `spared` is a list of SQL strings. */
static const char *column_of(const char *table, const char *spared, int number)
{
    const char *name = sql(format("SELECT name FROM pragma_table_info('%s') WHERE name NOT IN (%s) "
                                  "LIMIT 1 OFFSET %d",
                                  table, spared, number));

    cr_assert(*name || number > 0);
    return *name ? name : NULL;
}

/* Of a table or an index that has one page. */
static off_t offset_of(const char *name)
{
    const char *page = sql(format("SELECT rootpage FROM sqlite_master WHERE name = '%s'", name));

    cr_assert_str_not_empty(page, "%s", name);
    return (strtol(page, NULL, 10) - 1) * PAGE_BYTES;
}

static void access_page(off_t offset, char *page, bool writes)
{
    int fd = open(DB, O_RDWR | O_CLOEXEC);

    cr_assert_eq(writes ? pwrite(fd, page, PAGE_BYTES, offset)
                        : pread(fd, page, PAGE_BYTES, offset),
                 PAGE_BYTES);
    close(fd);
}

static void lose_pages(const char *const *names)
{
    for (; *names; names++)
        access_page(offset_of(*names), (char[PAGE_BYTES]){0}, true);
}

/* Flips a bit of the text's last character wherever the page has it. */
static void flip(const char *name, const char *text)
{
    char page[PAGE_BYTES];
    off_t offset = offset_of(name);
    size_t length = strlen(text);
    int count = 0;

    access_page(offset, page, false);
    for (char *at; (at = memmem(page, sizeof page, text, length)); count++)
        at[length - 1] ^= 1;
    cr_assert_gt(count, 0, "%s has no %s", name, text);
    access_page(offset, page, true);
}

/* ---- What can be made again ---- */

static void expect_each_column_checked(const char *table, const char *spared, const char *where)
{
    for (int i = 0; column_of(table, spared, i); i++) {
        const char *column = column_of(table, spared, i);
        change(table, column, where);
        start();
        cr_expect_eq(CLI("get", PLAIN).exit_code, 3, "%s.%s", table, column);
        undo_damage();
    }
}

Test(damage, a_change_to_any_column_of_an_entry_or_a_candidate_makes_a_miss)
{
    make_database();
    expect_each_column_checked(
        "entries", "'hits', 'sharing', 'undone_unix_ms', 'used_unix_s', 'plans_checksum'",
        "id = " OF_PLAIN);
    expect_each_column_checked("candidates", "''", "place = 1 AND entry = " OF_PLAIN);
}

Test(damage, a_damaged_entry_is_found_kept_back_removed_and_made_again)
{
    make_database();
    assert_contains(doctor_says(), "is sound");
    sql("UPDATE candidates SET notes = notes & ~1 WHERE entry = " OF_PLAIN);
    assert_contains(doctor_says(), "is damaged: the checksums show it in 1 entry");
    start();
    cr_expect_eq(int_at(CLI_JSON("export", in_folder("bundle")), "entries"), 2);
    assert_contains(daemon_log(), "the entry for " PLAIN);
    await_loss("damaged entries removed so far: 1");
    cr_expect_eq(stat_of("entries"), 2);
    cr_expect_str_eq(text_at(CLI_JSON("tune", PLAIN, "--deterministic"), "algo"), "tf32");
    assert_contains(doctor_says(), "is sound");
    cr_expect(json_is_null(json_at(CLI_JSON("stats"), "database.set_aside")));
}

Test(damage, a_listing_goes_on_past_whole_pages_of_damaged_entries)
{
    start();
    assert_exit(CLI("warm", write_list("list", 200)), 0);
    sql("UPDATE candidates SET time_us = 9 WHERE entry <= 150");
    cr_expect_eq(json_array_size(CLI_JSON("list")), 50);
    await_stat("entries", 50);
    assert_contains(losses(), "damaged entries removed so far: 150");
    cr_expect_eq(int_at(CLI_JSON("warm", in_folder("list")), "tuned"), 150);
}

Test(damage, an_import_replaces_a_damaged_entry_that_would_have_won)
{
    make_database();
    change("entries", "generation", "id = " OF_PLAIN);
    start();
    assert_exit(CLI("import", INTACT_BUNDLE), 0);
    assert_same_file(export_as("repaired.bundle"), INTACT_BUNDLE);
}

Test(damage, a_plan_with_any_column_changed_is_left_out_and_built_again)
{
    const char *list = write_text("list", PLAIN "\n");

    make_database();
    int64_t plans = strtol(sql("SELECT count(*) FROM plans"), NULL, 10);
    for (int i = 0; column_of("plans", "'entry'", i); i++) {
        change("plans", column_of("plans", "'entry'", i), "entry = " OF_PLAIN);
        assert_contains(doctor_says(), "the checksums show it in 1 plan");
        start();
        cr_expect_eq(int_at(CLI_JSON("export", in_folder("bundle")), "plans"), plans - 1);
        await_loss("damaged plans removed so far: 1");
        assert_exit(CLI("get", PLAIN), 0);
        assert_exit(CLI("warm", list), 0);
        cr_expect_eq(int_at(CLI_JSON("export", in_folder("bundle")), "plans"), plans);
        undo_damage();
    }
}

Test(damage, a_damaged_index_never_leads_to_another_problems_entry)
{
    make_database();
    flip("sqlite_autoindex_entries_1", "m=8");
    assert_contains(doctor_says(), "is damaged");
    start();
    assert_exit(CLI("get", "matmul m=9 n=8 k=1"), 3);
    expect_nothing_lost();
}

#define DYNAMIC(size) \
    "conv_forward x=" size " k=64 filter=3x3 pad=1 dtype=f16 layout=nhwc dynamic=yes"

static void make_kernel_cache(void)
{
    daemon_start(ARGUMENTS(PROFILE_ARGUMENTS));
    assert_exit(CLI("tune", DYNAMIC("8x64x14x14")), 0);
    cr_assert_eq(int_at(CLI_JSON("export", in_folder("bundle")), "kernel_caches"), 1);
    stop();
    assert_exit(RUN("cp", DB, INTACT_DB), 0);
}

Test(damage, a_kernel_cache_with_a_flipped_key_is_not_taken_for_another_topologys)
{
    static const char *const places[] = {"kernel_caches", "sqlite_autoindex_kernel_caches_1"};

    make_kernel_cache();
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        flip(places[i], "groups=1");
        daemon_start(ARGUMENTS(PROFILE_ARGUMENTS));
        cr_expect_eq(int_at(CLI_JSON("export", in_folder("bundle")), "kernel_caches"), 0);
        assert_contains(losses(), "damaged kernel caches removed so far: 1");
        undo_damage();
    }
}

Test(damage, a_damaged_kernel_cache_is_found_kept_back_and_removed)
{
    make_kernel_cache();
    change("kernel_caches", "candidates", "1");
    assert_contains(doctor_says(), "the checksums show it in 1 kernel cache");
    daemon_start(ARGUMENTS(PROFILE_ARGUMENTS));
    cr_expect_eq(int_at(CLI_JSON("export", in_folder("bundle")), "kernel_caches"), 0);
    await_loss("damaged kernel caches removed so far: 1");
    assert_contains(doctor_says(), "is sound");
}

/* ---- What has a copy ---- */

static void expect_each_column_restored(const char *table, const char *spared, const char *where)
{
    for (int i = 0; column_of(table, spared, i); i++) {
        change(table, column_of(table, spared, i), where);
        start();
        cr_expect(strstr(daemon_log(), "is set aside"), "column %d of %s", i, table);
        expect_nothing_lost();
        undo_damage();
    }
}

Test(damage, a_ban_or_an_environment_with_any_column_changed_is_restored)
{
    make_database();
    expect_each_column_restored("bans", "'checksum'", "1");
    expect_each_column_restored("environments", "'checksum'", "1");
}

Test(damage, a_damaged_copy_is_made_again)
{
    static const char *const copies[][2] = {{"environment_copies", "gpu"},
                                            {"ban_copies", "algo_id"},
                                            {"entry_copies", "problem"},
                                            {"candidate_copies", "notes"}};

    make_database();
    for (size_t i = 0; i < COUNT_OF(copies); i++) {
        change(copies[i][0], copies[i][1], "1");
        assert_contains(doctor_says(), "restart the daemon");
        start();
        expect_nothing_lost();
        assert_contains(doctor_says(), "is sound");
        undo_damage();
    }
}

Test(damage, a_flipped_key_hides_no_pin_and_no_ban)
{
    static const char *const places[][2] = {
        {"bans", "m=24"},
        {"sqlite_autoindex_bans_1", "m=24"},
        {"ban_copies_by_key", "m=24"},
        {"entries", "m=16"},
        {"sqlite_autoindex_entries_1", "m=16"},
        {"environments", SCRIPTED_GPU},
        {"sqlite_autoindex_environments_1", SCRIPTED_GPU},
    };

    make_database();
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        flip(places[i][0], places[i][1]);
        start();
        expect_nothing_lost();
        undo_damage();
    }
}

Test(damage, damage_under_a_running_daemon_is_repaired_before_the_next_answer)
{
    static const char *const changes[] = {
        "UPDATE bans SET algo_id = 3",
        "UPDATE bans SET problem = replace(problem, '24', '25')",
        "UPDATE candidates SET pinned = 0",
        "UPDATE entries SET problem = replace(problem, '16', '17')",
        "UPDATE environments SET sm_count = 101",
    };

    make_database();
    for (size_t i = 0; i < COUNT_OF(changes); i++) {
        start();
        sql(changes[i]);
        cr_expect_str_eq(winner_of(PINNED), "plain", "%s", changes[i]);
        cr_expect_str_eq(winner_of(BANNED), "tf32", "%s", changes[i]);
        expect_nothing_lost();
        undo_damage();
    }
}

Test(damage, clear_spares_an_entry_whose_pin_is_damaged)
{
    make_database();
    start();
    sql("UPDATE candidates SET pinned = 0");
    cr_expect_eq(int_at(CLI_JSON("clear"), "entries"), 2);
    cr_expect_str_eq(winner_of(PINNED), "plain");
}

Test(damage, what_was_lifted_does_not_come_back_from_a_copy)
{
    make_database();
    start();
    assert_exit(CLI("unpin", PINNED), 0);
    assert_exit(CLI("unban", BANNED), 0);
    stop();
    lose_pages(ARGUMENTS("bans", "candidates"));
    start();
    cr_expect_str_eq(tuned_winner(PINNED), "atomic");
    cr_expect_str_eq(tuned_winner(BANNED), "atomic");
}

Test(damage, a_changed_definition_in_the_schema_costs_nothing)
{
    make_database();
    sql("PRAGMA writable_schema = ON; UPDATE sqlite_master SET sql = "
        "replace(sql, 'entry = r.id', 'entry < r.id') WHERE name = 'checked_entries'");
    start();
    expect_nothing_lost();
}

Test(damage, no_lost_page_of_the_schema_but_the_first_costs_a_pin_or_a_ban)
{
    make_database();
    char *pages = (char *)sql(
        "SELECT group_concat(pageno) FROM dbstat WHERE name = 'sqlite_schema' AND pageno > 1");
    cr_assert(strchr(pages, ','));
    for (const char *page; (page = strsep(&pages, ","));) {
        access_page((strtol(page, NULL, 10) - 1) * PAGE_BYTES, (char[PAGE_BYTES]){0}, true);
        start();
        cr_expect_str_eq(tuned_winner(PINNED), "plain", "page %s", page);
        cr_expect_str_eq(tuned_winner(BANNED), "tf32", "page %s", page);
        undo_damage();
    }
}

Test(damage, no_single_lost_table_or_index_costs_a_pin_or_a_ban)
{
    make_database();
    char *names = (char *)sql("SELECT group_concat(name) FROM sqlite_master WHERE rootpage > 0");
    for (const char *name; (name = strsep(&names, ","));) {
        lose_pages(ARGUMENTS(name));
        start();
        cr_expect_str_eq(tuned_winner(PINNED), "plain", "%s", name);
        cr_expect_str_eq(tuned_winner(BANNED), "tf32", "%s", name);
        undo_damage();
    }
}

/* ---- What is left when the copy is damaged too ---- */

/* It is in the log, and after a restart in stats and in doctor. */
static void expect_reported(const char *loss)
{
    assert_contains(daemon_log(), loss);
    stop();
    assert_contains(doctor_says(), loss);
    start();
    assert_contains(CLI("stats").out, loss);
}

Test(damage, a_ban_with_damaged_knobs_bans_its_whole_engine)
{
    make_database();
    sql("UPDATE bans SET knobs = '{\"a\":1}'; UPDATE ban_copies SET knobs = '{|'");
    start();
    cr_expect_str_eq(tuned_winner(BANNED), "tf32");
    expect_reported("the ban of scripted engine 2 with any knobs for " BANNED);
    cr_expect_eq(int_at(CLI_JSON("unban", BANNED, "--engine=atomic"), "changed"), 1);
    cr_expect_str_eq(tuned_winner(BANNED), "atomic");
}

Test(damage, indexes_bring_back_bans_and_environments)
{
    make_database();
    lose_pages(ARGUMENTS("bans", "ban_copies", "environments", "environment_copies"));
    start();
    cr_expect_eq(stat_of("entries"), 3);
    cr_expect_str_eq(winner_of(PINNED), "plain");
    cr_expect_str_eq(winner_of(BANNED), "tf32");
    expect_reported("was made from the remains of a damaged one");
}

Test(damage, bans_that_leave_no_trace_are_reported)
{
    make_database();
    lose_pages(ARGUMENTS("bans", "ban_copies", "sqlite_autoindex_bans_1"));
    start();
    expect_reported("bans that are not named here may be lost");
}

Test(damage, the_pins_and_bans_of_a_lost_environment_are_named)
{
    make_database();
    lose_pages(ARGUMENTS("environments", "environment_copies", "sqlite_autoindex_environments_1"));
    start();
    assert_contains(losses(), "the pin of plain {} for " PINNED);
    assert_contains(losses(), "damaged entries removed so far: 3");
    expect_reported("the ban of scripted engine 2 with any knobs for " BANNED);
}

Test(damage, a_lost_pin_is_named_until_the_statistics_are_reset)
{
    make_database();
    change("candidates", "time_us", "pinned");
    change("candidate_copies", "notes", "1");
    start();
    assert_exit(CLI("get", PINNED), 3);
    expect_reported("the pin of plain {} for " PINNED);
    assert_contains(CLI("stats", "--prometheus").out, "pretune_database_losses 2\n");
    assert_exit(CLI("stats", "--reset", "--type=matmul"), 0);
    assert_contains(CLI("stats", "--reset").out, "the pin of plain");
    cr_expect_str_eq(losses(), "");
}

Test(damage, lost_entries_are_counted_from_their_index)
{
    make_database();
    lose_pages(ARGUMENTS("entries"));
    start();
    cr_expect_str_eq(winner_of(PINNED), "plain");
    assert_contains(losses(), "damaged entries removed so far: 2");
}

Test(damage, a_file_without_a_header_is_reported_as_lost_whole)
{
    make_database();
    access_page(0, (char[PAGE_BYTES]){1}, true);
    start();
    expect_reported("all of its entries, pins and bans are lost");
}

Test(damage, a_salvage_carries_over_every_table_and_names_one_that_it_cannot)
{
    make_database();
    sql("INSERT INTO library_folders VALUES ('/opt/cudnn')");
    const char *counts = sql("SELECT count(*) || ' ' || total(value) FROM counts");
    lose_pages(ARGUMENTS("bans", "count_sources"));
    start();
    cr_expect_str_eq(sql("SELECT folder FROM library_folders"), "/opt/cudnn");
    cr_expect_str_eq(sql("SELECT count(*) || ' ' || total(value) FROM counts"), counts);
    expect_reported("part of the table count_sources could not be read");
}

Test(damage, lifts_and_displaced_results_are_checked_too)
{
    fussy_node_start("fussy", NULL);
    assert_exit(CLI("tune", PINNED, "--effort=exhaustive"), 0);
    const char *better = export_as("better.bundle");
    node_start("own", NULL);
    assert_exit(CLI("pin", PINNED), 0);
    assert_exit(CLI("import", better), 0);
    assert_exit(CLI("pin", PLAIN), 0);
    assert_exit(CLI("unpin", PLAIN), 0);
    assert_contains(CLI("doctor").out, "is sound");
    stop();
    change("lifts", "pin_unix_ms", "1");
    change("displaced_entries", "result", "1");
    assert_contains(CLI("doctor", "--db", database_path()).out,
                    "1 list of lifted pins and bans, 1 result that a pin has displaced");
    start();
    await_loss("the list of lifted pins and bans of " PLAIN);
    assert_contains(losses(), "damaged displaced results removed so far: 1");
}

/* ---- Anywhere ---- */

/* The bit is in a byte that is not 0, so it is rarely in a page's free space. The header is spared,
 * since a daemon refuses a file that does not say it is ours. */
static off_t flip_random_bit(unsigned *seed)
{
    int fd = open(DB, O_RDWR | O_CLOEXEC);
    off_t size = lseek(fd, 0, SEEK_END);
    off_t offset = 0;
    uint8_t byte = 0;

    while (byte == 0 || offset < 100) {
        offset = rand_r(seed) % size;
        cr_assert_eq(pread(fd, &byte, 1, offset), 1);
    }
    byte ^= (uint8_t)(1 << rand_r(seed) % 8);
    cr_assert_eq(pwrite(fd, &byte, 1, offset), 1);
    close(fd);
    return offset;
}

static json_t *candidates_of(const char *problem, off_t flipped)
{
    struct run run = CLI("--json", "tune", problem, "--candidates=9");

    /* A request that meets damage may have to be repeated. */
    if (strstr(run.out, "so ask again"))
        run = CLI("--json", "tune", problem, "--candidates=9");
    cr_assert_eq(run.exit_code, 0, "at %ld: %s", (long)flipped, run.out);
    return json_at(json_of(run, 0), "candidates");
}

Test(damage, no_flipped_bit_changes_an_answer)
{
    static const char *const problems[] = {PLAIN, PINNED, BANNED};
    const char *given_seed = getenv("PRETUNE_TEST_SEED");
    unsigned seed = given_seed ? (unsigned)strtoul(given_seed, NULL, 10) : 1;
    json_t *expected[COUNT_OF(problems)];

    make_database();
    start();
    for (size_t i = 0; i < COUNT_OF(problems); i++)
        expected[i] = candidates_of(problems[i], 0);
    for (int round = 0; round < (getenv("PRETUNE_TEST_LONG") ? 1000 : 40); round++) {
        undo_damage();
        off_t flipped = flip_random_bit(&seed);
        start();
        for (size_t i = 0; i < COUNT_OF(problems); i++)
            cr_expect(json_equal(candidates_of(problems[i], flipped), expected[i]), "at %ld: %s",
                      (long)flipped, problems[i]);
    }
}
