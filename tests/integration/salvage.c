/* A damaged database. */
#include <fcntl.h>
#include <glob.h>
#include <signal.h>
#include <unistd.h>

#include "tests/support/fleet.h"

SUITE(salvage, 120);

#define ENTRIES 400
#define PAGE_BYTES 4096
#define DB in_folder("cache.db")

static void make_database(void)
{
    daemon_start(ARGUMENTS(SCRIPTED_ARGUMENTS));
    assert_exit(CLI("warm", write_list("list", ENTRIES)), 0);
    assert_exit(CLI("pin", CUED(CUE_PLAIN)), 0);
    cr_assert_eq(daemon_stop(SIGTERM), 0);
}

static void overwrite(off_t offset, size_t bytes)
{
    char junk[PAGE_BYTES];
    int fd = open(DB, O_WRONLY | O_CLOEXEC);

    memset(junk, 0x5a, sizeof junk);
    cr_assert_eq(pwrite(fd, junk, bytes, offset), (ssize_t)bytes);
    close(fd);
}

static void overwrite_leaf(const char *table, int number)
{
    const char *page = sql(format("SELECT pageno FROM dbstat WHERE name = '%s' AND pagetype = "
                                  "'leaf' ORDER BY path LIMIT 1 OFFSET %d",
                                  table, number));

    overwrite((strtol(page, NULL, 10) - 1) * PAGE_BYTES, PAGE_BYTES);
}

static const char *set_aside(void)
{
    await_log("is set aside as");
    const char *path = text_at(CLI_JSON("stats"), "database.set_aside");
    assert_contains(daemon_log(), path);
    cr_expect_str_eq(sql("PRAGMA integrity_check"), "ok");
    return path;
}

/* No lookup fails, and none gets anything but the whole answer. Returns how many are hits. */
static int count_hits(void)
{
    pretune_client *client = open_client();
    pretune_request request = PRETUNE_REQUEST_INIT;
    int hits = 0;

    request.mode = PRETUNE_MODE_LOOKUP;
    request.max_candidates = 9;
    for (int i = 1; i <= ENTRIES; i++) {
        pretune_answer *answer;
        pretune_status status =
            pretune_ask(client, format("matmul m=%d n=8 k=1", 8 * i), &request, &answer);
        cr_assert(status == PRETUNE_OK || status == PRETUNE_MISS, "%s", pretune_error());
        cr_assert(!answer || (answer->candidate_count == 3 &&
                              strcmp(answer->candidates[0]->algo, "atomic") == 0));
        hits += status == PRETUNE_OK;
        pretune_answer_free(answer);
    }
    pretune_client_close(client);
    return hits;
}

Test(salvage, a_damaged_page_costs_only_its_own_entries)
{
    make_database();
    overwrite_leaf("candidates", 5);
    daemon_start(ARGUMENTS(SCRIPTED_ARGUMENTS));
    int hits = count_hits();
    cr_expect(hits < ENTRIES && hits > ENTRIES - 20, "%d", hits);
    cr_expect_eq(access(set_aside(), R_OK), 0);
    cr_expect_eq(stat_of("entries"), hits);
    cr_expect_str_eq(sql("SELECT sum(pinned) FROM candidates"), "1");
    cr_expect_geq(stat_of("misses"), ENTRIES);
    assert_exit(CLI("warm", in_folder("list")), 0);
    cr_expect_eq(count_hits(), ENTRIES);
}

Test(salvage, a_damaged_index_or_plan_costs_no_entry)
{
    make_database();
    overwrite_leaf("plans", 1);
    overwrite_leaf("sqlite_autoindex_entries_1", 1);
    daemon_start(ARGUMENTS(SCRIPTED_ARGUMENTS));
    cr_expect_eq(count_hits(), ENTRIES);
    set_aside();
}

Test(salvage, a_file_that_was_cut_short_keeps_its_first_entries)
{
    make_database();
    cr_assert_eq(truncate(DB, strtol(sql("PRAGMA page_count"), NULL, 10) * 3 / 4 * PAGE_BYTES), 0);
    assert_exit(RUN("cp", DB, in_folder("copy")), 0);
    daemon_start(ARGUMENTS(SCRIPTED_ARGUMENTS));
    assert_same_file(set_aside(), in_folder("copy"));
    cr_expect_gt(count_hits(), ENTRIES / 3);
}

Test(salvage, one_without_a_header_is_set_aside_each_time_and_none_is_replaced)
{
    glob_t found;

    make_database();
    for (int i = 0; i < 2; i++) {
        overwrite(0, 100);
        assert_exit(RUN("cp", DB, in_folder("copy")), 0);
        daemon_start(ARGUMENTS(SCRIPTED_ARGUMENTS));
        assert_same_file(set_aside(), in_folder("copy"));
        assert_exit(CLI("tune", CUED(CUE_PLAIN)), 0);
        cr_assert_eq(daemon_stop(SIGTERM), 0);
    }
    cr_assert_eq(glob(format("%s.damaged-*[Z0-9]", DB), 0, NULL, &found), 0);
    cr_expect_eq(found.gl_pathc, 2);
    globfree(&found);
}

Test(salvage, whichever_page_is_damaged_the_daemon_serves_and_tunes)
{
    make_database();
    long pages = strtol(sql("PRAGMA page_count"), NULL, 10);
    assert_exit(RUN("cp", DB, in_folder("copy")), 0);
    for (long page = 0; page < pages; page += getenv("PRETUNE_TEST_LONG") ? 1 : 7) {
        assert_exit(RUN("cp", in_folder("copy"), DB), 0);
        overwrite(page * PAGE_BYTES, PAGE_BYTES);
        daemon_start(ARGUMENTS(SCRIPTED_ARGUMENTS));
        count_hits();
        assert_exit(CLI("tune", "matmul m=1 n=1 k=1"), 0);
        struct run stats = CLI("stats");
        if (stats.exit_code != 0)
            assert_contains(stats.err, "it is being salvaged, so ask again");
        assert_exit(CLI("stats"), 0);
        cr_assert_eq(daemon_stop(SIGTERM), 0, "page %ld", page);
    }
}
