/* The reference of attention, run on the host: its values, and what a comparison with it finds. */
#include <math.h>

#include "daemon/worker/reference/views.h"
#include "proto/types/attention.h"
#include "tests/support/host_data.h"
#include "tests/unit/helpers.h"

#define NUDGE 0x1p-20

/* Fewer key heads, other sizes for k and v, a mask, a shared bias and gaps. */
#define SMALL                                                                          \
    " q=2x4x5x8 kv_heads=2 kv_length=7 v_size=16 layout=bshd causal=yes bias=1x4x5x7 " \
    "k_strides=400,8,48,1 bias_strides=0,40,8,1"

/* Widens the problem to f64, so that rounding does not hide a small change. */
static struct graph in_f64(const char *line)
{
    struct graph graph = parsed(line).graph;

    for (int i = 0; i < graph.tensor_count; i++)
        graph.tensors[i].dtype = DTYPE_F64;
    return graph;
}

static double *element(const struct host_data *data, enum attention_role role, int64_t index)
{
    int tensor = attention_index(data->graph, role);
    struct view view = view_of(&data->graph->tensors[tensor], data->buffers[tensor]);

    return (double *)view.data + view_offset(&view, index);
}

static int64_t count_of(const struct host_data *data, enum attention_role role)
{
    return tensor_elements(attention_tensor(data->graph, role));
}

static void copy_role(struct host_data *to, const struct host_data *from, enum attention_role role)
{
    for (int64_t i = 0; i < count_of(to, role); i++)
        *element(to, role, i) = *element(from, role, i);
}

/* Returns the exponential of one score of SMALL. */
static double weight_of(const struct host_data *data, int batch, int head, int row, int column)
{
    double product = 0;

    for (int i = 0; i < 8; i++)
        product += *element(data, ATTENTION_Q, ((batch * 4 + head) * 5 + row) * 8 + i) *
                   *element(data, ATTENTION_K, ((batch * 2 + head / 2) * 7 + column) * 8 + i);
    return exp(*element(data, ATTENTION_SCALE, 0) * product +
               *element(data, ATTENTION_BIAS, (head * 5 + row) * 7 + column));
}

Test(attention_reference, the_forward_pass_follows_the_definition)
{
    struct graph graph = in_f64("attention_forward stats=yes" SMALL);
    struct host_data data = host_data_new(&graph, DATA_RANDOM, 1);

    host_data_evaluate(&data);
    for (int index = 0; index < count_of(&data, ATTENTION_O); index++) {
        int row = index / 16 % 5;
        int head = index / 80 % 4;
        int batch = index / 320;
        double weights = 0;
        double sum = 0;
        for (int column = 0; column <= row; column++) {
            double weight = weight_of(&data, batch, head, row, column);
            weights += weight;
            sum += weight * *element(&data, ATTENTION_V,
                                     ((batch * 2 + head / 2) * 7 + column) * 16 + index % 16);
        }
        cr_assert_float_eq(*element(&data, ATTENTION_O, index), sum / weights, 1e-12);
        cr_assert_float_eq(*element(&data, ATTENTION_STATS, index / 16), log(weights), 1e-12);
    }
    host_data_free(&data);
}

/* Returns the sum of o times do, whose gradient the backward pass computes. */
static double loss_of(struct host_data *forward, const struct host_data *backward)
{
    double loss = 0;

    host_data_evaluate(forward);
    for (int64_t i = 0; i < count_of(forward, ATTENTION_O); i++)
        loss += *element(forward, ATTENTION_O, i) * *element(backward, ATTENTION_DO, i);
    return loss;
}

Test(attention_reference, the_gradient_is_that_of_the_forward_pass)
{
    static const enum attention_role pairs[][2] = {{ATTENTION_Q, ATTENTION_DQ},
                                                   {ATTENTION_K, ATTENTION_DK},
                                                   {ATTENTION_V, ATTENTION_DV},
                                                   {ATTENTION_BIAS, ATTENTION_DBIAS}};
    struct graph graphs[] = {in_f64("attention_forward stats=yes" SMALL),
                             in_f64("attention_backward dbias=yes" SMALL)};
    struct host_data forward = host_data_new(&graphs[0], DATA_RANDOM, 1);
    struct host_data backward = host_data_new(&graphs[1], DATA_RANDOM, 2);
    double loss = loss_of(&forward, &backward);

    for (enum attention_role role = ATTENTION_Q; role <= ATTENTION_STATS; role++)
        copy_role(&backward, &forward, role);
    copy_role(&backward, &forward, ATTENTION_BIAS);
    host_data_evaluate(&backward);
    for (size_t i = 0; i < COUNT_OF(pairs); i++) {
        for (int64_t at = 0; at < count_of(&forward, pairs[i][0]); at += 3) {
            double *input = element(&forward, pairs[i][0], at);
            double original = *input;
            *input += NUDGE;
            double slope = (loss_of(&forward, &backward) - loss) / NUDGE;
            *input = original;
            cr_assert_float_eq(*element(&backward, pairs[i][1], at), slope, 1e-4, "%zu", i);
        }
    }
    host_data_free(&forward);
    host_data_free(&backward);
}

Test(attention_reference, a_bias_masks_some_keys_and_never_a_whole_row)
{
    struct graph graph =
        in_f64("attention_forward q=2x1x50x8 bias=2x1x50x50 bias_strides=2800,0,56,1");
    struct host_data data = host_data_new(&graph, DATA_RANDOM, 1);
    int masked = 0;

    for (int64_t i = 0; i < count_of(&data, ATTENTION_BIAS); i++) {
        bool is_masked = *element(&data, ATTENTION_BIAS, i) == -INFINITY;
        masked += is_masked;
        cr_assert(!is_masked || i % 50 > 0);
    }
    cr_expect(masked > 500 && masked < 750, "%d", masked);
    host_data_free(&data);
}

/* ---- What a comparison finds ---- */

static void change_nothing(struct graph *graph)
{
    (void)graph;
}

static void drop_mask(struct graph *graph)
{
    graph->operations[0].attention.causal = false;
}

static void lose_last_key(struct graph *graph)
{
    graph->tensors[ATTENTION_K].dims[2] = --graph->tensors[ATTENTION_V].dims[2];
}

static void read_first_key_head(struct graph *graph)
{
    graph->tensors[ATTENTION_V].strides[1] = 0;
}

static void share_bias_of_first_batch(struct graph *graph)
{
    graph->tensors[attention_index(graph, ATTENTION_BIAS)].strides[0] = 0;
}

static void read_q_as_packed(struct graph *graph)
{
    tensor_packed_strides(&graph->tensors[ATTENTION_Q], false, graph->tensors[ATTENTION_Q].strides);
}

/* Compares one output of a candidate that computes the changed graph, and whose other outputs are
 * right. */
static enum accuracy judge(const char *line, void (*change)(struct graph *),
                           enum attention_role role)
{
    struct graph graph = parsed(line).graph;
    struct graph changed = graph;
    struct host_data data = host_data_new(&graph, DATA_RANDOM, 1);
    struct host_data faulty = host_data_new(&graph, DATA_RANDOM, 1);
    int output = attention_index(&graph, role);

    change(&changed);
    faulty.graph = &changed;
    host_data_evaluate(&data);
    host_data_evaluate(&faulty);
    memcpy(data.buffers[output], faulty.buffers[output],
           (size_t)tensor_span_bytes(&graph.tensors[output]));
    enum accuracy accuracy = host_data_compare(&data, 0).accuracy;
    host_data_free(&data);
    host_data_free(&faulty);
    return accuracy;
}

#define JUDGED " q=2x4x33x8 kv_heads=2 layout=bshd causal=yes bias=2x1x33x33"

Test(attention_reference, each_output_shows_each_fault_that_bears_on_it)
{
    static void (*const faults[])(struct graph *) = {drop_mask, share_bias_of_first_batch,
                                                     read_q_as_packed, read_first_key_head};
    static const enum attention_role outputs[] = {ATTENTION_O,  ATTENTION_STATS, ATTENTION_DQ,
                                                  ATTENTION_DK, ATTENTION_DV,    ATTENTION_DBIAS};

    for (size_t i = 0; i < COUNT_OF(outputs); i++) {
        const char *line = outputs[i] <= ATTENTION_STATS ? "attention_forward stats=yes" JUDGED
                                                         : "attention_backward dbias=yes" JUDGED;
        bool reads_v = outputs[i] != ATTENTION_STATS && outputs[i] != ATTENTION_DV;
        cr_expect_eq(judge(line, change_nothing, outputs[i]), ACCURATE, "output %zu", i);
        for (size_t f = 0; f < COUNT_OF(faults); f++)
            cr_expect_eq(judge(line, faults[f], outputs[i]),
                         faults[f] != read_first_key_head || reads_v ? WRONG : ACCURATE,
                         "output %zu, fault %zu", i, f);
    }
}

Test(attention_reference, one_lost_key_in_a_thousand_shows)
{
    cr_expect_eq(judge("attention_forward q=1x2x64x8 kv_length=1000", lose_last_key, ATTENTION_O),
                 WRONG);
}
