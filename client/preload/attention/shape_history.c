#include "client/preload/attention/shape_history.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define HASH_NONFATAL_OOM 1
#include <uthash.h>

/* A model can have this many shapes of one kind in a step: those of its encoder, its decoder and
 * the attention between them. */
#define SHAPES_OF_A_STEP 3

/* On Hopper, PyTorch's kernels do about 350 TFLOP/s and cuDNN's about 550. There are four
 * operations for each element of a head and pair of a query and a key. */
#define LOSS_US_PER_ELEMENT 4e-9
#define LEAST_LOSS_US 5

/* A shape is not moved if this many layers would lose a plan's time in a single step. */
#define USUAL_LAYERS 32

/* A program that makes this many calls without a backward pass is taken to have none. */
#define MOST_CALLS_OF_A_STEP 16384

struct shape_record {
    struct attention_shape shape;
    bool is_moved;
    double lost_us;
    uint64_t safe_points; /* the history's, at the shape's last call */
    UT_hash_handle hh;
};

double shape_history_loss_us(const struct attention_shape *shape)
{
    double elements = (double)shape->batch * (double)shape->layer.heads * (double)shape->length *
                      (double)shape->key_length * (double)shape->layer.head_size;

    return MAX(elements * LOSS_US_PER_ELEMENT, LEAST_LOSS_US);
}

static bool has_run_backward(const struct shape_history *history, const struct attention_call *call)
{
    return history->recomputes || call->backward_graphs != history->first_backward_graphs;
}

/* The other kernels would change more than the rounding of such a call, if it were computed again:
 * they save other tensors for the gradient, and drop other elements. */
static bool must_repeat_exactly(const struct attention_call *call)
{
    return call->needs_gradient || call->shape.layer.has_dropout;
}

/* Until a backward pass has shown otherwise, any call may be computed again. One with dropout and
 * no gradient is usually the first of two, also where the second is outside a backward pass. */
static void count_open_calls(struct shape_history *history, const struct attention_call *call)
{
    if (call->is_in_backward) {
        history->recomputes = history->was_in_backward = true;
        history->open_calls -= must_repeat_exactly(call) && history->open_calls > 0;
        return;
    }
    if (!history->recomputes &&
        (has_run_backward(history, call) || history->open_calls >= MOST_CALLS_OF_A_STEP))
        history->open_calls = 0;
    if (!history->recomputes && call->shape.layer.has_dropout && !call->needs_gradient)
        history->recomputes = history->cannot_return = true;
    if (history->was_in_backward)
        history->cannot_return = history->open_calls > 0;
    history->was_in_backward = false;
    history->safe_points += history->open_calls == 0;
    history->open_calls += must_repeat_exactly(call);
}

/* Counts a new shape, and returns how many its kind had before. A kind that finds no room has
 * none. */
static int count_shape(struct shape_history *history, const struct attention_call *call)
{
    int i = 0;

    while (i < history->kind_count &&
           (history->kinds[i].needs_gradient != call->needs_gradient ||
            memcmp(&history->kinds[i].layer, &call->shape.layer, sizeof call->shape.layer) != 0))
        i++;
    if (i == MAX_ATTENTION_KINDS)
        return 0;
    if (i == history->kind_count) {
        history->kinds[i].layer = call->shape.layer;
        history->kinds[i].needs_gradient = call->needs_gradient;
        history->kind_count++;
    }
    int before = history->kinds[i].shapes;
    history->kinds[i].shapes = MIN(before + 1, SHAPES_OF_A_STEP);
    return before;
}

/* A backward pass shows that the first step is over, and a moved shape that lengths do change. */
static bool should_move(struct shape_history *history, const struct attention_call *call)
{
    int staying = history->has_moved || has_run_backward(history, call) ? 1 : SHAPES_OF_A_STEP;

    return count_shape(history, call) >= staying && !call->has_picked && !call->is_captured &&
           !call->is_in_backward && !history->cannot_return &&
           shape_history_loss_us(&call->shape) * USUAL_LAYERS < ATTENTION_PLAN_US;
}

/* Takes the shape's record out of the table, or makes room for it. */
static struct shape_record *take_record(struct shape_history *history,
                                        const struct attention_shape *shape)
{
    struct shape_record *record;

    HASH_FIND(hh, history->records, shape, sizeof *shape, record);
    if (record) {
        HASH_DEL(history->records, record);
    } else if (HASH_COUNT(history->records) == MAX_ATTENTION_SHAPES) {
        struct shape_record *oldest = history->records;
        HASH_DEL(history->records, oldest);
        free(oldest);
    }
    return record;
}

static enum attention_choice choose_again(const struct shape_history *history,
                                          struct shape_record *record,
                                          const struct attention_call *call)
{
    if (!record->is_moved || call->has_picked)
        return ATTENTION_STAYS;
    record->is_moved = record->safe_points == history->safe_points || call->is_in_backward ||
                       (record->lost_us < ATTENTION_PLAN_US && !call->is_captured);
    return record->is_moved ? ATTENTION_IS_MOVED : ATTENTION_RETURNS;
}

enum attention_choice shape_history_add(struct shape_history *history,
                                        const struct attention_call *call)
{
    enum attention_choice choice = ATTENTION_STAYS;

    if (history->kind_count == 0)
        history->first_backward_graphs = call->backward_graphs;
    count_open_calls(history, call);
    struct shape_record *record = take_record(history, &call->shape);
    if (record) {
        choice = choose_again(history, record, call);
    } else if ((record = calloc(1, sizeof *record))) {
        record->shape = call->shape;
        record->is_moved = should_move(history, call);
        choice = record->is_moved ? ATTENTION_MOVES : ATTENTION_STAYS;
    } else {
        return ATTENTION_STAYS;
    }
    history->has_moved |= record->is_moved;
    record->safe_points = history->safe_points;
    record->lost_us += shape_history_loss_us(&call->shape);
    HASH_ADD(hh, history->records, shape, sizeof record->shape, record);
    if (record->hh.tbl)
        return choice;
    free(record);
    return ATTENTION_STAYS;
}

void shape_history_free(struct shape_history *history)
{
    struct shape_record *record = history->records;

    HASH_CLEAR(hh, history->records);
    while (record) {
        struct shape_record *next = record->hh.next;
        free(record);
        record = next;
    }
    *history = (struct shape_history){0};
}
