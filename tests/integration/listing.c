/* pretune list on a large cache, whose entries are copies of one. */
#include <signal.h>

#include "proto/base/error.h"
#include "tests/support/editing.h"
#include "tests/support/fleet.h"

SUITE(listing, 120);

/* The entry with id N has m=N. Its hits and its time follow no order, and some times are missing.
 */
static pid_t start_with_entries(int count)
{
    static const char *const tables[][3] = {
        {"entries", "id",
         ", problem = replace(problem, 'm=1 ', 'm=' || i || ' '), hits = i * 7 % 13"},
        {"candidates", "entry", ", time_us = nullif(i * 11 % 17, 0)"},
    };

    daemon_start(ARGUMENTS(SCRIPTED_ARGUMENTS));
    assert_exit(CLI("tune", "matmul m=1 n=8 k=1"), 0);
    cr_assert_eq(daemon_stop(SIGTERM), 0);
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        sql_with_checksums(format(
            "CREATE TEMP TABLE made AS WITH RECURSIVE n(i) AS (SELECT 2 UNION ALL SELECT i + 1 "
            "FROM n WHERE i < %d) SELECT t.*, i FROM %s t, n; UPDATE made SET %s = i%s;"
            "ALTER TABLE made DROP i; INSERT INTO %s SELECT * FROM made",
            count, tables[i][0], tables[i][1], tables[i][2], tables[i][0]));
    return daemon_start(ARGUMENTS(SCRIPTED_ARGUMENTS));
}

static long bytes_written_by(pid_t pid)
{
    const char *line = RUN("grep", "^wchar", format("/proc/%d/io", pid)).out;

    return strtol(line + strlen("wchar:"), NULL, 10);
}

Test(listing, a_limit_ends_the_reading_once_enough_entries_have_matched)
{
    pid_t daemon = start_with_entries(2000);
    long at_start = bytes_written_by(daemon);

    cr_expect_eq(json_array_size(CLI_JSON("list")), 2000);
    long for_all = bytes_written_by(daemon) - at_start;
    json_t *first = CLI_JSON("list", "--limit=3", "--match=m=10*");
    cr_expect_lt(bytes_written_by(daemon) - at_start - for_all, for_all / 10);
    cr_assert_eq(json_array_size(first), 3);
    assert_contains(text_at(first, "2.problem"), "m=101 ");
}

Test(listing, sorting_in_files_gives_the_order_of_sorting_in_memory)
{
    static const char *const keys[] = {"--sort=hits", "--sort=time", "--sort=problem"};

    start_with_entries(300);
    for (size_t i = 0; i < 2 * COUNT_OF(keys); i++) {
        const char *way = i % 2 ? "--reverse" : "--json";
        cr_expect(strcmp(CLI("list", keys[i / 2], way).out,
                         CLI("list", keys[i / 2], way, "--limit=300").out) == 0,
                  "%s %s", keys[i / 2], way);
    }
    json_t *by_time = CLI_JSON("list", "--sort=time", "--reverse");
    cr_expect(json_number_value(json_at(by_time, "0.time_us")) == 1);
    cr_expect(json_is_null(json_at(by_time, "299.time_us")));
    assert_contains(text_at(CLI_JSON("list", "--sort=problem"), "9.problem"), "m=10 ");
}

Test(listing, memory_does_not_grow_with_the_cache)
{
    start_with_entries(60000);
    /* The rows alone, held at once, would take more. A sanitizer needs its address space. */
    const char *capped = is_sanitized() ? "exec \"$@\"" : "ulimit -d 32768; exec \"$@\"";
    const char *pretune = in_build("bin/pretune");

    struct run run = RUN("sh", "-c", capped, "sh", pretune, "list", "--sort=problem", "--reverse");
    assert_exit(run, 0);
    cr_expect_eq(count_lines(run.out), 60001);
    cr_expect_lt(strstr(run.out, "m=60000 "), strstr(run.out, "m=59999 "));
    cr_expect_eq(count_lines(CLI("list", "--sort=hits", "--limit=1500").out), 1501);
}

Test(listing, clear_selects_more_entries_than_a_request_may_have_fields)
{
    start_with_entries(20000);
    cr_expect_eq(int_at(CLI_JSON("clear", "--limit=19990"), "entries"), 19990);
    assert_contains(text_at(CLI_JSON("list"), "0.problem"), "m=19991 ");
    cr_expect_eq(int_at(CLI_JSON("clear"), "entries"), 10);
}
