/* Each type is tuned, and its winner is run as a client runs it, on other data than the worker's.
 */
#include "daemon/worker/reference/views.h"
#include "proto/base/memory.h"
#include "proto/problem/problem.h"
#include "proto/types/sparse.h"
#include "proto/types/transpose.h"
#include "tests/gpu/fixture.h"
#include "tests/support/graphs.h"
#include "tests/support/host_data.h"

SUITE(types, 600);

static struct comparison compare_transposed(const struct host_data *data)
{
    struct tensor source = transpose_source(data->graph);
    struct view from = view_of(&source, data->buffers[TRANSPOSE_X]);
    struct view to = view_of(graph_output(data->graph), data->buffers[TRANSPOSE_Y]);

    for (int64_t i = 0; i < tensor_elements(&source); i++)
        if (view_bits(&from, view_offset(&from, i)) != view_bits(&to, i))
            return (struct comparison){WRONG, INFINITY, i};
    return (struct comparison){ACCURATE, 0, 0};
}

/* Prints a row of the table that tests/README.md describes under make test-gpu. */
static void check_winner(const char *line)
{
    pretune_answer *answer = ask_for_all(line);
    const pretune_candidate *winner = answer->candidates[0];
    struct problem problem;
    struct error error;
    pretune_op *op;

    cr_assert(problem_parse(answer->problem, &problem, &error), "%s", error.message);
    cr_expect(answer->measured && answer->verified, "%s", line);
    cr_assert_eq(pretune_op_create(the_gpu(), answer, 0, &op), PRETUNE_OK, "%s",
                 pretune_gpu_error());

    struct host_data data = host_data_new(&problem.graph, DATA_RANDOM, 1);
    bool moves = problem.type->class == CLASS_TRANSPOSE;
    if (!moves)
        host_data_expect(&data, false);
    run_rows_on_host_data(op,
                          problem.type->class == CLASS_SPARSE
                              ? sparse_shape_of(&problem.graph).typical_rows
                              : NO_ROWS,
                          data.buffers);
    host_data_expect(&data, true);
    struct comparison found =
        moves ? compare_transposed(&data) : host_data_compare(&data, winner->notes);
    cr_expect_eq(found.accuracy, ACCURATE, "%s: %s is off by %g", line, winner->algo, found.error);
    printf("%-29s %-36s %s %8.1f us, %zu ranked, error %.1e\n", answer->type, winner->algo,
           winner->notes & PRETUNE_NOTE_RUNTIME_COMPILED ? "compiled" : "        ", winner->time_us,
           answer->candidate_count, found.error);
    fflush(stdout);
    host_data_free(&data);
    pretune_op_destroy(op);
    pretune_answer_free(answer);
}

static void check_list(const char *path)
{
    json_t *results = json_at(json_of(GPU_CLI("warm", path), 0), "results");
    json_t *result;
    size_t i;

    json_array_foreach (results, i, result)
        check_winner(text_at(result, "problem"));
    cr_expect_eq(stat_of("bans"), 0, "%s", daemon_log());
}

Test(types, the_shipped_list_has_a_right_winner_for_every_type)
{
    require_gpu(NULL);
    check_list(in_build("share/pretune/problems/types.txt"));

    /* The rewrites' inner problems add entries, but neither hits nor misses. */
    json_t *stats = CLI_JSON("stats");
    for (int i = 0; i < TYPE_COUNT; i++) {
        json_t *counts = json_object_get(json_at(stats, "types"), problem_types[i].name);
        cr_expect(int_at(counts, "entries") >= 1 && int_at(counts, "misses") == 1 &&
                      int_at(counts, "hits") == 1,
                  "%s", problem_types[i].name);
    }
}

Test(types, the_optional_parts)
{
    require_gpu(NULL);
    check_list(in_build("tests/variants.txt"));
}

Test(types, captured_graphs_of_known_operations)
{
    const char *lines = "";
    struct graph graph;

    require_gpu(NULL);
    for (int i = 0; i < SAMPLE_COUNT; i++) {
        graphs_sample((enum sample_graph)i, &graph);
        char *line = graphs_capture(&graph);
        lines = format("%s%s\n", lines, line);
        free(line);
    }
    check_list(write_text("list", lines));
}

Test(types, a_graph_with_no_engine_is_refused_with_the_reason_and_only_once)
{
    const char *problem = "pooling_backward x=8x16x20x20 window=2x2 layout=nchw";

    require_gpu(NULL);
    for (int i = 0; i < 2; i++)
        assert_refused(GPU_CLI("tune", problem), 1,
                       "no engine supports this graph (engine 2: !dyDesc");
    cr_expect_eq(stat_of("jobs_started"), 1);
    cr_expect_eq(stat_of("types.pooling_backward.hits"), 1);
}
