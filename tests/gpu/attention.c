/* The attention of PyTorch and JAX is tuned under its name, and they run the worker's plans.
 * libpretune-gpu's dropout, which no worker verifies, is checked here too. */
#include <math.h>

#include "proto/problem/problem.h"
#include "proto/types/attention.h"
#include "tests/gpu/fixture.h"
#include "tests/support/host_data.h"
#include "tests/support/preloading.h"

PRELOAD_SUITE(attention, 400);

#define CASE(name) "python3", in_build("tests/attention_cases.py"), name
#define WORKERS_PLANS "SELECT count(*) FROM plans WHERE length(data) > 0 AND NOT from_program"
#define VERIFIED "SELECT count(*) FROM entries WHERE verified AND type LIKE 'attention%'"

static void expect_loaded(struct run run, int plans)
{
    json_t *summary = summary_of(run);

    cr_expect_eq(int_at(summary, "plans_loaded"), plans, "%s", run.err);
    cr_expect_eq(int_at(summary, "plans_compiled"), 0, "%s", run.err);
    cr_expect_eq(stat_of("types.graph.entries"), 0);
    cr_expect_eq(stat_of("bans"), 0, "%s", daemon_log());
}

Test(attention, torch_hits_what_was_tuned_from_words_and_has_the_rest_tuned)
{
    require_python("torch");
    assert_exit(
        GPU_CLI("tune", "attention_backward q=2x8x520x64 kv_heads=2 layout=bshd causal=yes"), 0);
    struct run run = WAITING(CASE("checked"));
    expect_loaded(run, 6);
    cr_expect_eq(stat_of("types.attention_backward.hits"), 1);
    cr_expect_str_eq(sql(VERIFIED), "6");
}

Test(attention, dropout_keeps_the_librarys_choice_and_its_bits)
{
    require_python("torch");
    struct run stock = run_start(ARGUMENTS(CASE("dropout")), NULL);
    struct run run = WAITING(CASE("dropout"));

    expect_loaded(run, 2);
    cr_expect_str_eq(run.out, run_wait(stock).out);
    cr_expect_str_eq(sql(WORKERS_PLANS), "2");
    cr_expect_str_eq(sql(VERIFIED), "0");
}

Test(attention, jax_loads_the_plans_of_its_own_graphs)
{
    require_python("jax");
    setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false", 1);
    expect_loaded(WAITING(CASE("jax")), 2);
    cr_expect_str_eq(sql(WORKERS_PLANS), "2");
    cr_expect_str_eq(sql(VERIFIED), "2");
}

/* ---- With the identity for v, o shows the probabilities, and which of them were dropped. ---- */

#define SIDE 64
#define SQUARE " q=1x1x64x64 dtype=f16"
#define KEEP 0.75
#define F16_ONE 0x3C00

struct pass {
    struct problem problem;
    struct host_data data;
};

static void prepare(struct pass *pass, const char *line)
{
    struct error error;

    cr_assert(problem_parse(line, &pass->problem, &error), "%s", error.message);
    pass->data = host_data_new(&pass->problem.graph, DATA_RANDOM, 1);
}

/* Each input that `from` has too is taken from there. */
static void run_pass(struct pass *pass, const char *line, const struct pass *from)
{
    const struct graph *graph = &pass->problem.graph;
    pretune_answer *answer = ask_for_all(line);
    pretune_op *op;

    for (int i = 0; i < graph_buffer_count(graph); i++) {
        int same = attention_index(&from->problem.graph, attention_role_of(graph, i));
        if (same >= 0 && graph_is_input(graph, i))
            memmove(pass->data.buffers[i], from->data.buffers[same],
                    (size_t)tensor_span_bytes(&graph->tensors[i]));
    }
    cr_assert_eq(pretune_op_create(the_gpu(), answer, 0, &op), PRETUNE_OK, "%s",
                 pretune_gpu_error());
    run_on_host_data(op, pass->data.buffers);
    pretune_op_destroy(op);
    pretune_answer_free(answer);
}

static double at(const struct pass *pass, const char *name, int row, int column)
{
    return host_data_at(&pass->data, name, row * SIDE + column);
}

static void expect_dropped(const struct pass *plain, const struct pass *forward)
{
    int kept = 0;

    for (int i = 0; i < SIDE * SIDE; i++) {
        double got = host_data_at(&forward->data, "o", i);
        double scaled = host_data_at(&plain->data, "o", i) / KEEP;
        cr_assert(got == 0 || fabs(got - scaled) < 0.01 * scaled + 1e-6, "%g, %g", got, scaled);
        kept += got != 0;
    }
    cr_expect_float_eq((double)kept / (SIDE * SIDE), KEEP, 0.04);
}

static void expect_gradients(const struct pass *plain, const struct pass *backward, int row)
{
    double row_sum = 0;

    for (int j = 0; j < SIDE; j++)
        row_sum += at(backward, "o", row, j) * at(backward, "do", row, j);
    for (int d = 0; d < SIDE; d++) {
        double dq = 0;
        double dv = 0;
        for (int j = 0; j < SIDE; j++) {
            dq += (at(backward, "o", row, j) * at(backward, "do", row, j) -
                   at(plain, "o", row, j) * row_sum) *
                  at(backward, "k", j, d) * at(backward, "scale", 0, 0);
            dv += at(backward, "o", j, row) * at(backward, "do", j, d);
        }
        cr_assert_float_eq(at(backward, "dq", row, d), dq, 3e-4);
        cr_assert_float_eq(at(backward, "dv", row, d), dv, 3e-3);
    }
}

static void check_dropout(const char *words)
{
    const char *lines[] = {"attention_forward" SQUARE,
                           format("attention_forward stats=yes" SQUARE " %s", words),
                           format("attention_backward" SQUARE " %s", words)};
    static struct pass passes[3];

    for (int i = 0; i < 3; i++)
        prepare(&passes[i], lines[i]);
    uint16_t *v = passes[0].data.buffers[ATTENTION_V];
    for (int i = 0; i < SIDE * SIDE; i++)
        v[i] = i / SIDE == i % SIDE ? F16_ONE : 0;
    for (int i = 0; i < 3; i++)
        run_pass(&passes[i], lines[i], &passes[i > 0 ? i - 1 : 0]);
    expect_dropped(&passes[0], &passes[1]);
    for (int row = 0; row < SIDE; row++)
        expect_gradients(&passes[0], &passes[2], row);
    for (int i = 0; i < 3; i++)
        host_data_free(&passes[i].data);
}

Test(attention, the_library_drops_the_same_share_of_probabilities_in_both_passes)
{
    require_gpu(NULL);
    check_dropout("dropout=0.25");
    check_dropout("dropout=0.25 seed=host");
}
