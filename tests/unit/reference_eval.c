/* The reference of whole graphs, against each type's definition written out by its buffers' names.
 */
#include <math.h>

#include "daemon/worker/reference/views.h"
#include "proto/types/sparse.h"
#include "tests/support/graphs.h"
#include "tests/support/host_data.h"
#include "tests/unit/helpers.h"

/* The convolutions are 1x1, from C channels to K. In the order of elements, each image has C
 * planes of PLANE. */
#define N 3
#define C 4
#define K 2
#define PLANE 6
#define X "x=3x4x2x3 dtype=f32"
#define CONV X " k=2 filter=1"

static struct problem problem;
static struct host_data data;

static void tear_down(void)
{
    host_data_free(&data);
}

TestSuite(reference_eval, .fini = tear_down);

static void evaluate(const char *line)
{
    host_data_free(&data);
    problem = parsed(line);
    data = host_data_new(&problem.graph, DATA_RANDOM, 7);
    host_data_evaluate(&data);
}

static double at(const char *name, int index)
{
    return host_data_at(&data, name, index);
}

static void expect_at(const char *name, int index, double value)
{
    cr_assert_leq(fabs(at(name, index) - value), 1e-5 * (1 + fabs(value)), "%s[%d] is %g, not %g",
                  name, index, at(name, index), value);
}

/* In a tensor of `channels`, the place of a channel at one of the N * PLANE pixels. */
static int place(int pixel, int channel, int channels)
{
    return (pixel / PLANE * channels + channel) * PLANE + pixel % PLANE;
}

static double activated(int pixel, int c)
{
    return fmax(at("x", place(pixel, c, C)) * at("scale", c) + at("bias", c), 0);
}

Test(reference_eval, convolution_with_statistics)
{
    evaluate("scale_bias_relu_conv_bnstats " CONV);
    for (int k = 0; k < K; k++) {
        double sum = 0;
        double squared_sum = 0;
        for (int pixel = 0; pixel < N * PLANE; pixel++) {
            double y = 0;
            for (int c = 0; c < C; c++)
                y += activated(pixel, c) * at("w", k * C + c);
            expect_at("y", place(pixel, k, K), y);
            sum += y;
            squared_sum += y * y;
        }
        cr_assert_gt(squared_sum, 0);
        expect_at("sum", k, sum);
        expect_at("squared_sum", k, squared_sum);
    }
}

Test(reference_eval, weight_gradient_after_an_activation)
{
    evaluate("bn_act_wgrad " CONV);
    for (int i = 0; i < K * C; i++) {
        double dw = 0;
        for (int pixel = 0; pixel < N * PLANE; pixel++)
            dw += activated(pixel, i % C) * at("dy", place(pixel, i / C, K));
        expect_at("dw", i, dw);
    }
}

Test(reference_eval, finalized_statistics_normalize)
{
    evaluate("bn_finalize c=4 dtype=f32");
    double count = at("count", 0);
    double decay = at("decay", 0);
    for (int c = 0; c < C; c++) {
        double mean = at("sum", c) / count;
        double squares = at("squared_sum", c) - count * mean * mean;
        double std = sqrt(squares / count + at("epsilon", 0));
        expect_at("saved_mean", c, mean);
        expect_at("saved_inv_std", c, 1 / std);
        expect_at("next_mean", c, at("running_mean", c) + decay * (mean - at("running_mean", c)));
        expect_at("next_variance", c,
                  at("running_variance", c) +
                      decay * (squares / (count - 1) - at("running_variance", c)));
        expect_at("equivalent_scale", c, at("scale", c) / std);
        expect_at("bias", c, at("equivalent_scale", c) * mean + at("equivalent_bias", c));
    }
}

Test(reference_eval, the_pointwise_types)
{
    evaluate("scale_bias_add_relu " X);
    for (int i = 0, c = 0; i < N * C * PLANE; c = ++i / PLANE % C)
        expect_at("y", i, fmax(at("x", i) * at("scale", c) + at("bias", c) + at("x2", i), 0));
    evaluate("scale_bias_add_relu dual=yes " X);
    for (int i = 0, c = 0; i < N * C * PLANE; c = ++i / PLANE % C)
        expect_at("y", i,
                  fmax(at("x", i) * at("scale", c) + at("bias", c) + at("x2", i) * at("scale2", c) +
                           at("bias2", c),
                       0));
    evaluate("dbn_apply dual=yes " X);
    for (int i = 0, c = 0; i < N * C * PLANE; c = ++i / PLANE % C) {
        expect_at("dx", i, at("a", c) * at("dy", i) + at("b", c) * at("x", i) + at("c", c));
        expect_at("dx2", i, at("a2", c) * at("dy", i) + at("b2", c) * at("x2", i) + at("c2", c));
    }
    evaluate("batchnorm_inference " X);
    for (int i = 0, c = 0; i < N * C * PLANE; c = ++i / PLANE % C)
        expect_at("y", i,
                  (at("x", i) - at("mean", c)) * at("inv_std", c) * at("scale", c) + at("bias", c));
}

Test(reference_eval, convolution_with_residual_bias_and_activation)
{
    evaluate("conv_bias_activation residual_scale=0.5 activation=tanh " CONV);
    for (int i = 0; i < N * PLANE * K; i++) {
        double y = 0.5 * at("residual", place(i / K, i % K, K)) + at("bias", i % K);
        for (int c = 0; c < C; c++)
            y += at("x", place(i / K, c, C)) * at("w", i % K * C + c);
        expect_at("y", place(i / K, i % K, K), tanh(y));
    }
}

/* Of the second batch norm, if the suffix is "2". */
static double of_norm(const char *name, const char *suffix, int index)
{
    char full[16];

    snprintf(full, sizeof full, "%s%s", name, suffix);
    return at(full, index);
}

static double normalized(const char *suffix, int pixel, int c)
{
    return (of_norm("x", suffix, place(pixel, c, C)) - of_norm("mean", suffix, c)) *
           of_norm("inv_std", suffix, c);
}

/* A dy + B x + C must be the textbook gradient of a batch norm. */
static void expect_norm_gradients(const char *suffix, int c)
{
    double dbeta = 0;
    double dgamma = 0;

    for (int pixel = 0; pixel < N * PLANE; pixel++) {
        dbeta += at("dx", place(pixel, c, C));
        dgamma += at("dx", place(pixel, c, C)) * normalized(suffix, pixel, c);
    }
    cr_expect_leq(fabs(of_norm("dbeta", suffix, c) - dbeta) +
                      fabs(of_norm("dgamma", suffix, c) - dgamma),
                  1e-5);
    for (int pixel = 0; pixel < N * PLANE; pixel++) {
        double dy = at("dx", place(pixel, c, C));
        double textbook = of_norm("gamma", suffix, c) * of_norm("inv_std", suffix, c) *
                          (dy - (dbeta + normalized(suffix, pixel, c) * dgamma) / (N * PLANE));
        cr_assert_leq(fabs(of_norm("a", suffix, c) * dy +
                           of_norm("b", suffix, c) * of_norm("x", suffix, place(pixel, c, C)) +
                           of_norm("c", suffix, c) - textbook),
                      1e-5);
    }
}

Test(reference_eval, data_gradient_through_a_relu_and_batch_norms)
{
    for (int dual = 0; dual < 2; dual++) {
        evaluate(dual ? "dgrad_drelu_bn_bwd_weight dual=yes " CONV
                      : "dgrad_drelu_bn_bwd_weight add=yes residual=yes " CONV);
        for (int i = 0; i < N * PLANE * C; i++) {
            int pixel = i / C;
            int c = i % C;
            double gradient = dual ? 0 : at("add", place(pixel, c, C));
            double mask = normalized("", pixel, c) * at("gamma", c) + at("beta", c) +
                          (dual ? normalized("2", pixel, c) * at("gamma2", c) + at("beta2", c)
                                : at("residual", place(pixel, c, C)));
            for (int k = 0; k < K; k++)
                gradient += at("dy", place(pixel, k, K)) * at("w", k * C + c);
            expect_at("dx", place(pixel, c, C), mask > 0 ? gradient : 0);
        }
        for (int c = 0; c < C; c++)
            expect_norm_gradients(dual ? "2" : "", c);
    }
}

static void pool(const char *line, float *large, float *small, int8_t *index)
{
    struct problem read = parsed(line);
    struct host_data given = {&read.graph, .buffers = {large, small, index}};

    host_data_evaluate(&given);
    memset(given.buffers, 0, sizeof given.buffers);
    host_data_free(&given);
}

#define WINDOW "x=1x1x2x3 window=2 stride=2 pad=0x1 post_pad=0"

/* The windows are . 1 / . -4 and 6 2 / 3 9. */
Test(reference_eval, pooling_and_its_gradient)
{
    float x[] = {1, 6, 2, -4, 3, 9};
    float dx[6];
    float y[2];
    int8_t index[2];

    pool("pooling_forward " WINDOW, x, y, index);
    cr_expect(y[0] == 1 && y[1] == 9 && index[0] == 1 && index[1] == 3);
    pool("pooling_backward " WINDOW, dx, y, index);
    cr_expect_arr_eq(dx, ((float[]){1, 0, 0, 0, 0, 9}), sizeof dx);
    pool("pooling_forward mode=average " WINDOW, x, y, NULL);
    cr_expect(y[0] == -0.75F && y[1] == 5);
    pool("pooling_forward mode=average_unpadded " WINDOW, x, y, NULL);
    cr_expect(y[0] == -1.5F && y[1] == 5);
    pool("pooling_backward mode=average_unpadded " WINDOW, dx, y, NULL);
    cr_expect_arr_eq(dx, ((float[]){-0.75F, 1.25F, 1.25F, -0.75F, 1.25F, 1.25F}), sizeof dx);
}

Test(reference_eval, a_test_index_never_points_into_the_padding)
{
    double lost = 0;

    evaluate("pooling_backward x=2x4x5x5 window=3 stride=2 pad=2");
    for (int i = 0; i < 2 * 4 * 4 * 4; i++)
        lost += at("dy", i);
    for (int i = 0; i < 2 * 4 * 5 * 5; i++)
        lost -= at("dx", i);
    cr_expect_leq(fabs(lost), 1e-4);
}

Test(reference_eval, sparse_forms_add_into_what_was_there)
{
    static const char *const lines[] = {[SPARSE_NN] = "gather_gemm_scatter_f32_nn rows=1 k=4 n=2",
                                        [SPARSE_NT] = "gather_gemm_scatter_f32_nt rows=1 k=4 n=2",
                                        [SPARSE_TN] = "gather_gemm_scatter_f32_tn rows=1 k=4 n=2"};
    static double d[2048 * K];

    for (int form = SPARSE_NN; form <= SPARSE_TN; form++) {
        problem = parsed(lines[form]);
        int count = (int)tensor_elements(graph_output(&problem.graph));
        host_data_free(&data);
        data = host_data_new(&problem.graph, DATA_RANDOM, 7);
        for (int i = 0; i < count; i++)
            d[i] = at("d", i);
        for (int i = 0; i < sparse_shape_of(&problem.graph).typical_rows * C * K; i++) {
            int to = (int)at("scatter", i / (C * K));
            int k = i / K % C;
            int n = i % K;
            d[(form == SPARSE_TN ? k : to) * K + n] +=
                at("a", (int)at("gather", i / (C * K)) * C + k) *
                at("b", form == SPARSE_NN   ? k * K + n
                        : form == SPARSE_NT ? n * C + k
                                            : to * K + n);
        }
        host_data_evaluate(&data);
        for (int i = 0; i < count; i++)
            expect_at("d", i, d[i]);
    }
}

Test(reference_eval, a_rulebook_s_rows_are_distinct_and_its_neighbours_out_of_order)
{
    bool gathered[2048] = {false};
    int leaps = 0;

    evaluate("gather_gemm_scatter_f16_nn rows=1 k=1 n=1");
    for (int i = 1; i < sparse_shape_of(&problem.graph).typical_rows; i++) {
        cr_assert(at("scatter", i) > at("scatter", i - 1) && at("scatter", i) < 2048);
        cr_assert(at("gather", i) < 2048 && !gathered[(int)at("gather", i)]);
        gathered[(int)at("gather", i)] = true;
        leaps += fabs(at("gather", i) - at("gather", i - 1)) > 16;
    }
    cr_expect(leaps > 50 && leaps < 100, "%d", leaps);
}

/* The reference's own values pass, and each output is caught with one element slightly off. */
static void expect_each_output_checked(void)
{
    cr_assert_eq(host_data_compare(&data, 0).accuracy, ACCURATE);
    for (int i = 0; i < graph_buffer_count(data.graph); i++) {
        struct view view = view_of(&data.graph->tensors[i], data.buffers[i]);
        int64_t element = 0;
        if (!graph_is_output(data.graph, i))
            continue;
        while (data.expected[i].scales[element] == INFINITY)
            element++;
        int64_t offset = view_offset(&view, element);
        uint64_t bits = view_bits(&view, offset);
        double value = view_value(&view, offset);
        double step = view.format.mantissa_bits
                          ? 0.1 * (fabs(value) + fmax(data.expected[i].scales[element], 0.5))
                          : 1;
        view_set_bits(&view, offset, number_encode(&view.format, value + step));
        cr_expect_eq(host_data_compare(&data, 0).accuracy, WRONG, "%s",
                     data.graph->tensors[i].name);
        view_set_bits(&view, offset, bits);
    }
}

Test(reference_eval, every_output_is_checked)
{
    static const char *const lines[] = {
        "scale_bias_relu_conv_bnstats x=2x8x5x5 k=8 filter=3",
        "dgrad_drelu_bn_bwd_weight x=2x8x5x5 k=8 filter=3 add=yes dual=yes",
        "bn_finalize c=8",
        "dbn_apply x=2x8x5x5 dual=yes",
        "pooling_forward x=2x8x6x6 window=3 dtype=f16",
    };

    for (size_t i = 0; i < COUNT_OF(lines); i++) {
        evaluate(lines[i]);
        expect_each_output_checked();
    }
    for (int i = 0; i < SAMPLE_COUNT; i++) {
        host_data_free(&data);
        graphs_sample((enum sample_graph)i, &problem.graph);
        data = host_data_new(&problem.graph, DATA_RANDOM, 7);
        host_data_evaluate(&data);
        expect_each_output_checked();
    }
}

Test(reference_eval, either_side_of_a_relu_s_corner_is_right_but_only_there)
{
    int forgiven = 0;

    evaluate("dgrad_drelu_bn_bwd_weight x=8x16x8x8 k=8 filter=1");
    const struct expected *dx = &data.expected[0];
    for (int64_t i = 0; i < dx->sampling.sample_count; i++)
        forgiven += dx->scales[i] == INFINITY;
    cr_expect(forgiven > 0 && forgiven < dx->sampling.sample_count / 50, "%d", forgiven);
}

Test(reference_eval, a_long_sum_after_an_activation_is_checked_on_whole_numbers)
{
    double largest = 0;

    problem = parsed("bn_act_wgrad x=16x8x56x56 k=2 filter=1");
    cr_assert(tolerance_requires_exact_data(&problem.graph, 0));
    data = host_data_new(&problem.graph, DATA_EXACT, 7);
    host_data_evaluate(&data);
    for (int i = 0; i < 16; i++) {
        cr_assert_eq(at("dw", i), round(at("dw", i)));
        largest = fmax(largest, fabs(at("dw", i)));
    }
    cr_expect(largest > 10 && largest < 256, "%g", largest);
}

Test(reference_eval, only_a_residual_scaled_by_zero_is_tried_undefined)
{
    problem = parsed("conv_bias_activation residual=yes " CONV);
    cr_expect(!test_data_has_undefined(&problem.graph));
    problem = parsed("conv_bias_activation residual_scale=0 " CONV);
    cr_expect(test_data_has_undefined(&problem.graph));
    data = host_data_new(&problem.graph, DATA_UNDEFINED, 7);
    host_data_evaluate(&data);
    cr_expect(isnan(*(float *)data.buffers[4]));
    cr_expect_eq(host_data_compare(&data, 0).accuracy, ACCURATE);
}
