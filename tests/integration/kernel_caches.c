/* Which of a topology's kernels reach another size. A device profile cannot verify any, so those
 * that are to count as verified are written into the database. */
#include <signal.h>
#include <stdlib.h>

#include "client/gpu/families/cudnn/cudnn_plan.h"
#include "proto/base/memory.h"
#include "proto/problem/key.h"
#include "proto/problem/topology.h"
#include "proto/result/candidate.h"
#include "proto/wire/message.h"
#include "tests/support/editing.h"
#include "tests/support/fleet.h"
#include "tests/support/graphs.h"
#include "tests/support/preloading.h"

PRELOAD_SUITE(kernel_caches, 120);

#define FUSED(size)                \
    "conv_bias_activation x=" size \
    " k=64 filter=3x3 pad=1 dtype=f16 layout=nhwc bias=no dynamic=yes"

#define VERIFIED "{\"" VERIFIED_KERNELS_KEY "\":true,\"kernel_cache\":[]}"
#define UNVERIFIED \
    "{\"cudnnVersion\":91900,\"schemaVersion\":4,\"kernel_cache\":[],\"longer\":true}"

static void start(void)
{
    setenv("LD_LIBRARY_PATH", in_build("tests/pretend"), 1);
    daemon_start(ARGUMENTS(PROFILE_ARGUMENTS));
}

/* Returns the kernel cache of the answer, "" if that has none, or NULL for a miss. */
static const char *ask(const char *line, bool any_size)
{
    pretune_request request = PRETUNE_REQUEST_INIT;
    pretune_answer *answer;

    request.mode = any_size ? PRETUNE_MODE_LOOKUP : PRETUNE_MODE_WAIT;
    request.any_size = any_size;
    request.want_plan = true;
    pretune_status status = pretune_ask(open_client(), line, &request, &answer);
    if (status == PRETUNE_MISS)
        return NULL;
    cr_assert_eq(status, PRETUNE_OK, "%s", pretune_error());
    const pretune_candidate *best = answer->candidates[0];
    const char *kernels = format("%s", best->kernel_cache ? (const char *)best->kernel_cache : "");
    cr_expect(best->notes & PRETUNE_NOTE_RUNTIME_COMPILED);
    cr_expect_eq(answer->plan != NULL, !any_size);
    pretune_answer_free(answer);
    return kernels;
}

/* Makes one compiled candidate, with that kernel cache, the ranking of the problem's topology. */
static void store_for_engine(const char *line, int64_t engine, const char *kernels)
{
    Pretune__Candidate candidate = PRETUNE__CANDIDATE__INIT;
    Pretune__Entry ranking = PRETUNE__ENTRY__INIT;
    Pretune__Plan packed = PRETUNE__PLAN__INIT;
    struct problem_key key;
    struct error error;

    candidate.family = "cudnn";
    candidate.algo = (char *)format(CUDNN_ENGINE_PREFIX "%d", (int)engine);
    candidate.algo_id = engine;
    candidate.library = PRETUNE__LIBRARY__CUDNN;
    candidate.notes = NOTE_RUNTIME_COMPILED;
    candidate.standing = 1;
    candidate.kernel_cache = (ProtobufCBinaryData){strlen(kernels) + 1, (uint8_t *)kernels};
    ranking.n_candidates = 1;
    ranking.candidates = (Pretune__Candidate *[]){&candidate};
    plan_set_data(&packed, message_pack(&ranking.base));
    char *hex = must(calloc(packed.data.len + 1, 2));
    for (size_t i = 0; i < packed.data.len; i++)
        snprintf(hex + 2 * i, 3, "%02x", packed.data.data[i]);
    cr_assert(key_read(line, &key, &error), "%s", error.message);
    char *topology = topology_of(key.canonical);
    sql(format("REPLACE INTO kernel_caches (environment, topology, type, candidates, checksum) "
               "SELECT id, '%s', '%s', x'%s', %lld FROM environments",
               topology, key.type->name, hex, (long long)packed.checksum));
    free(topology);
    free(hex);
    free(packed.data.data);
    key_free(&key);
}

static void store_kernels(const char *line, const char *kernels)
{
    store_for_engine(line, 0, kernels);
}

static void start_with_kernels(const char *line, const char *kernels)
{
    start();
    assert_exit(CLI("tune", "conv_forward x=1x8x8x8 k=8 filter=1"), 0); /* for its environment */
    store_kernels(line, kernels);
}

Test(kernel_caches, a_kernel_that_has_never_run_is_compiled_for_each_size)
{
    start();
    cr_expect_str_eq(ask(FUSED("8x64x14x14"), false), "");
    cr_expect_str_eq(ask(FUSED("8x64x20x20"), true), "");
    cr_expect_str_eq(ask(FUSED("8x64x20x20"), false), "");
    cr_expect_str_eq(sql("SELECT sum(is_kernel_cache) FROM plans"), "0");
}

Test(kernel_caches, an_earlier_version_s_are_kept_and_exported_but_never_served)
{
    start_with_kernels(FUSED("8x64x14x14"), UNVERIFIED);
    const char *stored = sql("SELECT hex(candidates) FROM kernel_caches");
    cr_expect_str_eq(ask(FUSED("8x64x20x20"), true), "");
    const char *bundle = export_as("bundle");

    ON("other", start());
    cr_expect_eq(int_at(CLI_JSON("import", bundle), "kernel_caches"), 1);
    cr_expect_str_eq(sql("SELECT hex(candidates) FROM kernel_caches"), stored);
    cr_expect_str_eq(ask(FUSED("8x64x20x20"), true), "");
}

/* An earlier version stored such a cache as the plan of an unmeasured entry. */
Test(kernel_caches, one_that_never_ran_at_its_size_is_sent_to_no_client)
{
    pretune_request request = PRETUNE_REQUEST_INIT;
    pretune_answer *answer;

    start();
    ask(FUSED("8x64x14x14"), false);
    daemon_stop(SIGTERM);
    sql_with_checksums("UPDATE plans SET is_kernel_cache = 1");
    start();
    request.mode = PRETUNE_MODE_LOOKUP;
    request.want_plan = true;
    cr_assert_eq(pretune_ask(open_client(), FUSED("8x64x14x14"), &request, &answer), PRETUNE_OK);
    cr_expect(!answer->plan && !answer->candidates[0]->kernel_cache);
    pretune_answer_free(answer);
}

Test(kernel_caches, verified_ones_are_served_and_win_a_merge_in_either_order)
{
    ON("old", start_with_kernels(FUSED("8x64x14x14"), UNVERIFIED));
    const char *unverified = export_as("unverified");
    ON("new", start_with_kernels(FUSED("8x64x14x14"), VERIFIED));
    const char *verified = export_as("verified");

    assert_exit(CLI("import", unverified), 0);
    cr_expect_str_eq(ask(FUSED("8x64x20x20"), true), VERIFIED);
    use_node("old");
    assert_exit(CLI("import", verified), 0);
    cr_expect_str_eq(ask(FUSED("8x64x20x20"), true), VERIFIED);
}

Test(kernel_caches, they_travel_in_a_bundle_with_their_problems)
{
    start();
    ask(FUSED("8x64x14x14"), false);
    const char *list = write_text("list", FUSED("8x64x14x14"));
    cr_expect_eq(int_at(CLI_JSON("export", in_folder("bundle"), "--list", list), "kernel_caches"),
                 1);

    ON("other", start());
    cr_expect_eq(int_at(CLI_JSON("import", in_folder("bundle")), "kernel_caches"), 1);
    cr_expect_not_null(ask(FUSED("8x64x20x20"), true));
}

/* With `opaque`, its last step is cuDNN's exp, which attention has and the reference lacks. */
static const char *dynamic_graph(bool opaque)
{
    struct graph graph;

    graphs_sample(SAMPLE_MATMUL_SCALED_SIGMOID, &graph);
    graph.dynamic = true;
    char *line = graphs_capture(&graph);
    const char *sigmoid = strstr(line, "[0,14,102]");
    cr_assert_not_null(sigmoid, "%s", line);
    const char *kept = format("%.*s[0,14,%d]%s", (int)(sigmoid - line), line, opaque ? 12 : 102,
                              sigmoid + strlen("[0,14,102]"));
    free(line);
    return kept;
}

Test(kernel_caches, a_graph_that_the_reference_cannot_compute_gets_nothing_from_another_size)
{
    start_with_kernels(dynamic_graph(false), VERIFIED);
    store_kernels(dynamic_graph(true), VERIFIED);
    cr_expect_str_eq(ask(dynamic_graph(false), true), VERIFIED);
    cr_expect_null(ask(dynamic_graph(true), true));
}

/* cuDNN 9.19 and 9.29 both compile their first choice for this, and our kernels lack dilation. */
#define DILATED(width, more)                                                                      \
    format("conv_backward_data x=4x96x64x%d k=96 groups=96 filter=5 pad=4 dilation=2 dtype=bf16 " \
           "layout=nhwc %s",                                                                      \
           width, more)

/* Returns the engine and the kernel cache of cuDNN's first choice, from a program of their own. */
static json_t *compile_first_choice(const char *line)
{
    return json_at(results_of(RUN(FRAMEWORK, "kernels", line)), "0");
}

Test(kernel_caches, pytorch_builds_a_new_size_from_verified_kernels)
{
    start_with_kernels(FUSED("8x64x14x14"), VERIFIED);
    json_t *first = compile_first_choice(DILATED(72, "dynamic=yes"));
    store_for_engine(DILATED(72, "dynamic=yes"), int_at(first, "engine"),
                     text_at(first, "kernels"));
    struct run run = PRELOADED("--frozen", FRAMEWORK, "torch=", DILATED(88, ""), DILATED(101, ""),
                               DILATED(33, ""));

    cr_expect_leq(int_at(summary_of(run), "plans_compiled"), 1,
                  "cuDNN 9.19 does not read this cache back");
    cr_expect_eq(
        int_at(summary_of(run), "plans_loaded") + int_at(summary_of(run), "plans_compiled"), 3);
    cr_expect_eq(int_at(results_of(run), "1.plan.engine.engineId"), int_at(first, "engine"));
    run = PRELOADED("--frozen", FRAMEWORK, "torch=", DILATED(88, "uids=1,2,3"),
                    DILATED(101, "uids=1,2,3"));
    cr_expect_eq(int_at(summary_of(run), "plans_compiled"), 2);
    run =
        PRELOADED("--frozen", FRAMEWORK, "torch=deterministic", DILATED(88, ""), DILATED(101, ""));
    cr_expect_eq(int_at(summary_of(run), "plans_compiled"), 2);
}

Test(kernel_caches, a_layer_that_is_compiled_at_a_second_size_is_queued_as_dynamic)
{
    const char *queued = "SELECT count(*) FROM backlog WHERE problem LIKE '%dynamic=yes'";

    start();
    summary_of(PRELOADED("--frozen", FRAMEWORK, "torch=", DILATED(72, ""), DILATED(72, "")));
    await_stat("backlog.set_aside", 1);
    cr_expect_str_eq(sql(queued), "0");
    summary_of(PRELOADED("--frozen", FRAMEWORK, "torch=", DILATED(72, ""), DILATED(88, ""),
                         DILATED(101, "")));
    await_stat("backlog.set_aside", 4);
    cr_expect_str_eq(sql(queued), "1");
}
