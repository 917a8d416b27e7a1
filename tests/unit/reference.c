/* The reference, run on the host, and the rules for comparing with it. */
#include <math.h>
#include <stdlib.h>

#include "daemon/worker/reference/views.h"
#include "proto/result/candidate.h"
#include "tests/support/host_data.h"
#include "tests/unit/helpers.h"

#define ROOM 4096

/* Writes the output where its strides say. */
static void evaluate(const char *line, float *first, float *second, float *third)
{
    struct problem problem = parsed(line);
    struct host_data data = {&problem.graph, .buffers = {first, second, third}};

    host_data_evaluate(&data);
    expected_free(&data.expected[graph_output_index(&problem.graph)]);
}

Test(reference, the_known_answers)
{
    const char *line = "conv_forward x=1x3x4x4 k=2 filter=3x3 pad=1 stride=2x1 dilation=1x2";
    float ones[54];
    float counting[54];
    float y[8];

    for (int i = 0; i < 54; i++) {
        ones[i] = 1;
        counting[i] = (float)i;
    }
    evaluate(line, ones, ones, y);
    cr_expect_arr_eq(y, ((float[]){12, 12, 18, 18, 12, 12, 18, 18}), sizeof y);
    evaluate(line, counting, counting, y);
    cr_expect_arr_eq(y, ((float[]){4794, 4386, 8199, 7506, 11274, 10542, 20835, 19656}), sizeof y);
}

Test(reference, flipping_uneven_padding_and_groups)
{
    float y[3];

    evaluate("conv_forward x=1x1x3 k=1 filter=2 pad=1 post_pad=0 mode=convolution",
             (float[]){1, 2, 3}, (float[]){10, 1}, y);
    cr_expect_arr_eq(y, ((float[]){10, 21, 32}), sizeof y);
    evaluate("conv_forward x=1x3x1 k=3 filter=1 groups=3", (float[]){1, 2, 3}, (float[]){4, 5, 6},
             y);
    cr_expect_arr_eq(y, ((float[]){4, 10, 18}), sizeof y);
}

Test(reference, matmul_is_column_major)
{
    float c[4];

    evaluate("matmul m=2 n=2 k=3 trans=tn lda=4", (float[]){1, 2, 3, 99, 4, 5, 6},
             (float[]){1, 0, 2, 0, -1, 0}, c);
    cr_expect_arr_eq(c, ((float[]){7, 16, -2, -5}), sizeof c);
}

static double dot(const float *a, const float *b)
{
    double sum = 0;

    for (int i = 0; i < ROOM; i++)
        sum += (double)a[i] * b[i];
    return sum;
}

/* <conv(x, w), dy> = <x, dx> = <w, dw>, exactly with small integers. */
Test(reference, the_gradients_are_the_forward_pass_transposed)
{
    static const char *const shapes[] = {
        "x=2x4x7x6 k=6 filter=3x2 pad=1x0 post_pad=0x2 stride=2x1 dilation=1x2 groups=2 "
        "layout=nhwc",
        "x=2x3x4x5x6 k=2 filter=2x3x2 pad=1 stride=1x2x3 mode=convolution",
        "x=3x4x11 k=4 filter=3 stride=4 groups=4",
    };
    static float inputs[3][ROOM];
    static float outputs[3][ROOM];
    char line[256];

    for (size_t s = 0; s < COUNT_OF(shapes); s++) {
        memset(outputs, 0, sizeof outputs);
        for (size_t i = 0; i < 3 * (size_t)ROOM; i++)
            inputs[i % 3][i / 3] = (float)(number_hash(i + s) % 7) - 3;
        snprintf(line, sizeof line, "conv_backward_data %s", shapes[s]);
        evaluate(line, outputs[0], inputs[1], inputs[2]);
        snprintf(line, sizeof line, "conv_backward_filter %s", shapes[s]);
        evaluate(line, inputs[0], outputs[1], inputs[2]);
        snprintf(line, sizeof line, "conv_forward %s", shapes[s]);
        evaluate(line, inputs[0], inputs[1], outputs[2]);
        cr_expect_neq(dot(inputs[2], outputs[2]), 0);
        cr_expect_eq(dot(inputs[0], outputs[0]), dot(inputs[2], outputs[2]));
        cr_expect_eq(dot(inputs[1], outputs[1]), dot(inputs[2], outputs[2]));
    }
}

Test(reference, numbers_decode_and_encode)
{
    static const struct {
        enum dtype dtype;
        uint64_t bits;
        double value;
    } cases[] = {
        {DTYPE_F16, 0xc100, -2.5},        {DTYPE_F16, 0x7bff, 65504},
        {DTYPE_F16, 0x0001, 0x1p-24},     {DTYPE_BF16, 0x3fc0, 1.5},
        {DTYPE_F32, 0x3e200000, 0.15625}, {DTYPE_F64, 0xbff8000000000000, -1.5},
        {DTYPE_E4M3, 0x7e, 448},          {DTYPE_E4M3, 0x81, -0x1p-9},
        {DTYPE_E5M2, 0x7b, 57344},        {DTYPE_I8, 0x81, -127},
        {DTYPE_I32, 0xfffffffe, -2},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct number_format format = number_format_of(cases[i].dtype);
        cr_expect(number_is_finite(&format, cases[i].bits));
        cr_expect_eq(number_decode(&format, cases[i].bits), cases[i].value, "case %zu", i);
        cr_expect_eq(number_encode(&format, cases[i].value), cases[i].bits, "case %zu", i);
        cr_expect(format.mantissa_bits == 0 ||
                  !number_is_finite(&format, number_all_bits(&format)));
    }
}

Test(reference, samples_are_distinct_and_hold_both_ends)
{
    static const struct sampling cases[] = {
        {1, 1}, {7, 7}, {256, 257}, {256, 9408}, {65536, INT64_C(1) << 47}};

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct sampling s = cases[i];
        int64_t widest_gap = 0;
        cr_assert_eq(sampling_index(s, 0), 0);
        cr_assert_eq(sampling_index(s, s.sample_count - 1), s.element_count - 1);
        for (int64_t sample = 1; sample < s.sample_count; sample++) {
            int64_t gap = sampling_index(s, sample) - sampling_index(s, sample - 1);
            widest_gap = gap <= 0 ? INT64_MAX : gap > widest_gap ? gap : widest_gap;
        }
        cr_assert_leq(widest_gap, 3 * (s.element_count / s.sample_count + 1));
    }
}

Test(tolerance, depends_on_the_type_and_the_method)
{
    static const struct {
        const char *problem;
        double deviation;
        uint32_t notes;
        enum accuracy accuracy;
    } cases[] = {
        {"matmul m=1 n=1 k=1024 dtype=f16", 2.5e-4, 0, ACCURATE},
        {"matmul m=1 n=1 k=1024 dtype=f16", 1e-3, 0, ACCURATE_AS_REDUCED},
        {"matmul m=1 n=1 k=1024 dtype=f16", 1e-3, NOTE_REDUCED_PRECISION, ACCURATE},
        {"matmul m=1 n=1 k=1024 dtype=f16", 1.0 / 32, 0, WRONG}, /* one term left out */
        {"matmul m=1 n=1 k=1024 dtype=f16", NAN, NOTE_REDUCED_PRECISION, WRONG},
        {"matmul m=1 n=1 k=1024 dtype=f16", 0.2, NOTE_REDUCED_PRECISION, IMPRECISE},
        {"matmul m=1 n=1 k=1024 dtype=f16", 0.9, NOTE_REDUCED_PRECISION, WRONG},
        {"matmul m=1 n=1 k=1024 dtype=bf16", 0.07, NOTE_REDUCED_PRECISION, IMPRECISE},
        {"matmul m=1 n=1 k=200704 dtype=bf16", 0.06, 0, DOUBTFUL},
        {"matmul m=1 n=1 k=200704 dtype=bf16", 0.4, 0, WRONG},
        {"matmul m=1 n=1 k=1024", 1e-6, 0, ACCURATE},
        {"matmul m=1 n=1 k=1024", 1e-3, 0, ACCURATE_AS_TF32},
        {"matmul m=1 n=1 k=1024", 1e-3, NOTE_TF32, ACCURATE},
        {"matmul m=1 n=1 k=1024 compute=f32", 1e-3, 0, IMPRECISE},
        {"matmul m=1 n=1 k=1024 dtype=f64", 1e-9, 0, WRONG},
        {"matmul m=1 n=1 k=1024 dtype=i8", 0, 0, ACCURATE},
        {"matmul m=1 n=1 k=1024 dtype=i8", 1e-3, 0, WRONG},
    };
    double values[] = {0.5, -1, 0.25};
    struct expected expected = {{3, 3}, values, (double[]){1, 1, 1}};

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct problem problem = parsed(cases[i].problem);
        double actual[] = {0.5, -1, 0.25 + cases[i].deviation};
        struct rounding rounding =
            tolerance_rounding_of(&problem.graph, graph_output_index(&problem.graph));
        struct comparison result =
            tolerance_compare(&rounding, cases[i].notes, false, &expected, actual);
        cr_expect_eq(result.accuracy, cases[i].accuracy, "case %zu", i);
        cr_expect(result.accuracy == ACCURATE || result.worst == 2);
    }
}

Test(tolerance, a_long_sum_is_checked_on_exact_data_too)
{
    struct problem product = parsed("matmul m=512 n=8 k=500000 dtype=f16");
    struct problem brief = parsed("matmul m=512 n=8 k=512 dtype=f16");
    struct problem precise = parsed("matmul m=512 n=8 k=500000 dtype=f64");
    struct expected expected = {{2, 2}, (double[]){-31, 12}, (double[]){32, 32}};
    struct rounding rounding =
        tolerance_rounding_of(&product.graph, graph_output_index(&product.graph));

    cr_expect(tolerance_requires_exact_data(&product.graph, 0));
    cr_expect(!tolerance_requires_exact_data(&product.graph, NOTE_FFT));
    cr_expect(!tolerance_requires_exact_data(&brief.graph, 0));
    cr_expect(!tolerance_requires_exact_data(&precise.graph, 0));
    cr_expect_eq(tolerance_compare(&rounding, 0, true, &expected, (double[]){-31, 12}).accuracy,
                 ACCURATE);
    cr_expect_eq(
        tolerance_compare(&rounding, NOTE_REDUCED_PRECISION, true, &expected, (double[]){-31, 11})
            .accuracy,
        WRONG);
}

/* With 256 samples, eight terms lost from a sum of 2^20 go unseen about one time in eight. */
Test(reference, a_long_sum_keeps_enough_samples_to_show_a_few_lost_terms)
{
    static const struct {
        const char *problem;
        int64_t samples;
    } cases[] = {
        {"matmul m=512 n=512 k=576", 65536},  {"matmul m=512 n=512 k=65536", 4096},
        {"matmul m=64 n=64 k=1048576", 1024}, {"matmul m=64 n=64 k=100000000", 256},
        {"matmul m=4 n=4 k=1048576", 16},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct problem problem = parsed(cases[i].problem);
        cr_expect_eq(reference_eval_sampling(&problem.graph, problem.graph.operations).sample_count,
                     cases[i].samples, "%s", cases[i].problem);
    }
}
