/* The daemon's memory with a full index. */
#include "proto/libs/libraries.h"
#include "tests/support/fleet.h"
#include "tests/support/raw.h"

SUITE(index_size, 240);

#define LIMIT_MIB 32
#define ENTRIES 20000
#define MISSES 120000
#define BATCH 100

/* The daemon migrates the fixture, of which one entry is copied for many sizes. */
static pid_t start_with_many_entries(void)
{
    static const char seed[] = "(SELECT id FROM entries WHERE problem LIKE 'matmul m=8 n=8 k=1 %')";
    const char *libraries = make_libraries("libraries", "bin/pretune");

    write_file("libraries/" CUDNN_SONAME, (char[64]){"\177ELF\2"}, 64);
    assert_exit(RUN("cp", in_build("tests/shipped/tests/fixtures/6.db"), in_folder("cache.db")), 0);
    sql(format("CREATE TEMP TABLE n AS WITH RECURSIVE m(n) AS "
               "(SELECT 101 UNION ALL SELECT n + 1 FROM m LIMIT %d) SELECT n FROM m;"
               "CREATE TEMP TABLE e AS SELECT * FROM entries, n WHERE id = %s;"
               "CREATE TEMP TABLE c AS SELECT * FROM candidates, n WHERE entry = %s;"
               "UPDATE e SET id = n, problem = replace(problem, 'm=8', 'm=' || n);"
               "UPDATE c SET entry = n; ALTER TABLE e DROP n; ALTER TABLE c DROP n;"
               "INSERT INTO entries SELECT * FROM e; INSERT INTO candidates SELECT * FROM c",
               ENTRIES, seed, seed));
    return daemon_start(ARGUMENTS(SCRIPTED_ARGUMENTS, "--libs", libraries, "--index-size",
                                  format("%dMiB", LIMIT_MIB)));
}

static void look_up(int count, int columns, Pretune__Status expected)
{
    struct stream stream = raw_connect();
    char texts[BATCH][48];
    const char *problems[BATCH];

    for (int first = 0; first < count; first += BATCH) {
        for (int i = 0; i < BATCH; i++) {
            snprintf(texts[i], sizeof texts[i], "matmul m=%d n=%d k=1", 101 + first + i, columns);
            problems[i] = texts[i];
        }
        raw_ask(&stream, 1, PRETUNE__MODE__LOOKUP, BATCH, problems);
        for (int i = 0; i < BATCH; i++)
            cr_assert_eq(raw_receive(&stream)->status, expected);
    }
    stream_close(&stream);
}

/* Entries and misses are allocated by different threads, in blocks of different sizes. */
Test(index_size, it_holds_as_entries_and_misses_take_each_others_place)
{
    if (is_sanitized())
        SKIP("a sanitizer keeps freed memory");
    pid_t daemon = start_with_many_entries();

    look_up(ENTRIES, 8, STATUS_OK);
    cr_expect_gt(memory_kib(daemon, "VmRSS"), LIMIT_MIB * 1024L / 2);
    look_up(MISSES, 16, STATUS_MISS);
    look_up(ENTRIES, 8, STATUS_OK);
    cr_expect_leq(memory_kib(daemon, "VmHWM"), LIMIT_MIB * 1024L, "%ld KiB",
                  (long)memory_kib(daemon, "VmHWM"));
}
