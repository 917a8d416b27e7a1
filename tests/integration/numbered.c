/* The databases cache.db.2 and so on, which an earlier version made for a node's second job. */
#include <fcntl.h>
#include <glob.h>
#include <signal.h>
#include <sqlite3.h>
#include <sys/file.h>
#include <unistd.h>

#include "proto/base/error.h"
#include "proto/libs/libraries.h"
#include "tests/support/fleet.h"

SUITE(numbered, 120);

#define FIXTURE in_build("tests/shipped/tests/fixtures/6.db")
#define SECOND in_folder("cache.db.2")
#define PINNED "matmul m=16 n=8 k=1"
#define ALL_COUNTS "SELECT total(value) || ' ' || (SELECT total(hits) FROM entries) FROM counts"
#define PAGE_BYTES 4096

/* With the fixture's libraries. */
static const char *const *arguments(void)
{
    static const char *list[5] = {"--worker", NULL, "--libs"};

    if (!list[1]) {
        list[1] = use_scripted_worker();
        list[3] = make_libraries("libraries", "bin/pretune");
        write_file("libraries/" CUDNN_SONAME, (char[64]){"\177ELF\2"}, 64);
    }
    return list;
}

static void leave_numbered(int number)
{
    assert_exit(RUN("cp", FIXTURE, in_folder(format("cache.db.%d", number))), 0);
    write_text(format("cache.db.%d.lock", number), "x");
}

/* Each has a space after it. */
static const char *list_numbered(void)
{
    const char *names = "";
    glob_t found = {0};

    glob(in_folder("cache.db.[0-9]*"), 0, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++)
        if (!strstr(found.gl_pathv[i], ".lock"))
            names = format("%s%s ", names, strrchr(found.gl_pathv[i], '/') + 1);
    globfree(&found);
    return names;
}

Test(numbered, everything_in_one_is_merged_and_it_goes)
{
    assert_exit(RUN("cp", FIXTURE, in_folder("direct-cache.db")), 0);
    leave_numbered(2);
    daemon_start(arguments());
    const char *merged = export_as("merged.bundle");
    const char *counts = sql(ALL_COUNTS);
    cr_expect(stat_of("entries") == 6 && stat_of("bans") == 2 && stat_of("types.matmul.hits") == 1);
    cr_expect_str_eq(winner_of(PINNED), "tf32");
    assert_contains(CLI("libs").out, "added /opt/cudnn");
    cr_expect_str_eq(list_numbered(), "");

    ON("direct", daemon_start(arguments()));
    assert_same_file(export_as("direct.bundle"), merged);
    cr_expect_str_eq(sql(ALL_COUNTS), counts);
}

Test(numbered, several_add_to_what_the_database_has_with_their_misses)
{
    daemon_start(arguments());
    assert_exit(CLI("pin", "matmul m=1 n=2 k=1"), 0);
    daemon_stop(SIGKILL);
    leave_numbered(2);
    leave_numbered(64);
    sql(format("ATTACH '%s' AS second; INSERT INTO second.missed VALUES (1, '" SCRIPTED_GPU
               "', 'a', 'b', 'matmul m=77 n=8 k=1', '', 'matmul', '/a', '/b')",
               SECOND));
    daemon_start(arguments());
    cr_expect(stat_of("entries") == 7 && stat_of("bans") == 2 && stat_of("types.matmul.hits") == 2);
    cr_expect_eq(stat_of("backlog.set_aside"), 1);
    cr_expect_str_eq(sql("SELECT sum(pinned) FROM candidates"), "2");
}

/* A link keeps the file as a kill between the commit and the removal would. */
Test(numbered, one_that_was_merged_and_not_removed_is_not_counted_again)
{
    leave_numbered(2);
    cr_assert_eq(link(SECOND, in_folder("kept")), 0);
    daemon_start(arguments());
    daemon_stop(SIGKILL);
    cr_assert_eq(rename(in_folder("kept"), SECOND), 0);
    write_text("cache.db.2.lock", "x");
    daemon_start(arguments());
    cr_expect_eq(stat_of("types.matmul.hits"), 1);
    cr_expect_str_eq(list_numbered(), "");
}

Test(numbered, daemons_that_start_at_once_count_it_once)
{
    const char *const names[] = {"a", "b", "c", "d"};

    leave_numbered(2);
    for (size_t i = 0; i < COUNT_OF(names); i++)
        ON(names[i], daemon_launch(ARGUMENTS(in_build("bin/pretuned"), "--db",
                                             in_folder("cache.db"), SCRIPTED_ARGUMENTS)));
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        ON(names[i], await_log("listening on"));
        cr_expect_eq(stat_of("bans"), 2);
    }
    while (*list_numbered())
        usleep(5000);
    cr_expect_eq(stat_of("types.matmul.hits"), 1);
}

Test(numbered, one_in_use_gives_its_results_at_once_and_the_rest_when_its_daemon_has_ended)
{
    sqlite3 *theirs;

    leave_numbered(2);
    int lock = open(in_folder("cache.db.2.lock"), O_RDWR | O_CLOEXEC);
    cr_assert_eq(flock(lock, LOCK_EX), 0);
    cr_assert_eq(sqlite3_open(SECOND, &theirs), SQLITE_OK);
    cr_assert_eq(sqlite3_exec(theirs, "PRAGMA journal_mode = WAL; UPDATE bans SET origin = 'log'",
                              NULL, NULL, NULL),
                 SQLITE_OK);
    daemon_start(arguments());
    cr_expect(stat_of("entries") == 6 && stat_of("hits") == 0);
    cr_expect_str_eq(sql("SELECT count(*) FROM bans WHERE origin = 'log'"), "2");

    cr_assert_eq(sqlite3_exec(theirs,
                              "UPDATE counts SET value = 5 WHERE name = 'hits' AND type = 'matmul'",
                              NULL, NULL, NULL),
                 SQLITE_OK);
    sqlite3_db_config(theirs, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
    sqlite3_close(theirs);
    close(lock);
    await_stat("types.matmul.hits", 5);
    while (*list_numbered())
        usleep(5000);
}

Test(numbered, a_damaged_one_gives_what_can_be_read_and_is_kept)
{
    char junk[PAGE_BYTES];

    leave_numbered(2);
    const char *page =
        sql(format("ATTACH '%s' AS second; SELECT rootpage FROM second.sqlite_master "
                   "WHERE name = 'plans'",
                   SECOND));
    int fd = open(SECOND, O_WRONLY | O_CLOEXEC);
    memset(junk, 0x5a, sizeof junk);
    cr_assert_eq(pwrite(fd, junk, sizeof junk, (strtol(page, NULL, 10) - 1) * PAGE_BYTES),
                 PAGE_BYTES);
    close(fd);
    assert_exit(RUN("cp", SECOND, in_folder("copy")), 0);
    daemon_start(arguments());
    cr_expect(stat_of("entries") == 6 && stat_of("bans") == 2);
    cr_expect_str_eq(winner_of(PINNED), "tf32");
    assert_contains(daemon_log(), "was damaged, so some of it could not be merged");
    assert_contains(text_at(CLI_JSON("stats"), "database.losses.0"), "merged into this one");
    const char *kept = list_numbered();
    assert_contains(kept, "cache.db.2.merged-");
    assert_same_file(in_folder(format("%.*s", (int)strlen(kept) - 1, kept)), in_folder("copy"));
}

Test(numbered, a_backup_is_kept_and_a_file_that_is_no_database_is_left_alone)
{
    assert_exit(RUN("cp", FIXTURE, SECOND), 0);
    write_text("cache.db.3", format("%999s", "words"));
    daemon_start(arguments());
    cr_expect_eq(stat_of("entries"), 6);
    assert_contains(list_numbered(), "cache.db.2.merged-");
    assert_contains(daemon_log(), "cache.db.3 cannot be merged, and stays");
    cr_expect_eq(strlen(read_text(in_folder("cache.db.3"))), 999);
}

Test(numbered, it_stays_if_the_merge_cannot_be_written)
{
    daemon_start(arguments());
    daemon_stop(SIGTERM);
    setenv("ASAN_OPTIONS", "verify_asan_link_order=0", 1);
    setenv("LD_PRELOAD", in_build("tests/faulty_disk.so"), 1);
    daemon_start(arguments());
    unsetenv("LD_PRELOAD");
    write_text("syncs fail", "");
    assert_exit(RUN("cp", FIXTURE, in_folder("copy")), 0);
    write_text("cache.db.2.lock", "x");
    cr_assert_eq(rename(in_folder("copy"), SECOND), 0);
    await_log("cannot be merged, and stays");
    assert_same_file(SECOND, FIXTURE);

    unlink(in_folder("syncs fail"));
    daemon_stop(SIGTERM);
    daemon_start(arguments());
    cr_expect(stat_of("entries") == 6 && stat_of("types.matmul.hits") == 1);
}
