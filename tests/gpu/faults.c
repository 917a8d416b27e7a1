/* Candidates that do harm are caught and banned, and the right winner is served. */
#include <signal.h>
#include <unistd.h>

#include "tests/gpu/fixture.h"

SUITE(faults, 400);

/* It has no rewrite, whose inner problem would meet the same faults. */
#define CONV "conv_forward x=8x16x32x32 k=16 filter=3x3 pad=1 dtype=f32 layout=nhwc"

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

static json_t *stored_candidate(const char *algo)
{
    return find_candidate(json_at(CLI_JSON("list"), "0"), algo);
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
    /* No library's candidate takes the blame, but cuBLAS's own split-K can lose terms too. */
    cr_assert_str_eq(sql("SELECT count(*) FROM bans WHERE family NOT LIKE 'cublas%' OR "
                         "cause NOT LIKE '%on whole numbers%'"),
                     format("%d", (int)bans), "%s%s", CLI("explain", libs_option(), problem).out,
                     daemon_log());
    cr_assert_eq(stat_of("jobs_started"), 1);
    for (const struct expectation *e = expectations; e->algo; e++) {
        json_t *candidate = stored_candidate(e->algo);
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

Test(faults, attention_that_loses_a_key)
{
    expect_caught("attention_forward q=2x4x301x64",
                  (struct expectation[]){{"loses_key", "banned", "the reference gives"}, {0}});
}

Test(faults, a_gradient_of_attention_that_is_slightly_off)
{
    expect_caught("attention_backward q=2x4x301x64 causal=yes",
                  (struct expectation[]){{"other_scale", "banned", "the reference gives"}, {0}});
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

#define SCALED_FAULTS                                                                           \
    ((struct expectation[]){{"drops_alpha", "banned", "with alpha, beta and C apart from D"},   \
                            {"drops_beta", "banned", "with alpha, beta and C apart from D"},    \
                            {"reads_d_for_c", "banned", "with alpha, beta and C apart from D"}, \
                            {"clears_d_first", "banned", "with alpha, beta and C in place"},    \
                            {"writes_c", "banned", "an input buffer"},                          \
                            {0}})

Test(faults, a_product_that_is_right_only_with_alpha_1_and_beta_0)
{
    expect_caught("matmul m=96 n=64 k=128 ldc=128", SCALED_FAULTS);
}

Test(faults, the_same_with_an_epilogue)
{
    expect_caught("matmul m=256 n=128 k=512 trans=tn dtype=bf16 epilogue=bias_gelu", SCALED_FAULTS);
}

Test(faults, partial_sums_in_bf16_without_a_note)
{
    expect_caught("matmul m=256 n=256 k=1024 dtype=bf16",
                  (struct expectation[]){{"narrow_sums", "rejected", "too imprecise"}, {0}});
}

static void start_with_faults(const char *faults)
{
    setenv("PRETUNE_TEST_FAULTS", faults, 1);
    require_gpu("tests/faulty-worker");
}

Test(faults, a_slow_candidate_is_checked_for_determinism_too)
{
    start_with_faults("slow_and_unsteady");
    assert_exit(GPU_CLI("tune", "matmul m=96 n=64 k=128 compute=f32"), 0);
    json_t *candidate = stored_candidate("slow_and_unsteady");
    cr_expect_str_eq(text_at(candidate, "outcome"), "ranked");
    cr_expect_str_eq(text_at(candidate, "notes.0"), "nondeterministic");
}

Test(faults, only_a_failure_that_lasts_is_a_verdict)
{
    start_with_faults("fails_once fails_always lacks_memory_once");
    assert_exit(GPU_CLI("tune", CONV), 0);
    cr_expect_str_eq(text_at(stored_candidate("fails_always"), "outcome"), "rejected");
    cr_expect_str_eq(text_at(stored_candidate("lacks_memory_once"), "outcome"), "no_memory");
    assert_exit(GPU_CLI("get", CONV), 3);

    cr_expect(!true_at(json_of(GPU_CLI("tune", CONV), 0), "cached"));
    assert_exit(GPU_CLI("get", CONV), 0);
    cr_expect_str_eq(sql("SELECT group_concat(algo) FROM candidates WHERE family = 'faulty' AND "
                         "outcome != 'ranked'"),
                     "fails_always");
}

Test(faults, a_failure_on_a_full_gpu_stores_nothing)
{
    start_with_faults("fails_while_gpu_full");
    write_text("fill-gpu", "");
    assert_refused(GPU_CLI("tune", CONV), 1, "the GPU has only 0 B free");
    cr_expect(stat_of("entries") == 0 && stat_of("bans") == 0);

    unlink(in_folder("fill-gpu"));
    daemon_stop(SIGTERM);
    start_gpu_daemon("tests/faulty-worker");
    assert_exit(GPU_CLI("tune", CONV), 0);
    cr_expect_str_eq(
        sql("SELECT count(*) FROM candidates WHERE family = 'faulty' AND outcome != 'ranked'"),
        "0");
}
