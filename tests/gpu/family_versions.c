/* Entries of other versions, extended on a real GPU. */
#include <signal.h>

#include "tests/gpu/fixture.h"
#include "tests/support/editing.h"
#include "tests/support/raw.h"

SUITE(family_versions, 200);

static void edit(const char *statements)
{
    daemon_stop(SIGTERM);
    sql_with_checksums(statements);
    start_gpu_daemon(NULL);
}

static void tune_and_edit(const char *problem, const char *statements)
{
    require_gpu(NULL);
    assert_exit(GPU_CLI("tune", problem), 0);
    edit(statements);
}

Test(family_versions, our_changed_kernel_is_timed_and_verified_again)
{
    const char *norm = "batchnorm_inference x=16x32x28x28 dtype=f16 layout=nchw";

    tune_and_edit(norm, "UPDATE candidates SET family_version = 1000, time_us = 0.001 "
                        "WHERE family = 'pretune_norm'");
    assert_exit(GPU_CLI("get", norm), 3);
    json_t *tuned = json_of(GPU_CLI("tune", norm), 0);
    cr_expect(!true_at(tuned, "cached") && true_at(tuned, "verified"));
    cr_expect_str_eq(text_at(tuned, "family"), "pretune_norm");
    cr_expect_gt(json_real_value(json_at(tuned, "time_us")), 0.5);
}

/* The request's limit allows none of the stored candidates, so it need not wait for a vacant GPU.
 */
Test(family_versions, an_earlier_versions_products_are_measured_again)
{
    const char *product = "matmul m=512 n=512 k=512 dtype=f16";

    tune_and_edit(product, "UPDATE entries SET searched = NULL;"
                           "UPDATE candidates SET family_version = 0, workspace_bytes = 1 << 30, "
                           "time_us = iif(outcome = 'ranked', 0.001, NULL)");
    cr_expect(true_at(json_of(GPU_CLI("get", product), 0), "outdated"));
    json_t *tuned = json_of(GPU_CLI("tune", product, "--workspace-limit=64MiB"), 0);
    cr_expect(!true_at(tuned, "outdated") && true_at(tuned, "verified"));
    cr_expect_str_eq(sql("SELECT count(*) FROM candidates WHERE time_us < 0.5"), "0");
}

/* It asks for the problem as `warm --missed` does. */
static json_t *extend(const char *problem)
{
    Pretune__Query query = raw_query(PRETUNE__MODE__WAIT, 1, &problem);
    Pretune__Request request = raw_request(1, &query);
    struct stream stream = raw_connect();

    query.extends_outdated = true;
    raw_send(&stream, &request);
    raw_expect(&stream, 1, 1, STATUS_OK);
    stream_close(&stream);
    return CLI_JSON("get", problem);
}

Test(family_versions, a_pin_is_measured_again_and_stays_unless_this_version_refuses_it)
{
    const char *conv = "conv_forward x=8x64x28x28 k=64 filter=3x3 pad=1 dtype=f16 layout=nhwc";
    const char *released = "UPDATE entries SET searched = NULL;"
                           "UPDATE candidates SET family_version = 0, "
                           "time_us = iif(outcome = 'ranked', 0.001, NULL);";

    require_gpu(NULL);
    const char *pinned = text_at(CLI_JSON("pin", conv, "--workspace-limit=0"), "algo");
    edit(released);
    json_t *after = extend(conv);
    cr_expect(true_at(after, "pinned") && !true_at(after, "outdated"));
    cr_expect_str_eq(text_at(after, "algo"), pinned);
    cr_expect_str_eq(sql("SELECT count(*) FROM candidates WHERE time_us < 0.5"), "0");

    edit(
        format("%s UPDATE candidates SET algo_id = 9999, library_rank = 0 WHERE pinned", released));
    cr_expect(!true_at(extend(conv), "pinned"));
    cr_expect_str_eq(sql("SELECT outcome FROM candidates WHERE pinned"), "rejected");
}

Test(family_versions, the_library_refuses_its_own_kernel_from_another_version)
{
    pretune_op *op;

    require_gpu(NULL);
    pretune_answer *answer = ask_for_all("batchnorm_inference x=2x8x4x4 dtype=f32 layout=nchw");
    ((pretune_candidate *)answer->candidates[0])->family_version++;
    cr_expect_eq(pretune_op_create(the_gpu(), answer, 0, &op), PRETUNE_UNSUPPORTED);
    assert_contains(pretune_gpu_error(), "use a daemon of the same release");
    pretune_answer_free(answer);
}
