/* The files that commands write, and the text that they print. */
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/support/fleet.h"
#include "tests/support/preloading.h"

PRELOAD_SUITE(outputs, 120);

#define PLAIN CUED(CUE_PLAIN)
#define REFUSAL "is a database or a part of one"

static void assert_no_command_writes(const char *name)
{
    const char *path = in_folder(name);

    assert_refused(CLI("report", "-o", path), 2, REFUSAL);
    assert_refused(CLI("stats", "-o", path), 2, REFUSAL);
    assert_refused(CLI("stats", "--prometheus", "-o", path), 2, REFUSAL);
    assert_refused(CLI("export", path), 2, "so it stays");
}

Test(outputs, none_replaces_a_database_or_the_files_beside_it)
{
    static const char *const names[] = {"a-cache.db", "a-cache.db-wal", "a-cache.db-shm",
                                        "a-cache.db.lock", "a-cache.db-journal"};

    node_start("a", NULL);
    assert_exit(CLI("pin", PLAIN), 0);
    for (size_t i = 0; i < sizeof names / sizeof names[0]; i++) {
        assert_no_command_writes(names[i]);
        cr_assert_eq(symlink(names[i], in_folder(format("link%zu", i))), 0);
        assert_no_command_writes(format("link%zu", i));
    }
    for (int i = 0; i < 3; i++) {
        cr_assert_eq(link(in_folder(names[i]), in_folder(format("hard%d", i))), 0);
        assert_no_command_writes(format("hard%d", i));
    }

    /* A database that no daemon has open has no log, and none may be put there. */
    daemon_stop(SIGTERM);
    node_start("b", NULL);
    assert_no_command_writes("a-cache.db");
    assert_no_command_writes("link1");
    node_start("a", NULL);
    cr_expect(true_at(CLI_JSON("get", PLAIN), "pinned"));
    assert_exit(CLI("report", "-o", in_folder("page-wal")), 0);
}

static mode_t mode_of(const char *path)
{
    struct stat status;

    cr_assert_eq(stat(path, &status), 0);
    return status.st_mode & 07777;
}

Test(outputs, a_file_that_is_replaced_keeps_its_mode)
{
    const char *path = in_folder("out");

    umask(022);
    node_start("a", NULL);
    export_as("out");
    cr_expect_eq(mode_of(path), 0644);
    chmod(path, 0600);
    export_as("out");
    cr_expect_eq(mode_of(path), 0600);
    assert_exit(CLI("stats", "--prometheus", "-o", path), 0);
    cr_expect_eq(mode_of(path), 0600);
    chmod(path, 0640);
    cr_assert_eq(symlink("out", in_folder("link")), 0);
    assert_exit(CLI("report", "-o", in_folder("link")), 0);
    cr_expect_eq(mode_of(path), 0640);
    assert_contains(read_text(path), "<script");
}

#define NAME "caf\xc3\xa9\033[2J\xc2\x9b\x9b\r"
#define SHOWN "caf\xc3\xa9\\x1b[2J\\xc2\\x9b\\x9b\\x0d"

Test(outputs, a_name_is_printed_with_its_accents_and_without_its_control_characters)
{
    const char *config = write_text(NAME ".conf", "db = x.db\n");

    node_start("a", NULL);
    assert_contains(CLI("problems", write_text(NAME "\n.txt", "matmul m=8\n")).err,
                    SHOWN "\\x0a.txt:1: ");
    assert_contains(CLI("warm", write_text(NAME ".txt", CUED(CUE_NO_CANDIDATE))).err,
                    SHOWN ".txt:1: ");
    assert_contains(CLI("report", "-o", in_folder(NAME ".html")).out, SHOWN ".html, with");
    assert_contains(CLI("run", "--cache-dir", in_folder(NAME), "true").err, SHOWN ": 0 taken");
    assert_contains(CLI("run", NAME).err, "cannot run " SHOWN);
    assert_contains(RUN(in_build("bin/pretuned"), "--check-config", "--config", config).out,
                    SHOWN ".conf");
    node_start("b", ARGUMENTS("--db", in_folder(NAME ".db")));
    await_log(SHOWN ".db");
}

Test(outputs, a_list_of_endless_blank_lines_is_given_up_on)
{
    struct run run = RUN("sh", "-c", "(echo \"$1\"; yes '') | gzip -1 | \"$0\" problems -",
                         in_build("bin/pretune"), PLAIN);

    assert_refused(run, 2, "<stdin>:10000002: over 10000000 lines in a row hold no problem");
    assert_contains(run.out, PLAIN);
}
