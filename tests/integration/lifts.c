/* Pins and bans that have been lifted stay lifted, whatever is merged afterwards. */
#include <signal.h>
#include <unistd.h>

#include "tests/support/fleet.h"
#include "tests/support/preloading.h"

PRELOAD_SUITE(lifts, 120);

#define PLAIN CUED(CUE_PLAIN)
#define CRASH CUED(CUE_CRASH) /* tuning it makes a ban */
#define CONV "conv_forward x=64x256x14x14 k=256 filter=3x3 pad=1 dtype=f16 layout=nhwc"

static bool is_pinned(const char *problem)
{
    return true_at(CLI_JSON("get", problem), "pinned");
}

static json_t *import(const char *name)
{
    return CLI_JSON("import", in_folder(name));
}

static void use_folder(void)
{
    assert_exit(CLI("run", "--no-daemon", "--cache-dir", in_folder("shared"), "true"), 0);
}

Test(lifts, a_shared_folder_carries_them_and_brings_nothing_back)
{
    node_start("a", NULL);
    assert_exit(CLI("pin", CRASH), 0);
    use_folder();
    node_start("b", NULL);
    use_folder();
    cr_assert(is_pinned(CRASH) && stat_of("bans") == 1);

    assert_exit(CLI("unban", CRASH), 0);
    assert_exit(CLI("unpin", CRASH), 0);
    use_folder();
    cr_expect(!is_pinned(CRASH) && stat_of("bans") == 0);
    ON("a", use_folder());
    cr_expect(!is_pinned(CRASH) && stat_of("bans") == 0);
    node_start("new", NULL);
    use_folder();
    cr_expect(!is_pinned(CRASH) && stat_of("bans") == 0);
}

Test(lifts, they_need_no_entry_and_outlive_clear_and_a_restart)
{
    node_start("a", NULL);
    assert_exit(CLI("pin", CRASH), 0);
    export_as("old");
    assert_exit(CLI("unpin", CRASH), 0);
    assert_exit(CLI("clear"), 0);
    cr_expect_eq(int_at(CLI_JSON("unban", CRASH), "changed"), 1);
    assert_exit(CLI("clear", "--pins", "--bans"), 0);
    daemon_stop(SIGKILL);
    node_start("a", NULL);
    export_as("lifts");
    cr_expect_eq(int_at(import("old"), "entries"), 1);
    cr_expect(!is_pinned(CRASH) && stat_of("bans") == 0);

    node_start("b", NULL);
    import("old");
    assert_contains(CLI("import", "--dry-run", in_folder("lifts")).out, "1 and 1 would be lifted");
    json_t *imported = import("lifts");
    cr_expect(int_at(imported, "lifted_pins") == 1 && int_at(imported, "lifted_bans") == 1);
    cr_expect(!is_pinned(CRASH) && stat_of("bans") == 0);
}

Test(lifts, clear_lifts_the_pins_and_bans_that_it_removes)
{
    node_start("a", NULL);
    assert_exit(CLI("pin", CRASH), 0);
    export_as("old");
    assert_exit(CLI("clear", "--pins", "--bans", "--type=transpose"), 0);
    cr_expect_str_eq(sql("SELECT count(*) FROM lifts"), "0");
    cr_expect_eq(int_at(CLI_JSON("clear", "--bans"), "bans"), 1);
    import("old");
    cr_expect(is_pinned(CRASH) && stat_of("bans") == 0);
    cr_expect_eq(int_at(CLI_JSON("clear", "--pins"), "entries"), 1);
    import("old");
    cr_expect_not(is_pinned(CRASH));

    assert_exit(CLI("pin", CRASH), 0);
    import("old");
    cr_expect(is_pinned(CRASH));
}

static void assert_same_in_any_order(void (*check)(void))
{
    static const char *const orders[] = {"abc", "acb", "bac", "bca", "cab", "cba"};

    for (size_t i = 0; i < sizeof orders / sizeof orders[0]; i++) {
        node_start(orders[i], NULL);
        for (const char *name = orders[i]; *name; name++)
            import(format("%c", *name));
        assert_same_file(export_as(orders[i]), in_folder(orders[0]));
        check();
    }
}

static void check_ban_stays(void)
{
    cr_expect_eq(stat_of("bans"), 1);
}

Test(lifts, an_earlier_ban_of_the_same_choice_that_the_lifter_never_saw_stays)
{
    node_start("other", NULL);
    assert_exit(CLI("tune", CRASH), 0);
    export_as("a");
    node_start("lifter", NULL);
    assert_exit(CLI("tune", CRASH), 0);
    export_as("b");
    assert_exit(CLI("unban", CRASH), 0);
    export_as("c");
    assert_same_in_any_order(check_ban_stays);

    /* A node that has seen both lifts both. */
    node_start("both", NULL);
    import("a");
    import("b");
    cr_expect_eq(int_at(CLI_JSON("unban", CRASH), "changed"), 1);
    import("a");
    import("b");
    cr_expect_eq(stat_of("bans"), 0);
}

Test(lifts, a_ban_of_another_choice_stays)
{
    use_node("a");
    daemon_start(ARGUMENTS(PROFILE_ARGUMENTS));
    assert_exit(CLI("ban", CONV, "--engine=62"), 0);
    export_as("a");
    use_node("b");
    daemon_start(ARGUMENTS(PROFILE_ARGUMENTS));
    assert_exit(CLI("ban", CONV, "--engine=28"), 0);
    export_as("old");
    assert_exit(CLI("unban", CONV), 0);
    export_as("b");
    import("a");
    import("old");
    cr_expect_str_eq(sql("SELECT group_concat(algo_id) FROM bans"), "62");
    ON("a", import("b"));
    import("old");
    cr_expect_str_eq(sql("SELECT group_concat(algo_id) FROM bans"), "62");
}

static void check_better_result_wins(void)
{
    json_t *answer = CLI_JSON("get", PLAIN);

    cr_expect(true_at(answer, "exhaustive") && !true_at(answer, "pinned"));
}

Test(lifts, a_better_result_that_lost_to_the_pin_takes_its_place)
{
    node_start("pinner", NULL);
    assert_exit(CLI("pin", PLAIN), 0);
    export_as("a");
    assert_exit(CLI("unpin", PLAIN), 0);
    export_as("b");
    fussy_node_start("tuner", NULL);
    assert_exit(CLI("tune", PLAIN, "--effort=exhaustive"), 0);
    export_as("c");
    assert_same_in_any_order(check_better_result_wins);

    ON("tuner", import("a"));
    cr_expect(is_pinned(PLAIN));
    assert_exit(CLI("unpin", PLAIN), 0);
    check_better_result_wins();
}

Test(lifts, an_unpin_in_a_released_database_becomes_a_lift)
{
    use_node("a");
    assert_exit(RUN("install", "-m600", in_build("tests/shipped/tests/fixtures/da1a0be-cache.db"),
                    in_folder("a-cache.db")),
                0);
    node_start("pinned", NULL);
    assert_exit(CLI("import", in_build("tests/shipped/tests/fixtures/da1a0be-cache.bundle")), 0);
    use_node("a");
    sql("UPDATE entries SET undone_unix_ms = pinned_unix_ms + 5, pinned_unix_ms = 0 "
        "WHERE pinned_unix_ms > 0; UPDATE candidates SET pinned = 0");
    node_start("a", NULL);
    cr_expect_str_eq(sql("SELECT count(*) FROM rule_sharing WHERE sharing = 0"), "3");
    export_as("a");
    json_t *imported = ON("pinned", import("a"));
    cr_expect(int_at(imported, "lifted_pins") == 1 && int_at(imported, "lifted_bans") == 0);
}

/* A row without a checksum is what the migration makes of an earlier version's unpin. */
Test(lifts, a_new_pin_is_later_than_one_that_a_fast_clock_has_lifted)
{
    node_start("a", NULL);
    assert_exit(CLI("tune", PLAIN), 0);
    sql("INSERT INTO lifts SELECT environment, problem, type, created_unix_ms + 86400000, NULL, "
        "NULL "
        "FROM entries");
    assert_exit(CLI("pin", PLAIN), 0);
    export_as("a");
    node_start("b", NULL);
    import("a");
    cr_expect(is_pinned(PLAIN));
}

Test(lifts, a_damaged_one_lifts_nothing_does_not_travel_and_is_reported)
{
    node_start("a", NULL);
    assert_exit(CLI("pin", PLAIN), 0);
    assert_exit(CLI("unpin", PLAIN), 0);
    sql("UPDATE lifts SET pin_unix_ms = pin_unix_ms | 1 << 45");
    export_as("a");
    await_log("lifted pins and bans of matmul");
    daemon_stop(SIGTERM);
    node_start("a", NULL);
    assert_contains(text_at(CLI_JSON("stats"), "database.losses.0"), "pins and bans of matmul");
    cr_expect_str_eq(sql("SELECT count(*) FROM lifts"), "0");
    node_start("b", NULL);
    assert_exit(CLI("pin", PLAIN), 0);
    import("a");
    cr_expect(is_pinned(PLAIN));
}
