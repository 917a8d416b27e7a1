/* Which attention shapes go to PyTorch's own kernels, and when they return to cuDNN. */
#include "client/preload/attention/shape_history.h"
#include "tests/unit/helpers.h"

#define LAYERS 4

static struct shape_history history;
static uint64_t backward_graphs;

static void tear_down(void)
{
    shape_history_free(&history);
}

TestSuite(shape_history, .fini = tear_down);

static struct attention_call inference(int64_t length)
{
    return (struct attention_call){.shape = {{12, 12, 64, 64}, 8, length, length},
                                   .backward_graphs = backward_graphs};
}

static struct attention_call training(int64_t length)
{
    struct attention_call call = inference(length);

    call.needs_gradient = true;
    return call;
}

static bool is_moved(struct attention_call call)
{
    enum attention_choice choice = shape_history_add(&history, &call);

    return choice == ATTENTION_MOVES || choice == ATTENTION_IS_MOVED;
}

/* Says whether the pass was moved. All its layers must agree. */
static bool pass(struct attention_call call, int layers)
{
    bool was_moved = is_moved(call);

    for (int i = 1; i < layers; i++)
        cr_assert_eq(is_moved(call), was_moved);
    return was_moved;
}

static bool recompute(struct attention_call call, int layers)
{
    call.is_in_backward = call.needs_gradient = true;
    return pass(call, layers);
}

/* One step of training, in which `recomputed` of the layers are checkpointed. */
static bool step(struct attention_call call, int recomputed)
{
    bool was_moved = pass(call, LAYERS);

    if (recomputed)
        cr_assert_eq(recompute(call, recomputed), was_moved);
    backward_graphs += !was_moved;
    return was_moved;
}

Test(shape_history, three_shapes_of_a_kind_stay_and_later_ones_are_moved)
{
    struct attention_call other_kind = inference(104);

    other_kind.shape.layer.is_causal = true;
    for (int round = 0; round < 2; round++) {
        for (int64_t length = 101; length <= 106; length++)
            cr_expect_eq(pass(inference(length), LAYERS), length > 103, "%d", (int)length);
    }
    cr_expect_not(is_moved(other_kind));
    other_kind.shape.batch++;
    cr_expect(is_moved(other_kind), "lengths are known to change");
}

Test(shape_history, training_moves_what_is_new_after_its_first_step)
{
    cr_expect_not(pass(training(100), LAYERS));
    cr_expect_not(step(training(50), 0));
    cr_expect(step(training(77), 0));
    cr_expect_not(step(training(100), 0));
    cr_expect_not(pass(inference(300), LAYERS), "evaluation's first length");
}

Test(shape_history, picked_captured_and_long_calls_stay)
{
    step(training(100), 0);
    struct attention_call picked = training(101);
    struct attention_call captured = training(102);
    picked.has_picked = captured.is_captured = true;

    cr_expect_not(is_moved(picked));
    cr_expect_not(is_moved(training(101)), "a recomputation may be outside the program's context");
    cr_expect_not(is_moved(captured));
    cr_expect_not(step(training(8192), 0));
    cr_expect(step(training(4096), 0));
    captured = training(4096);
    captured.is_captured = true;
    cr_expect_not(is_moved(captured));
}

/* Returns how many steps at that length are moved, up to 10,000. */
static int moved_steps(struct attention_call call, int recomputed)
{
    int steps = 0;

    while (steps < 10000 && step(call, recomputed))
        steps++;
    return steps;
}

Test(shape_history, a_shape_returns_once_it_has_lost_a_plans_time)
{
    step(training(100), 0);
    cr_expect_eq(moved_steps(training(101), 0), ATTENTION_PLAN_US / 5 / LAYERS);
    cr_expect_not(step(training(101), 0));
    /* A call at this length loses 983 us, so the plan's time is up within a step. */
    struct attention_call call = training(6325);
    int calls = 0;
    while (is_moved(call))
        calls++;
    cr_expect_eq(calls, 41);
}

Test(shape_history, with_checkpoints_it_returns_only_between_steps)
{
    step(training(100), LAYERS);
    cr_expect_eq(moved_steps(training(6325), LAYERS), 6);
}

Test(shape_history, so_it_does_with_dropout_in_reentrant_checkpoints)
{
    step(training(64), 0);
    struct attention_call call = inference(100);
    call.shape.layer.has_dropout = true;
    step(call, LAYERS);
    call.shape.length = call.shape.key_length = 6325;
    cr_expect_eq(moved_steps(call, LAYERS), 6);
}

Test(shape_history, in_a_pipeline_it_returns_only_when_no_batch_is_under_way)
{
    step(training(100), LAYERS);
    cr_assert(pass(training(6325), LAYERS));
    for (int batch = 0; batch < 50; batch++)
        cr_assert(pass(training(6325), LAYERS) && recompute(training(6325), LAYERS));
    cr_expect(recompute(training(6325), LAYERS));
    cr_expect_not(step(training(6325), LAYERS));
}

Test(shape_history, nothing_is_moved_that_could_never_return)
{
    step(training(100), LAYERS / 2);
    cr_expect_not(step(training(101), LAYERS / 2));

    shape_history_free(&history);
    for (int64_t length = 100; length < 110; length++) {
        struct attention_call call = inference(length);
        call.shape.layer.has_dropout = true;
        cr_expect_not(is_moved(call), "it may be repeated outside a backward pass");
    }
}

Test(shape_history, a_program_that_never_runs_its_backward_pass_returns_too)
{
    int calls = 0;

    for (int64_t length = 101; length <= 103; length++)
        is_moved(training(length));
    while (calls < 100000 && is_moved(training(104)))
        calls++;
    cr_expect(calls >= ATTENTION_PLAN_US / 5 && calls <= 16384, "%d", calls);
}

Test(shape_history, a_shape_that_recurs_outlasts_any_number_of_new_ones)
{
    for (int64_t key_length = 1; key_length <= 100000; key_length++) {
        struct attention_call call = inference(1);
        call.shape.key_length = key_length;
        cr_assert_eq(is_moved(call), key_length > 3);
        if (key_length % 1000 == 0)
            cr_assert_not(is_moved(inference(1)));
    }
    struct attention_call forgotten = inference(1);
    forgotten.shape.key_length = 4;
    cr_expect_eq(shape_history_add(&history, &forgotten), ATTENTION_MOVES);
}
