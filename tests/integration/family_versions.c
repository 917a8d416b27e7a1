/* What happens to an entry that was made with other families, or other versions of them. The tests
 * make one by editing an entry of this version's. */
#include <signal.h>

#include "proto/families/family_table.h"
#include "tests/support/editing.h"
#include "tests/support/fleet.h"
#include "tests/support/preloading.h"
#include "tests/support/raw.h"

PRELOAD_SUITE(family_versions, 120);

#define PLAIN CUED(CUE_PLAIN)
#define WITHOUT_CUBLASLT "UPDATE entries SET searched = '{\"cudnn\":1}';"
/* The winner becomes a kernel of ours, from a version that does not exist yet. */
#define CHANGED_KERNEL \
    "UPDATE candidates SET family = 'pretune', family_version = 1000 WHERE algo = 'atomic';"

static void start(void)
{
    daemon_start(ARGUMENTS(SCRIPTED_ARGUMENTS));
}

static void edit(const char *statements)
{
    daemon_stop(SIGTERM);
    sql_with_checksums(statements);
    start();
}

static void tune_and_edit(const char *problem, const char *effort, const char *statements)
{
    start();
    assert_exit(CLI("tune", problem, "--effort", effort), 0);
    edit(statements);
}

static void await_extension(void)
{
    await_stat("jobs_started", 1);
    await_stat("jobs_pending", 0);
}

/* It asks as the preload does, and returns whether that was a hit. */
static bool ask_as_program(const char *problem, bool frozen)
{
    Pretune__Query query = raw_query(PRETUNE__MODE__LOOKUP, 1, &problem);
    Pretune__ProgramUse use = PRETUNE__PROGRAM_USE__INIT;
    Pretune__Request request = raw_request(1, &query);
    struct stream stream = raw_connect();

    use.frozen = frozen;
    query.program = &use;
    query.keep_missed = true;
    raw_send(&stream, &request);
    const Pretune__Response *response = raw_receive(&stream);
    stream_close(&stream);
    return response->status == STATUS_OK && response->answer->cached;
}

Test(family_versions, an_entry_names_the_families_that_support_its_problem)
{
    daemon_start(ARGUMENTS(PROFILE_ARGUMENTS));
    json_t *norm = CLI_JSON("tune", "batchnorm_inference x=2x8x4x4 dtype=f32 layout=nchw");
    json_t *conv = CLI_JSON("tune", "conv_forward x=2x8x4x4 k=8 filter=1x1 dtype=f32");

    cr_expect_eq(json_object_size(json_at(norm, "searched")), 2);
    cr_expect_geq(int_at(norm, "searched.pretune_norm"), 1);
    cr_expect_geq(int_at(conv, "searched.cudnn"), 1);
    cr_expect_null(json_object_get(json_at(conv, "searched"), "pretune_norm"));
    cr_expect(!true_at(norm, "outdated") && !true_at(conv, "outdated"));
    cr_expect_eq(
        strtol(sql("SELECT min(family_version) FROM candidates WHERE family = 'cudnn'"), NULL, 10),
        int_at(conv, "searched.cudnn"));
}

/* The two fastest candidates become depthwise kernels. */
static void tune_with_extra_winners(void)
{
    tune_and_edit(PLAIN, "quick",
                  format("UPDATE candidates SET family = 'pretune_depthwise', family_version = %u, "
                         "library = 4 "
                         "WHERE algo IN ('atomic', 'tf32');",
                         depthwise_family.version));
    cr_assert_str_eq(text_at(CLI_JSON("get", PLAIN), "candidates.0.family"), "pretune_depthwise");
}

Test(family_versions, our_own_winners_leave_room_for_the_librarys_among_the_hints)
{
    const char *similar = format("matmul m=16 n=8 k=%d", CUE_PLAIN);

    tune_with_extra_winners();
    assert_exit(CLI("tune", similar, "--effort", "exhaustive"), 0);
    assert_contains(read_text(in_folder(JOB_LOG)), " 3\n");
}

Test(family_versions, an_outdated_entry_is_a_hit_and_is_extended_at_its_own_effort)
{
    tune_and_edit(PLAIN, "exhaustive", WITHOUT_CUBLASLT "UPDATE entries SET exhaustive = 1");
    json_t *before = CLI_JSON("get", PLAIN);
    cr_expect(true_at(before, "outdated") && !true_at(before, "exhaustive"));
    assert_contains(CLI("get", PLAIN).out, "outdated");
    cr_expect_eq(stat_of("jobs_pending"), 0, "a plain lookup queues nothing");

    cr_expect(true_at(CLI_JSON("tune", PLAIN), "cached"));
    await_extension();
    json_t *after = CLI_JSON("get", PLAIN);
    cr_expect(!true_at(after, "outdated") && int_at(after, "searched.cublaslt") >= 2);
    cr_expect_str_eq(text_at(after, "effort"), "exhaustive");
    cr_expect_str_eq(sql("SELECT revision FROM entries"), "1");
    cr_expect(ask_as_program(PLAIN, false));
    cr_expect_eq(stat_of("jobs_started"), 1);
}

Test(family_versions, a_frozen_program_is_served_and_its_entry_waits_in_the_backlog)
{
    tune_and_edit(PLAIN, "quick", WITHOUT_CUBLASLT);
    cr_expect(ask_as_program(PLAIN, true));
    await_stat("backlog.set_aside", 1);
    cr_expect_eq(stat_of("jobs_started"), 0);

    cr_expect(ask_as_program(PLAIN, false));
    await_extension();
    cr_expect(!true_at(CLI_JSON("get", PLAIN), "outdated"));
    cr_expect_str_eq(sql("SELECT count(*) FROM backlog"), "0");
}

Test(family_versions, warming_what_was_set_aside_extends_it_beside_another_program)
{
    tune_and_edit(PLAIN, "exhaustive", WITHOUT_CUBLASLT);
    write_text(format(OCCUPIED_FLAG, 0), "");
    cr_expect(ask_as_program(PLAIN, true));
    await_stat("backlog.set_aside", 1);
    assert_exit(CLI("pin", PLAIN), 0);
    cr_expect_eq(stat_of("backlog.set_aside"), 1, "a write that extends nothing leaves the row");

    cr_expect_eq(int_at(CLI_JSON("warm", "--missed"), "tuned"), 1);
    json_t *after = CLI_JSON("get", PLAIN);
    cr_expect(!true_at(after, "outdated") && true_at(after, "pinned"));
    cr_expect_eq(stat_of("backlog.set_aside"), 0);
}

/* `huge` needs a larger workspace than the first search allowed, so asking for that is a miss. */
Test(family_versions, a_quick_search_claims_nothing_new_for_an_exhaustive_entry)
{
    tune_and_edit(PLAIN, "exhaustive",
                  "UPDATE entries SET searched = '{\"cudnn\":1000,\"new\":1}'");
    write_text(format(OCCUPIED_FLAG, 0), "");
    json_t *answer = CLI_JSON("tune", PLAIN, "--workspace-limit=64GiB");
    cr_expect(!true_at(answer, "cached") && true_at(answer, "outdated"));
    cr_expect_eq(json_object_size(json_at(answer, "searched")), 1);
    cr_expect_lt(int_at(answer, "searched.cudnn"), 1000);
}

Test(family_versions, a_pin_that_the_extension_did_not_confirm_is_no_longer_served)
{
    start();
    assert_exit(CLI("pin", PLAIN), 0);
    edit("UPDATE entries SET searched = NULL;"
         "UPDATE candidates SET family = 'cublaslt', algo = 'unconfirmed' WHERE pinned");
    cr_expect_str_eq(text_at(CLI_JSON("tune", PLAIN), "algo"), "unconfirmed");
    await_extension();
    cr_expect_str_eq(text_at(CLI_JSON("get", PLAIN), "family"), "scripted");
}

Test(family_versions, one_with_no_candidate_is_searched_for_a_client_that_waits)
{
    start();
    assert_exit(CLI("tune", CUED(CUE_NO_CANDIDATE)), 1);
    edit(WITHOUT_CUBLASLT);
    assert_refused(CLI("get", CUED(CUE_NO_CANDIDATE)), 1, "no candidate");
    cr_expect_eq(stat_of("jobs_started"), 0);
    for (int i = 0; i < 2; i++)
        assert_refused(CLI("tune", CUED(CUE_NO_CANDIDATE)), 1, "no candidate");
    cr_expect_eq(stat_of("jobs_started"), 1);
}

Test(family_versions, a_kernel_of_ours_is_not_served_on_another_versions_verification)
{
    tune_and_edit(PLAIN, "quick", CHANGED_KERNEL);
    cr_expect_str_eq(winner_of(PLAIN), "tf32");
    assert_contains(CLI("explain", PLAIN).out, "another version of pretune's kernel");

    edit("DELETE FROM candidates WHERE algo != 'atomic'");
    assert_refused(CLI("get", PLAIN), 3, "another version's kernels");
    json_t *tuned = CLI_JSON("tune", PLAIN);
    cr_expect(!true_at(tuned, "cached"));
    cr_expect_str_eq(text_at(tuned, "family"), "scripted");
    assert_contains(read_text(in_folder(MODE_LOG)), "warm 1\n");
}

Test(family_versions, a_librarys_kernel_is_served_until_it_has_been_tried_again)
{
    tune_and_edit(PLAIN, "quick",
                  "UPDATE entries SET searched = NULL;"
                  "UPDATE candidates SET family = 'cublaslt' WHERE algo IN ('atomic', 'tf32')");
    cr_expect_str_eq(text_at(CLI_JSON("tune", PLAIN), "family"), "cublaslt");
    await_extension();
    assert_contains(read_text(in_folder(MODE_LOG)), "warm 2\n");
}

Test(family_versions, the_wider_search_wins_a_merge_in_either_order)
{
    use_node("old");
    tune_and_edit(PLAIN, "quick", WITHOUT_CUBLASLT);
    const char *first_made = export_as("old.bundle");
    fussy_node_start("new", NULL);
    assert_exit(CLI("tune", PLAIN), 0);
    const char *wider = export_as("new.bundle");

    assert_exit(CLI("import", first_made), 0);
    cr_expect_str_eq(winner_of(PLAIN), "tf32");
    assert_same_file(export_as("merged.bundle"), wider);
    assert_exit(ON("old", CLI("import", wider)), 0);
    assert_same_file(export_as("merged.bundle"), wider);
}

Test(family_versions, more_effort_still_beats_a_wider_search_and_is_then_extended)
{
    use_node("old");
    tune_and_edit(PLAIN, "exhaustive", WITHOUT_CUBLASLT);
    const char *exhaustive = export_as("old.bundle");
    fussy_node_start("new", NULL);
    assert_exit(CLI("tune", PLAIN), 0);
    assert_exit(CLI("import", exhaustive), 0);
    json_t *merged = CLI_JSON("get", PLAIN);
    cr_expect(strcmp(text_at(merged, "effort"), "exhaustive") == 0 && true_at(merged, "outdated"));
}

Test(family_versions, a_newer_versions_entry_is_left_as_it_is)
{
    tune_and_edit(PLAIN, "quick",
                  "UPDATE entries SET searched = '{\"cublas\":1000,\"cublaslt\":1000,"
                  "\"cudnn\":1000,\"new\":1}'");
    json_t *answer = CLI_JSON("tune", PLAIN);
    cr_expect(!true_at(answer, "outdated") && int_at(answer, "searched.new") == 1);
    cr_expect_eq(stat_of("jobs_pending") + stat_of("jobs_started"), 0);
}

Test(family_versions, a_change_to_a_stored_version_is_damage)
{
    const char *const changes[] = {"UPDATE entries SET searched = NULL",
                                   "UPDATE entries SET searched = '{\"cudnn\":9}'",
                                   "UPDATE candidates SET family_version = 9 WHERE place = 1"};

    for (size_t i = 0; i < COUNT_OF(changes); i++) {
        start();
        assert_exit(CLI("tune", PLAIN), 0);
        daemon_stop(SIGTERM);
        sql(changes[i]);
        start();
        assert_exit(CLI("get", PLAIN), 3);
        daemon_stop(SIGTERM);
    }
}

Test(family_versions, a_released_database_has_version_1_of_the_families_that_it_had)
{
    assert_exit(
        RUN("cp", in_build("tests/shipped/tests/fixtures/da1a0be-cache.db"), in_folder("cache.db")),
        0);
    start();
    json_t *list = CLI_JSON("list");
    json_t *entry;
    size_t i;

    cr_assert_eq(json_array_size(list), 11);
    json_array_foreach (list, i, entry) {
        cr_expect(json_is_null(json_at(entry, "searched")));
        cr_expect(true_at(entry, "outdated"), "%s", text_at(entry, "problem"));
    }
}
