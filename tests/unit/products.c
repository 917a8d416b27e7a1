/* The checks of matrix products: how their sums are rounded, their scaled form, and cuBLASLt's
 * flags. */
#include <cublasLt.h>
#include <math.h>

#include "daemon/worker/families/cublaslt_flags.h"
#include "daemon/worker/reference/scaled_product.h"
#include "daemon/worker/reference/views.h"
#include "proto/result/candidate.h"
#include "proto/types/matmul.h"
#include "tests/support/host_data.h"
#include "tests/unit/helpers.h"

#define SIDE 32
#define TENSOR_CORE_TERMS 16 /* that are added at once */
#define SEEDS 3

/* How a kernel adds up. */
struct method {
    enum dtype accumulator;
    int parts;               /* the sum is split into these */
    enum dtype part_dtype;   /* in which they are stored */
    bool stores_before_bias; /* the sum is rounded to the output's type first */
};

static struct problem square_product(const char *words)
{
    char line[128];

    snprintf(line, sizeof line, "matmul m=%d n=%d %s", SIDE, SIDE, words);
    return parsed(line);
}

static double nearest(double value, enum dtype dtype)
{
    int exponent;

    frexp(value, &exponent);
    int shift = dtypes[dtype].mantissa_bits + 1 - exponent;
    return ldexp(nearbyint(ldexp(value, shift)), -shift);
}

static double add_up(const struct reference *product, int64_t element, struct method method)
{
    struct coordinates at = reference_coordinates(product, element);
    int64_t part_terms = product->term_count / method.parts;
    double total = 0;
    double part = 0;

    for (int64_t term = 1; term <= product->term_count; term++) {
        part += reference_term(product, &at, term - 1);
        if (term % TENSOR_CORE_TERMS == 0)
            part = nearest(part, method.accumulator);
        if (term % part_terms == 0) {
            total += nearest(part, method.part_dtype);
            part = 0;
        }
    }
    return total;
}

/* The accuracy of a kernel with no notes that works by that method. */
static enum accuracy judge(const char *words, struct method method, uint64_t seed)
{
    struct problem problem = square_product(words);
    const struct graph *graph = &problem.graph;
    struct host_data data = host_data_new(graph, DATA_RANDOM, seed);
    struct view views[MAX_TENSORS] = {0};

    host_data_expect(&data, false);
    for (int i = 0; i < graph->tensor_count; i++)
        views[i] = view_of(&graph->tensors[i], data.buffers[i]);
    struct reference product = reference_of(graph, graph->operations, 0, views);
    struct view c = view_of(&graph->tensors[MATMUL_C], data.buffers[MATMUL_C]);
    struct view bias = view_of(&graph->tensors[MATMUL_BIAS], data.buffers[MATMUL_BIAS]);
    enum dtype output = graph->tensors[MATMUL_C].dtype;
    for (int64_t i = 0; i < tensor_elements(&graph->tensors[MATMUL_C]); i++) {
        double value = add_up(&product, i, method);
        value = method.stores_before_bias ? nearest(value, output) : value;
        value += graph_has_operation(graph, OP_ADD) ? view_value(&bias, i % SIDE) : 0;
        view_set_bits(&c, i, number_encode(&c.format, nearest(value, output)));
    }
    enum accuracy accuracy = host_data_compare(&data, 0).accuracy;
    host_data_free(&data);
    return accuracy;
}

Test(products, narrow_sums_never_pass_as_accurate_and_right_ones_always_do)
{
    static const struct {
        const char *words;
        struct method method;
        bool is_right;
    } cases[] = {
        {"k=16 dtype=f16", {DTYPE_F32, 1, DTYPE_F32, false}, true},
        {"k=384 dtype=f16", {DTYPE_F32, 1, DTYPE_F32, false}, true},
        {"k=4096 dtype=bf16", {DTYPE_F32, 16, DTYPE_F32, false}, true},
        {"k=64 dtype=bf16 epilogue=bias", {DTYPE_F32, 1, DTYPE_F32, true}, true},
        {"k=1024 dtype=f16 epilogue=bias", {DTYPE_F32, 1, DTYPE_F32, true}, true},
        {"k=384 dtype=f16 compute=f16", {DTYPE_F16, 1, DTYPE_F16, false}, true},
        {"k=32 dtype=f16", {DTYPE_F16, 1, DTYPE_F16, false}, false},
        {"k=128 dtype=f16", {DTYPE_F16, 1, DTYPE_F16, false}, false},
        {"k=384 dtype=f16", {DTYPE_F16, 1, DTYPE_F16, false}, false},
        {"k=384 dtype=f16 epilogue=bias", {DTYPE_F16, 1, DTYPE_F16, false}, false},
        {"k=4096 dtype=bf16", {DTYPE_F32, 2, DTYPE_BF16, false}, false},
        {"k=4096 dtype=bf16", {DTYPE_F32, 4, DTYPE_BF16, false}, false},
        {"k=4096 dtype=bf16", {DTYPE_F32, 32, DTYPE_BF16, false}, false},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        for (uint64_t seed = 1; seed <= SEEDS; seed++) {
            enum accuracy accuracy = judge(cases[i].words, cases[i].method, 100 * seed);
            cr_expect_eq(accuracy == ACCURATE, cases[i].is_right, "case %zu: %d", i, accuracy);
        }
    }
}

Test(products, the_scaled_form_adds_c_before_the_bias_and_the_activation)
{
    struct problem problem = parsed("matmul m=2 n=1 k=2 epilogue=bias_relu");
    struct scaled_product scaled;
    float d[2];
    float alpha;
    float beta;

    scaled_product_of(&problem.graph, &scaled);
    struct host_data data = {&scaled.graph, .buffers = {(float[]){1, 2, 3, 4}, (float[]){4, 8}, d,
                                                        (float[]){1, 2}, (float[]){8, 40}}};
    host_data_evaluate(&data);
    expected_free(&data.expected[MATMUL_C]);
    memcpy(&alpha, &scaled.alpha_bits, sizeof alpha);
    memcpy(&beta, &scaled.beta_bits, sizeof beta);

    cr_expect(alpha == 0.75F && beta == -1.25F && scaled.c_index == MATMUL_BIAS + 1);
    cr_expect_eq(d[0], 0.75F * 28 - 1.25F * 8 + 1);
    cr_expect_eq(d[1], 0); /* 0.75 * 40 - 1.25 * 40 + 2 is negative */
}

Test(products, both_scales_of_fp8_multiply_the_product_and_not_c)
{
    struct scaled_product scaled;
    struct problem problem = parsed("matmul m=1 n=1 k=1 dtype=e4m3 out_dtype=f32");
    float d = 0;

    scaled_product_of(&problem.graph, &scaled);
    /* These two bytes are 2 and 4. */
    struct host_data data = {&scaled.graph, .buffers = {(uint8_t[]){0x40}, (uint8_t[]){0x48}, &d,
                                                        (float[]){4}, (float[]){3}, (float[]){5}}};
    host_data_evaluate(&data);
    expected_free(&data.expected[MATMUL_C]);
    cr_expect_eq(d, 0.75F * 3 * 5 * 8 - 1.25F * 4);
}

Test(products, the_factors_are_in_the_type_that_cublaslt_reads)
{
    static const struct {
        const char *problem;
        uint64_t alpha_bits;
        uint64_t beta_bits;
    } cases[] = {
        {"matmul m=4 n=4 k=4 dtype=bf16", 0x3f400000, 0xbfa00000},
        {"matmul m=4 n=4 k=4 dtype=f16 compute=f16", 0x3a00, 0xbd00},
        {"matmul m=4 n=4 k=4 dtype=f64", 0x3fe8000000000000, 0xbff4000000000000},
        {"matmul m=4 n=4 k=4 dtype=i8", 1, 1},
        {"matmul m=4 n=4 k=4 dtype=i8 out_dtype=i8", 0x3f400000, 0xbfa00000},
    };
    struct scaled_product scaled;

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct problem problem = parsed(cases[i].problem);
        scaled_product_of(&problem.graph, &scaled);
        cr_expect(scaled.alpha_bits == cases[i].alpha_bits &&
                      scaled.beta_bits == cases[i].beta_bits,
                  "%s", cases[i].problem);
    }
}

#define FLAGS(input, accumulator)                  \
    (CUBLASLT_NUMERICAL_IMPL_FLAGS_INPUT_##input | \
     CUBLASLT_NUMERICAL_IMPL_FLAGS_ACCUMULATOR_##accumulator)

Test(products, an_algo_whose_flags_name_a_narrower_type_is_refused)
{
    static const struct {
        const char *words;
        uint64_t flags;
        const char *refusal;
        bool tf32;
    } cases[] = {
        {"k=65536", FLAGS(32F, 32F), NULL, false},
        {"k=65536", FLAGS(TF32, 32F), NULL, true},
        {"k=65536", FLAGS(TF32, 32F), "multiplies in TF32", false},
        {"k=65536", FLAGS(16BF, 32F), "multiplies in bf16", true},
        {"k=64 dtype=f16", FLAGS(32F, 32F), NULL, false},
        {"k=64 dtype=f16", FLAGS(16F, 16F), "adds up in f16", false},
        {"k=64 dtype=f16 compute=f16", FLAGS(16F, 16F), NULL, false},
        {"k=64 dtype=f64", FLAGS(64F, 32F), "adds up in f32", false},
        {"k=64 dtype=e4m3 b_dtype=e5m2", FLAGS(8F_E5M2, 32F), NULL, false},
        {"k=64 dtype=i8", FLAGS(8I, 32I), NULL, false},
        {"k=64 dtype=f64", 0, NULL, false},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct problem problem = square_product(cases[i].words);
        struct error error = {STATUS_OK, ""};
        bool fits = lt_flags_check(&problem.graph, cases[i].tf32, cases[i].flags, &error);
        cr_expect(cases[i].refusal ? !fits && strstr(error.message, cases[i].refusal) : fits,
                  "case %zu: %s", i, error.message);
    }
}
