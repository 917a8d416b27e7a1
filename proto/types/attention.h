/* These are the syntaxes of `attention_forward` and `attention_backward`. The graph of either has
 * one operation, and each of its tensors has a role. The module keeps no state.
 *
 * All tensors have four dimensions. Those of q, k, v and o are the batch, the heads, the length and
 * the head size. The scores are scale q k' + bias, and o is their softmax along each row, times v.
 * The statistics are the logarithm of each row's sum of exponentials. */
#pragma once

#include "proto/types/problem_type.h"

#define ATTENTION_RANK 4
#define ATTENTION_ALIGNMENT_BYTES 16

/* A graph has the tensors that it needs in this order. */
enum attention_role {
    ATTENTION_Q,
    ATTENTION_K,
    ATTENTION_V,
    ATTENTION_O,
    ATTENTION_SCALE,
    ATTENTION_STATS,
    ATTENTION_DO,
    ATTENTION_DQ,
    ATTENTION_DK,
    ATTENTION_DV,
    ATTENTION_BIAS,
    ATTENTION_DBIAS,
    ATTENTION_SEED,
    ATTENTION_OFFSET,

    /* Scratch memory of the gradient, in f32. */
    ATTENTION_ROW_SUMS,
    ATTENTION_DQ_SUMS,

    /* The graph's constants. */
    ATTENTION_MASKED,     /* the score of a key that the causal mask hides */
    ATTENTION_KEEP,       /* the share of probabilities that dropout keeps, which is 1 without it */
    ATTENTION_KEEP_SCALE, /* the inverse of that */
    ATTENTION_ROLE_COUNT
};

/* What a role is called in the list of buffers, and the word that gives its strides. */
struct attention_role_names {
    const char *tensor;
    const char *strides; /* NULL if they are fixed */
};

extern const struct attention_role_names attention_role_names[ATTENTION_ROLE_COUNT];
extern const struct spelling attention_forms[];

extern const struct type_syntax attention_forward_syntax;
extern const struct type_syntax attention_backward_syntax;

/* Says whether the graph is of one of these types. */
bool attention_is(const struct graph *graph);

/* These return the tensor that has the role. If there is none, the first returns -1 and the second
 * NULL. */
int attention_index(const struct graph *graph, enum attention_role role);
const struct tensor *attention_tensor(const struct graph *graph, enum attention_role role);

enum attention_role attention_role_of(const struct graph *graph, int tensor);

/* These accept a graph of any type, and return false unless it is attention. */
bool attention_has_dropout(const struct graph *graph);
bool attention_is_scratch(const struct graph *graph, int tensor);

/* Says whether the graph leaves the order of some additions open, whichever engine runs it. cuDNN
 * has no note for that. */
bool attention_is_nondeterministic(const struct graph *graph);
