/* Gather-GEMM-scatter against plain loops, on whole numbers, with what tuning never sees: other row
 * counts, unsorted indices, and rows that come twice. */
#include "proto/types/sparse.h"
#include "daemon/worker/reference/views.h"
#include "proto/base/memory.h"
#include "proto/problem/problem.h"
#include "tests/gpu/fixture.h"

SUITE(sparse, 400);

#define POINTS 2048

struct matrices {
    struct sparse_shape shape;
    struct view views[SPARSE_SCATTER + 1];
    void *buffers[SPARSE_SCATTER + 1];
    double *expected;
};

static double entry(const struct matrices *m, int which, int64_t row, int64_t column)
{
    return reference_entry(&m->views[which], row, column);
}

static void fill_all(struct matrices *m, const struct graph *graph)
{
    for (int i = SPARSE_A; i <= SPARSE_SCATTER; i++) {
        struct view *view = &m->views[i];
        for (int64_t at = 0; at < tensor_elements(&graph->tensors[i]); at++) {
            uint64_t random = number_hash((uint64_t)(5 * at + i + 1));
            double value =
                i >= SPARSE_GATHER ? (double)(random % POINTS) : (double)(random % 3) - 1;
            view_set_bits(view, at, number_encode(&view->format, value));
            if (i == SPARSE_D)
                m->expected[at] = value;
        }
    }
}

static void add_row(struct matrices *m, int64_t from, int64_t to)
{
    for (int64_t k = 0; k < m->shape.k; k++) {
        for (int64_t n = 0; n < m->shape.n; n++) {
            double a = entry(m, SPARSE_A, from, k);
            if (m->shape.form == SPARSE_TN)
                m->expected[k * m->shape.n + n] += a * entry(m, SPARSE_B, to, n);
            else
                m->expected[to * m->shape.n + n] +=
                    a * (m->shape.form == SPARSE_NN ? entry(m, SPARSE_B, k, n)
                                                    : entry(m, SPARSE_B, n, k));
        }
    }
}

static void check_rows(struct matrices *m, const struct graph *graph, const pretune_answer *answer,
                       int64_t rows)
{
    size_t bytes = (size_t)tensor_span_bytes(graph_output(graph));
    char *before = NEW_ARRAY(char, bytes);

    fill_all(m, graph);
    memcpy(before, m->buffers[SPARSE_D], bytes);
    for (int64_t i = 0; i < rows; i++)
        add_row(m, (int64_t)entry(m, SPARSE_GATHER, i, 0), (int64_t)entry(m, SPARSE_SCATTER, i, 0));
    for (size_t i = 0; i < answer->candidate_count; i++) {
        pretune_op *op;
        int64_t wrong = 0;
        cr_assert_eq(pretune_op_create(the_gpu(), answer, i, &op), PRETUNE_OK, "%s",
                     pretune_gpu_error());
        memcpy(m->buffers[SPARSE_D], before, bytes);
        run_rows_on_host_data(op, rows, m->buffers);
        for (int64_t at = 0; at < tensor_elements(graph_output(graph)); at++)
            wrong += view_value(&m->views[SPARSE_D], at) != m->expected[at];
        cr_expect_eq(wrong, 0, "%s, %d rows, candidate %zu, %s: %d wrong", answer->problem,
                     (int)rows, i, answer->candidates[i]->algo, (int)wrong);
        pretune_op_destroy(op);
    }
    free(before);
}

static void check_problem(const char *line)
{
    static const int64_t row_counts[] = {0, 1, 515, 1024};
    pretune_answer *answer = ask_for_all(line);
    struct problem problem;
    struct error error;

    cr_assert(problem_parse(line, &problem, &error));
    struct matrices m = {sparse_shape_of(&problem.graph),
                         .expected =
                             NEW_ARRAY(double, tensor_elements(graph_output(&problem.graph)))};
    for (int i = SPARSE_A; i <= SPARSE_SCATTER; i++) {
        m.buffers[i] = NEW_ARRAY(char, tensor_span_bytes(&problem.graph.tensors[i]));
        m.views[i] = view_of(&problem.graph.tensors[i], m.buffers[i]);
    }
    for (size_t i = 0; i < COUNT_OF(row_counts); i++)
        check_rows(&m, &problem.graph, answer, row_counts[i]);
    for (int i = SPARSE_A; i <= SPARSE_SCATTER; i++)
        free(m.buffers[i]);
    free(m.expected);
    pretune_answer_free(answer);
}

static const char *const forms[] = {"f16_nn", "f32_nn", "f32_tn", "f32_nt"};
/* Between them they take every tile, and rows that are no whole vectors. */
static const char *const channels[] = {"k=5 n=19", "k=72 n=40", "k=136 n=200"};

static const char *problem_at(size_t i)
{
    return format("gather_gemm_scatter_%s rows=1000 %s", forms[i / COUNT_OF(channels)],
                  channels[i % COUNT_OF(channels)]);
}

Test(sparse, every_ranked_candidate_takes_any_rows_and_indices)
{
    require_gpu(NULL);
    for (size_t i = 0; i < COUNT_OF(forms) * COUNT_OF(channels); i++)
        check_problem(problem_at(i));
    check_problem("gather_gemm_scatter_f16_nn rows=1000 k=32 n=32 align=4");
    cr_expect_eq(stat_of("bans"), 0, "%s", daemon_log());
}

Test(sparse, a_row_count_must_be_given_and_fit_the_bucket)
{
    void *buffers[SPARSE_SCATTER + 1] = {0};
    pretune_op *op;

    require_gpu(NULL);
    pretune_answer *answer = ask_for_all("gather_gemm_scatter_f16_nn rows=1500 k=16 n=16");
    cr_assert_eq(pretune_op_create(the_gpu(), answer, 0, &op), PRETUNE_OK);
    cr_expect_eq(pretune_op_run(op, buffers, NULL, NULL), PRETUNE_INVALID);
    assert_contains(pretune_gpu_error(), "pretune_op_run_rows()");
    cr_expect_eq(pretune_op_run_rows(op, 2049, buffers, NULL, NULL), PRETUNE_INVALID);
    assert_contains(pretune_gpu_error(), "0 to 2048 rows");
    cr_expect(true_at(json_of(GPU_CLI("get", "gather_gemm_scatter_f16_nn rows=2048 k=16 n=16"), 0),
                      "cached"));
    pretune_op_destroy(op);
    pretune_answer_free(answer);
}

Test(sparse, the_fused_kernels_are_clean_under_compute_sanitizer)
{
    const char *lines = "";

    for (size_t i = 0; i < COUNT_OF(forms) * COUNT_OF(channels); i++)
        lines = format("%s%s\n", lines, problem_at(i));
    lines = format("%sbatchnorm_inference x=3x5x7x7 dtype=f16\n", lines);
    expect_sanitized(write_text("list", lines), "pretune_fused");
}
