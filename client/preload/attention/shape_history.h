/* A shape history records the attention calls of one PyTorch process, and decides for each whether
 * cuDNN or PyTorch's own kernels are to run it. cuDNN's kernels are faster, but it builds a plan
 * for each shape, which takes 40 ms or more. PyTorch's take any shape.
 *
 * The first shapes of each kind of layer stay with cuDNN, so a job with fixed lengths is left as it
 * is. A later shape is moved to PyTorch's kernels. It returns to cuDNN once it has recurred so
 * often that the slower kernels have cost about as much as its plan will.
 *
 * Activation checkpointing computes a call again during the backward pass, and that must give the
 * same saved tensors and dropout mask. So a shape returns only when none of its calls can still be
 * computed again. Where such a moment never comes, no more shapes are moved.
 *
 * The decisions depend on the sequence of calls alone, so a job that is repeated gets the same
 * ones. A history owns its records, of which it has a bounded number. It has no mutex of its own.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* About what cuDNN takes to build the plan of one pass for a new shape, at least. */
#define ATTENTION_PLAN_US 40000

#define MAX_ATTENTION_KINDS 256
#define MAX_ATTENTION_SHAPES 16384

/* Both structs are compared as bytes, so they have no padding. */
struct attention_layer {
    int64_t heads, key_heads, head_size, value_head_size;
    int32_t dtype, is_causal, has_mask, has_dropout;
};

struct attention_shape {
    struct attention_layer layer;
    int64_t batch, length, key_length;
};

struct attention_call {
    struct attention_shape shape;
    bool needs_gradient;
    bool is_in_backward; /* so it computes an earlier call again */
    bool is_captured;    /* a CUDA graph will replay it any number of times */
    bool has_picked;     /* the program has chosen among PyTorch's back ends itself */
    /* This grows when the process builds a cuDNN graph for a backward pass. */
    uint64_t backward_graphs;
};

/* All zeros is an empty history. */
struct shape_history {
    struct shape_record *records; /* the least recently used first */
    struct {
        struct attention_layer layer;
        bool needs_gradient;
        int shapes;
    } kinds[MAX_ATTENTION_KINDS];
    int kind_count;
    bool has_moved;

    uint64_t first_backward_graphs;
    bool recomputes;
    bool was_in_backward; /* the last call was */
    bool cannot_return;   /* the last backward pass left calls that may still be computed again */
    uint64_t open_calls;  /* the calls that may still be computed again */
    uint64_t safe_points; /* how often there have been none */
};

enum attention_choice {
    ATTENTION_STAYS,    /* cuDNN runs the call */
    ATTENTION_RETURNS,  /* cuDNN runs it, and the shape had been moved until now */
    ATTENTION_MOVES,    /* PyTorch's kernels run it, and the shape is new */
    ATTENTION_IS_MOVED, /* they run it, as they did before */
};

/* Records the call, and returns who is to run it. */
enum attention_choice shape_history_add(struct shape_history *history,
                                        const struct attention_call *call);

/* Returns an estimate of how much longer PyTorch's kernels take than cuDNN's for one pass. */
double shape_history_loss_us(const struct attention_shape *shape);

/* Leaves the history empty. */
void shape_history_free(struct shape_history *history);
