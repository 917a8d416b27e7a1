/* What a user of the release da1a0be has stored opens whole. What that release said of it, in its
 * JSON, is the expected value. See tests/fixtures/README.md. */
#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

#include "tests/support/fleet.h"
#include "tests/support/raw.h"

SUITE(released, 120);

#define RELEASED(name) in_build("tests/shipped/tests/fixtures/da1a0be-" name)
#define DB in_folder("cache.db")
#define PAGE_BYTES 4096

enum {
    ENTRIES = 11,
    PLANS = 10,
    BANS = 2,
    CANDIDATES = 73,
    COUNTS = 52
};

static json_t *load(const char *path)
{
    json_t *value = json_load_file(path, 0, NULL);

    cr_assert(value, "%s", path);
    return value;
}

static void copy_database(void)
{
    assert_exit(RUN("cp", RELEASED("cache.db"), DB), 0);
}

/* Objects may have gained fields. `ignored` has a space on each side of each name. */
/* NOLINTNEXTLINE(misc-no-recursion) */
static void expect_covers(json_t *got, json_t *released, const char *path, const char *ignored)
{
    const char *name;
    json_t *value;

    if (json_is_object(released)) {
        json_object_foreach (released, name, value)
            if (!strstr(ignored, format(" %s ", name)))
                expect_covers(json_object_get(got, name), value, format("%s.%s", path, name),
                              ignored);
    } else if (json_is_array(released)) {
        cr_expect_eq(json_array_size(got), json_array_size(released), "%s", path);
        for (size_t i = 0; i < json_array_size(released); i++)
            expect_covers(json_array_get(got, i), json_array_get(released, i),
                          format("%s.%zu", path, i), ignored);
    } else {
        cr_expect(json_equal(got, released), "%s", path);
    }
}

static json_t *find_listed(json_t *list, const char *problem)
{
    for (size_t i = 0; i < json_array_size(list); i++)
        if (strcmp(text_at(json_array_get(list, i), "problem"), problem) == 0)
            return json_array_get(list, i);
    return NULL;
}

static void expect_released_listing(const char *ignored)
{
    json_t *released = load(RELEASED("list.json"));
    json_t *got = CLI_JSON("list");

    cr_assert(json_array_size(released) == ENTRIES && json_array_size(got) == ENTRIES);
    for (size_t i = 0; i < ENTRIES; i++) {
        const char *problem = text_at(json_array_get(released, i), "problem");
        expect_covers(find_listed(got, problem), json_array_get(released, i), problem, ignored);
    }
    json_decref(released);
}

/* Whatever the columns of the released table hold is in the node's table, and nothing else is. */
static void expect_same_rows(const char *table, int count)
{
    const char *attach = format("ATTACH 'file:%s?immutable=1' AS old;", RELEASED("cache.db"));
    const char *columns = sql(
        format("%s SELECT group_concat(name) FROM pragma_table_info('%s', 'old')", attach, table));

    cr_expect_str_eq(sql(format("%s SELECT (SELECT count(*) FROM main.%s) || ' ' || count(*) FROM "
                                "(SELECT %s FROM main.%s INTERSECT SELECT %s FROM old.%s)",
                                attach, table, columns, table, columns, table)),
                     format("%d %d", count, count), "%s", table);
}

Test(released, the_database_keeps_every_row_and_shows_what_it_showed)
{
    json_t *stats = load(RELEASED("stats.json"));

    copy_database();
    daemon_start(ARGUMENTS(SCRIPTED_ARGUMENTS));
    expect_released_listing("");
    expect_covers(CLI_JSON("stats"), stats, "stats", " saved_ms bytes ");
    expect_same_rows("environments", 2);
    expect_same_rows("entries", ENTRIES);
    expect_same_rows("candidates", CANDIDATES);
    expect_same_rows("plans", PLANS);
    expect_same_rows("bans", BANS);
    expect_same_rows("counts", COUNTS);
    cr_expect_str_eq(sql("SELECT sum(pinned) FROM candidates"), "1");
    cr_expect_eq(json_array_size(json_at(CLI_JSON("stats"), "database.losses")), 0);
    assert_contains(CLI("doctor").out, "cache.db is sound\n");
    json_decref(stats);
}

Test(released, the_database_exports_the_released_bundle)
{
    copy_database();
    daemon_start(ARGUMENTS(SCRIPTED_ARGUMENTS));
    assert_same_file(export_as("database.bundle"), RELEASED("cache.bundle"));
}

Test(released, the_bundle_brings_every_entry_plan_pin_and_ban)
{
    daemon_start(ARGUMENTS(SCRIPTED_ARGUMENTS));
    json_t *imported = CLI_JSON("import", RELEASED("cache.bundle"));
    cr_expect(int_at(imported, "entries") == ENTRIES && int_at(imported, "plans") == PLANS &&
              int_at(imported, "bans") == BANS);
    expect_released_listing(" hits ");
    assert_same_file(export_as("again.bundle"), RELEASED("cache.bundle"));
}

/* A hit needs only the libraries' ids, so this machine's libraries do not matter. Returns how many
 * problems the list has. */
static int expect_hits(const char *list_path)
{
    json_t *released = load(RELEASED("list.json"));
    Pretune__LibrarySet libraries = PRETUNE__LIBRARY_SET__INIT;
    char *lines = (char *)read_text(list_path);
    struct stream stream = raw_connect();
    int count = 0;

    libraries.cudnn_id = (char *)text_at(released, "0.environment.cudnn_id");
    libraries.cublaslt_id = (char *)text_at(released, "0.environment.cublaslt_id");
    for (const char *line; (line = strsep(&lines, "\n"));) {
        if (!*line || *line == '#')
            continue;
        Pretune__Query query = raw_query(PRETUNE__MODE__LOOKUP, 1, &line);
        Pretune__Request request = raw_request((uint64_t)++count, &query);
        query.libraries = &libraries;
        raw_send(&stream, &request);
        const Pretune__Response *response = raw_receive(&stream);
        if (strstr(line, "k=14")) {
            cr_expect_eq(response->status, STATUS_UNSUPPORTED);
            continue;
        }
        cr_assert_eq(response->status, STATUS_OK, "%s: %s", line, response->message);
        json_t *listed = find_listed(released, response->answer->entry->problem);
        cr_expect_str_eq(response->answer->entry->candidates[0]->algo, text_at(listed, "algo"));
    }
    stream_close(&stream);
    json_decref(released);
    return count;
}

static void expect_every_winner(void)
{
    daemon_start(ARGUMENTS(PROFILE_ARGUMENTS));
    int count = expect_hits(RELEASED("problems.txt"));
    cr_assert_eq(daemon_stop(SIGTERM), 0);
    daemon_start(ARGUMENTS(SCRIPTED_ARGUMENTS));
    cr_expect_eq(count + expect_hits(RELEASED("problems-scripted.txt")), ENTRIES);
}

Test(released, each_problem_of_its_lists_is_a_hit_with_the_same_winner)
{
    copy_database();
    expect_every_winner();
}

/* ---- It has no checksums and no copies, so only its indexes can make up for damage. ---- */

static void lose_page(const char *name)
{
    const char *page = sql(format("SELECT rootpage FROM sqlite_master WHERE name = '%s'", name));
    int fd = open(DB, O_WRONLY | O_CLOEXEC);

    cr_assert_eq(
        pwrite(fd, (char[PAGE_BYTES]){0}, PAGE_BYTES, (strtol(page, NULL, 10) - 1) * PAGE_BYTES),
        PAGE_BYTES);
    close(fd);
}

Test(released, lost_pages_of_its_bans_and_environments_cost_no_entry_and_no_ban)
{
    copy_database();
    lose_page("bans");
    lose_page("environments");
    expect_every_winner();
    cr_expect_str_eq(sql("SELECT group_concat(family || algo_id || knobs) FROM bans"),
                     "scripted0{},cudnn62{}");
    assert_contains(CLI("stats").out, "the ban of cudnn engine 62 with any knobs for conv_forward");
    cr_expect_eq(int_at(CLI_JSON("export", in_folder("bundle")), "plans"), PLANS);
}

Test(released, the_pin_of_a_lost_entry_is_named)
{
    copy_database();
    const char *problem = sql("SELECT problem FROM entries WHERE pinned_unix_ms");
    lose_page("entries");
    daemon_start(ARGUMENTS(SCRIPTED_ARGUMENTS));
    const char *shown = CLI("stats").out;
    assert_contains(shown, format("the pin of cudnn_engine_28 {} for %s on NVIDIA H100", problem));
    assert_contains(shown, "damaged entries removed so far: 11");
    cr_expect_eq(stat_of("bans"), BANS);
}
