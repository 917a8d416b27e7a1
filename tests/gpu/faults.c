/* Candidates that do harm are caught and banned, and the right winner is served. */
#include "tests/gpu/fixture.h"

SUITE(faults, 400);

#define CONV "conv_forward x=8x16x32x32 k=16 filter=3x3 pad=1 dtype=f32"

struct expectation {
    const char *algo;
    const char *outcome;
    const char *reason;
};

static json_t *find_candidate(json_t *entry, const char *algo)
{
    json_t *candidate;
    size_t i;

    json_array_foreach (json_at(entry, "candidates"), i, candidate)
        if (strcmp(text_at(candidate, "algo"), algo) == 0)
            return candidate;
    cr_assert_fail("the entry does not record %s", algo);
    return NULL;
}

/* The expectations end with a NULL algo. */
static void expect_caught(const char *problem, const struct expectation *expectations)
{
    const char *faults = "";
    int64_t bans = 0;

    for (const struct expectation *e = expectations; e->algo; e++) {
        faults = format("%s %s", faults, e->algo);
        bans += strcmp(e->outcome, "banned") == 0;
    }
    setenv("PRETUNE_TEST_FAULTS", faults, 1);
    require_gpu("tests/faulty-worker");

    json_t *answer = json_of(GPU_CLI("tune", problem), 0);
    cr_assert(true_at(answer, "verified"));
    cr_assert_str_neq(text_at(answer, "family"), "faulty");
    /* No library's candidate takes the blame, but cuBLASLt's own split-K can lose terms too. */
    cr_assert_str_eq(sql("SELECT count(*) FROM bans WHERE family != 'cublaslt' OR cause NOT LIKE "
                         "'%on whole numbers%'"),
                     format("%d", (int)bans), "%s", daemon_log());
    cr_assert_eq(stat_of("jobs_started"), 1);
    json_t *entry = json_at(CLI_JSON("list"), "0");
    for (const struct expectation *e = expectations; e->algo; e++) {
        json_t *candidate = find_candidate(entry, e->algo);
        cr_assert_str_eq(text_at(candidate, "outcome"), e->outcome, "%s", e->algo);
        assert_contains(text_at(candidate, "reason"), e->reason);
    }

    /* A ban outlives the entry, so tuning again costs no worker its life. */
    int64_t workers = stat_of("workers_started");
    assert_exit(CLI("clear"), 0);
    cr_assert(true_at(json_of(GPU_CLI("tune", problem), 0), "verified"));
    cr_assert_eq(stat_of("workers_started"), workers);
}

Test(faults, wrong_values)
{
    expect_caught(
        CONV, (struct expectation[]){{"wrong_values", "banned", "the reference gives"},
                                     {"wrong_later", "banned", "the reference gives"},
                                     {"skips_last", "banned", "1 output elements are unwritten"},
                                     {"wrong_once", "rejected", "a wrong result once"},
                                     {0}});
}

Test(faults, a_loss_that_is_smaller_than_the_rounding)
{
    expect_caught("matmul m=64 n=64 k=1048576 trans=tn dtype=bf16",
                  (struct expectation[]){{"loses_terms", "banned", "on whole numbers"}, {0}});
}

Test(faults, stray_writes)
{
    expect_caught("matmul m=96 n=64 k=128 ldc=128",
                  (struct expectation[]){{"past_output", "banned", "outside the output buffer"},
                                         {"before_output", "banned", "outside the output buffer"},
                                         {"past_workspace", "banned", "outside its workspace"},
                                         {"into_input", "banned", "an input buffer"},
                                         {"into_gap", "banned", "the gaps"},
                                         {0}});
}

Test(faults, crashes_and_a_hang)
{
    expect_caught(CONV, (struct expectation[]){{"bad_address", "banned", "illegal memory access"},
                                               {"endless", "banned", "hung"},
                                               {"host_crash", "banned", "crashed"},
                                               {0}});
}

Test(faults, a_transpose_must_match_bit_for_bit)
{
    expect_caught("transpose x=300x500 perm=1,0",
                  (struct expectation[]){{"wrong_values", "banned", "differ from the input's"},
                                         {"skips_last", "banned", "1 elements differ"},
                                         {0}});
}
