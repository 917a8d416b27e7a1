/* What one size of a dynamic problem has compiled serves the next. */
#include <signal.h>

#include "proto/problem/key.h"
#include "proto/problem/topology.h"
#include "tests/gpu/fixture.h"
#include "tests/support/graphs.h"
#include "tests/support/host_data.h"

SUITE(dynamic, 300);

static pretune_answer *ask_any_size(const char *line)
{
    pretune_request request = PRETUNE_REQUEST_INIT;
    pretune_answer *answer;

    request.mode = PRETUNE_MODE_LOOKUP;
    request.any_size = true;
    cr_assert_eq(pretune_ask(open_client(), line, &request, &answer), PRETUNE_OK, "%s",
                 pretune_error());
    return answer;
}

/* Takes the answer. */
static void expect_right(pretune_answer *answer, bool compiles)
{
    struct problem problem;
    struct error error;
    pretune_op *op;

    cr_assert(problem_parse(answer->problem, &problem, &error));
    cr_assert_eq(pretune_op_create(the_gpu(), answer, 0, &op), PRETUNE_OK, "%s",
                 pretune_gpu_error());
    cr_expect_eq((answer->candidates[0]->notes & PRETUNE_NOTE_RUNTIME_COMPILED) &&
                     !pretune_op_used_stored_plan(op) && !pretune_op_used_kernel_cache(op),
                 compiles, "%s, verified %d", answer->problem, answer->verified);
    struct host_data data = host_data_new(&problem.graph, DATA_RANDOM, 2);
    host_data_expect(&data, false);
    run_rows_on_host_data(op, NO_ROWS, data.buffers);
    cr_expect_eq(host_data_compare(&data, answer->candidates[0]->notes).accuracy, ACCURATE, "%s",
                 answer->problem);
    host_data_free(&data);
    pretune_op_destroy(op);
    pretune_answer_free(answer);
}

static void expect_right_and_not_compiled(pretune_answer *answer)
{
    expect_right(answer, false);
}

/* NVIDIA's JIT cache keeps whatever is compiled, and cuDNN's probe of the hardware too. */
static bool has_compiled(void)
{
    return RUN("grep", "-rq", "cudnn_generated", getenv("CUDA_CACHE_PATH")).exit_code == 0;
}

static void check_two_sizes(const char *words, const char *first, const char *second)
{
    const char *later = format("%s x=%s dynamic=yes", words, second);

    setenv("CUDA_CACHE_PATH", in_folder("first-jit"), 1);
    require_gpu(NULL);
    expect_right_and_not_compiled(ask_for_all(format("%s x=%s dynamic=yes", words, first)));
    cr_expect(has_compiled());
    daemon_stop(SIGKILL);
    setenv("CUDA_CACHE_PATH", in_folder("second-jit"), 1);
    start_gpu_daemon(NULL);

    pretune_answer *answer = ask_any_size(later);
    cr_expect(!answer->verified && !answer->measured && !answer->cached);
    cr_expect_eq(stat_of("workers_started"), 0);
    expect_right_and_not_compiled(answer);
    expect_right_and_not_compiled(ask_for_all(later));
    cr_expect(!has_compiled());
    cr_expect_eq(stat_of("bans"), 0, "%s", daemon_log());
    cr_expect_str_eq(sql("SELECT count(*) FROM kernel_caches"), "1");
}

Test(dynamic, convolution_and_relu)
{
    check_two_sizes(
        "conv_bias_activation k=256 filter=3x3 pad=1 post_pad=0 dtype=f16 layout=nhwc bias=no",
        "16x128x56x56", "16x128x80x80");
}

Test(dynamic, a_graph_whose_engines_all_compile)
{
    check_two_sizes(
        "conv_bias_activation k=64 filter=3x3 pad=1 dtype=bf16 layout=nhwc activation=swish",
        "16x64x28x28", "5x128x31x17");
    cr_expect_str_eq(sql("SELECT length(candidates) > 10000 FROM kernel_caches"), "1");
}

Test(dynamic, an_engine_without_dynamic_shapes_still_answers_each_size)
{
    require_gpu(NULL);
    expect_right_and_not_compiled(ask_for_all("dbn_apply x=4x64x9x9 dynamic=yes"));
    assert_exit(GPU_CLI("get", "--any-size", "dbn_apply x=4x64x7x7 dynamic=yes"), 3);
}

#define SWISH(size)                                                                              \
    format("conv_bias_activation k=64 filter=3x3 pad=1 dtype=bf16 layout=nhwc activation=swish " \
           "dynamic=yes x=%s",                                                                   \
           size)

static bool shares_kernel_with(const char *line)
{
    pretune_answer *answer = ask_any_size(line);
    bool shares = answer->candidates[0]->kernel_cache;

    pretune_answer_free(answer);
    return shares;
}

static void expect_not_shared(const char *fault)
{
    setenv("PRETUNE_TEST_FAULTS", fault, 1);
    require_gpu("tests/faulty-worker");
    cr_expect(true_at(json_of(GPU_CLI("tune", SWISH("16x64x28x28")), 0), "verified"));
    cr_expect(!shares_kernel_with(SWISH("4x64x20x20")));
    cr_expect(true_at(json_of(GPU_CLI("tune", SWISH("4x64x20x20")), 0), "verified"));
    cr_expect_eq(stat_of("bans"), 0, "%s", daemon_log());
}

Test(dynamic, a_kernel_that_is_wrong_at_a_second_size_is_not_shared)
{
    expect_not_shared("shared_wrong");
}

Test(dynamic, a_kernel_that_crashes_at_a_second_size_is_not_shared)
{
    expect_not_shared("shared_crash");
    assert_contains(daemon_log(), "illegal memory access");
}

Test(dynamic, a_kernel_that_is_wrong_at_a_third_size_is_shared_no_more)
{
    pretune_request request = PRETUNE_REQUEST_INIT;
    pretune_answer *answer = NULL;

    require_gpu(NULL);
    assert_exit(GPU_CLI("tune", SWISH("16x64x28x28")), 0);
    cr_assert(shares_kernel_with(SWISH("8x64x9x9")));
    daemon_stop(SIGTERM);
    setenv("PRETUNE_TEST_FAULTS", "shared_wrong", 1);
    start_gpu_daemon("tests/faulty-worker");
    GPU_CLI("tune", SWISH("4x64x20x20"));
    cr_assert_gt(stat_of("bans"), 0);

    request.mode = PRETUNE_MODE_LOOKUP;
    request.any_size = true;
    request.max_candidates = UINT32_MAX;
    pretune_status status = pretune_ask(open_client(), SWISH("8x64x9x9"), &request, &answer);
    cr_assert(status == PRETUNE_OK || status == PRETUNE_MISS, "%s", pretune_error());
    for (size_t i = 0; answer && i < answer->candidate_count; i++)
        cr_expect_null(answer->candidates[i]->kernel_cache);
    pretune_answer_free(answer);
}

Test(dynamic, the_library_ignores_a_kernel_cache_that_an_earlier_daemon_serves)
{
    require_gpu(NULL);
    assert_exit(GPU_CLI("tune", SWISH("16x64x28x28")), 0);
    pretune_answer *answer = ask_any_size(SWISH("4x64x20x20"));
    char *key = strstr(answer->candidates[0]->kernel_cache, VERIFIED_KERNELS_KEY);
    cr_assert_not_null(key);
    *key = '_';
    expect_right(answer, true);
}

/* With a maximum in place of the bias's addition, it is of no named type. Its uids are a program's,
 * or those of its key. */
static const char *captured(const char *size, bool canonical)
{
    struct problem problem;
    struct problem_key key;
    struct error error;

    cr_assert(problem_parse(SWISH(size), &problem, &error), "%s", error.message);
    problem.graph.operations[1].kind = OP_MAX;
    char *json = graphs_capture(&problem.graph);
    cr_assert(key_read(json, &key, &error) && key.type->class == CLASS_CAPTURED);
    const char *line = format("%s", canonical ? key.canonical : key.exact);
    key_free(&key);
    free(json);
    return line;
}

/* libpretune-gpu builds the graph of the answer's key. */
static void check_captured(bool canonical)
{
    const char *third = captured("8x64x9x9", canonical);

    require_gpu(NULL);
    assert_exit(GPU_CLI("tune", captured("16x64x28x28", canonical)), 0);
    cr_expect(!shares_kernel_with(third));
    assert_exit(GPU_CLI("tune", captured("4x64x20x20", canonical)), 0);
    cr_expect(shares_kernel_with(third));
    expect_right(ask_any_size(third), !canonical);
}

Test(dynamic, a_captured_graph_s_kernel_is_shared_once_two_sizes_have_been_tuned)
{
    check_captured(true);
}

Test(dynamic, a_kernel_is_not_used_for_a_graph_with_other_uids)
{
    check_captured(false);
}
