/* What one size of a dynamic problem has compiled serves the next. */
#include <signal.h>

#include "proto/problem.h"
#include "tests/gpu/fixture.h"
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
static void expect_right_and_not_compiled(pretune_answer *answer)
{
    struct problem problem;
    struct error error;
    pretune_op *op;

    cr_assert(problem_parse(answer->problem, &problem, &error));
    cr_assert_eq(pretune_op_create(the_gpu(), answer, 0, &op), PRETUNE_OK, "%s",
                 pretune_gpu_error());
    cr_expect(!(answer->candidates[0]->notes & PRETUNE_NOTE_RUNTIME_COMPILED) ||
                  pretune_op_used_stored_plan(op) || pretune_op_used_kernel_cache(op),
              "%s, verified %d", answer->problem, answer->verified);
    struct host_data data = host_data_new(&problem.graph, DATA_RANDOM, 2);
    host_data_expect(&data, false);
    run_rows_on_host_data(op, NO_ROWS, data.buffers);
    cr_expect_eq(host_data_compare(&data, answer->candidates[0]->notes).accuracy, ACCURATE, "%s",
                 answer->problem);
    host_data_free(&data);
    pretune_op_destroy(op);
    pretune_answer_free(answer);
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
