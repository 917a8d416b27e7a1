/* Answers, run through libpretune-gpu, give results that are known by other means. */
#include <math.h>

#include "tests/gpu/fixture.h"

SUITE(running, 300);

#define KNOWN_CONV "x=1x3x4x4 k=2 filter=3x3 pad=1x1 stride=2x1 dilation=1x2 dtype=f32"

static pretune_op *op_of(const pretune_answer *answer, size_t index)
{
    pretune_op *op;

    cr_assert_eq(pretune_op_create(the_gpu(), answer, index, &op), PRETUNE_OK, "%s",
                 pretune_gpu_error());
    return op;
}

static void count_up(float *values, size_t count, float first, float step)
{
    for (size_t i = 0; i < count; i++)
        values[i] = first + step * (float)i;
}

/* Runs every ranked candidate. Small whole numbers are exact even in TF32. */
static void expect_from_all(const char *problem, void *const *buffers, float *output,
                            const float *expected, size_t count)
{
    pretune_answer *answer = ask_for_all(problem);

    cr_assert(answer->measured && answer->verified);
    for (size_t i = 0; i < answer->candidate_count; i++) {
        const pretune_candidate *candidate = answer->candidates[i];
        bool exact = !(candidate->notes & (PRETUNE_NOTE_FFT | PRETUNE_NOTE_WINOGRAD));
        pretune_op *op = op_of(answer, i);
        count_up(output, count, -1, 0);
        run_on_host_data(op, buffers);
        for (size_t j = 0; j < count; j++)
            cr_assert_leq(fabsf(output[j] - expected[j]),
                          exact ? 0 : 0.01 + 0.002 * fabsf(expected[j]),
                          "%s, %s: element %zu is %g, not %g", problem, candidate->algo, j,
                          output[j], expected[j]);
        pretune_op_destroy(op);
    }
    pretune_answer_free(answer);
}

static void expect_known_answers(const char *type)
{
    float x[48];
    float w[54];
    float y[8];
    void *buffers[] = {x, w, y};

    count_up(x, 48, 1, 0);
    count_up(w, 54, 1, 0);
    expect_from_all(format("%s " KNOWN_CONV, type), buffers, y,
                    (float[]){12, 12, 18, 18, 12, 12, 18, 18}, 8);
    count_up(x, 48, 0, 1);
    count_up(w, 54, 0, 1);
    expect_from_all(format("%s " KNOWN_CONV, type), buffers, y,
                    (float[]){4794, 4386, 8199, 7506, 11274, 10542, 20835, 19656}, 8);
}

Test(running, graph_convolution_gives_the_known_answers)
{
    require_gpu(NULL);
    expect_known_answers("conv_forward");
}

Test(running, legacy_convolution_gives_the_known_answers)
{
    require_gpu(NULL);
    expect_known_answers("legacy_conv_forward");
}

/* x = 1 2 3, padded to 0 1 2 3; w = 10 1. */
Test(running, uneven_padding_in_all_three_directions)
{
    require_gpu(NULL);
    for (int legacy = 0; legacy < 2; legacy++) {
        const char *api = legacy ? "legacy_" : "";
        const char *words = "x=1x1x3 k=1 filter=2 pad=1 post_pad=0";
        float x[] = {1, 2, 3};
        float w[] = {10, 1};
        float y[] = {1, 2, 4};
        float out[3];
        expect_from_all(format("%sconv_forward %s", api, words), (void *[]){x, w, out}, out,
                        (float[]){1, 12, 23}, 3);
        expect_from_all(format("%sconv_backward_data %s", api, words), (void *[]){out, w, y}, out,
                        (float[]){21, 42, 4}, 3);
        expect_from_all(format("%sconv_backward_filter %s", api, words), (void *[]){x, out, y}, out,
                        (float[]){10, 17}, 2);
    }
}

/* Column-major: A' = [1 2 3; 4 5 6], B = [1 0; 0 -1; 2 0], and the bias goes down a column. */
Test(running, matmul_is_in_blas_terms)
{
    float a[] = {1, 2, 3, 99, 4, 5, 6};
    float b[] = {1, 0, 2, 0, -1, 0};
    float bias[] = {10, 3};
    float c[4];

    require_gpu(NULL);
    expect_from_all("matmul m=2 n=2 k=3 trans=tn lda=4 epilogue=bias_relu",
                    (void *[]){a, b, c, bias}, c, (float[]){17, 19, 8, 0}, 4);
}

Test(running, transpose_moves_each_element)
{
    float x[12];
    float y[12];

    require_gpu(NULL);
    count_up(x, 12, 0, 1);
    expect_from_all("transpose x=2x2x3 perm=2,0,1", (void *[]){x, y}, y,
                    (float[]){0, 3, 6, 9, 1, 4, 7, 10, 2, 5, 8, 11}, 12);
}

Test(running, an_empty_batch_has_a_zero_gradient)
{
    float unused[1];
    float dw[] = {7, 7};

    require_gpu(NULL);
    pretune_answer *answer = ask_for_all("conv_backward_filter x=0x1x3 k=1 filter=2");
    pretune_op *op = op_of(answer, 0);
    run_on_host_data(op, (void *[]){unused, dw, unused});
    cr_assert(dw[0] == 0 && dw[1] == 0);
    cr_assert_eq(stat_of("workers_started"), 0);
    pretune_op_destroy(op);
    pretune_answer_free(answer);
}

static void expect_ones_convolved(const pretune_answer *answer, bool from_plan)
{
    float ones[54];
    float y[8];
    pretune_op *op = op_of(answer, 0);

    cr_assert_eq(pretune_op_used_stored_plan(op), from_plan);
    count_up(ones, 54, 1, 0);
    run_on_host_data(op, (void *[]){ones, ones, y});
    cr_assert_arr_eq(y, ((float[]){12, 12, 18, 18, 12, 12, 18, 18}), sizeof y);
    pretune_op_destroy(op);
}

Test(running, a_stored_plan_is_used_and_a_broken_one_is_not)
{
    require_gpu(NULL);
    pretune_answer_free(ask_for_all("conv_forward " KNOWN_CONV));
    pretune_answer *answer = ask_for_all("conv_forward " KNOWN_CONV);
    cr_assert_eq(stat_of("plan_hits"), 1);
    expect_ones_convolved(answer, true);

    /* The worker's GPU is always its ordinal 0, and a client's need not be. */
    pretune_answer moved = *answer;
    char *plan = (char *)format("%s", (const char *)answer->plan);
    char *ordinal = strstr(plan, "\"cudaDeviceId\":0");
    if (ordinal)
        ordinal[strlen("\"cudaDeviceId\":")] = '5';
    moved.plan = plan;
    expect_ones_convolved(&moved, true);

    plan[0] = '!';
    expect_ones_convolved(&moved, false);
    pretune_answer_free(answer);
}

Test(running, foreign_answers_and_bad_buffers_are_refused)
{
    static char aligned[64] __attribute__((aligned(32)));
    pretune_op *op;

    require_gpu(NULL);
    pretune_answer *answer = ask_for_all("conv_forward " KNOWN_CONV);
    pretune_environment elsewhere = *answer->environment;
    pretune_answer foreign = *answer;
    foreign.environment = &elsewhere;
    elsewhere.cudnn_id = "another";
    cr_assert_eq(pretune_op_create(the_gpu(), &foreign, 0, &op), PRETUNE_INVALID);
    assert_contains(pretune_gpu_error(), "another build");
    elsewhere.sm_count++;
    cr_assert_eq(pretune_op_create(the_gpu(), &foreign, 0, &op), PRETUNE_INVALID);
    assert_contains(pretune_gpu_error(), "SMs");

    op = op_of(answer, 0);
    cr_assert_eq(pretune_op_run(op, (void *[]){aligned, aligned + 4, aligned}, NULL, NULL),
                 PRETUNE_INVALID);
    assert_contains(pretune_gpu_error(), "buffer 1");
    pretune_op_destroy(op);
    pretune_answer_free(answer);
}

Test(running, the_example_prints_the_known_answer)
{
    require_gpu(NULL);
    struct run run = RUN(in_build("examples/conv"));
    assert_exit(run, 0);
    assert_contains(run.out, "12 12 18 18 12 12 18 18\n");
}
