/* This header defines the operations that a graph (graph.h) is made of, with the order of their
 * inputs and outputs and their attributes. CUDA kernels include it too.
 *
 * The order of enum operation_kind matters: the functions at the end test ranges of it. */
#pragma once

#include <stdbool.h>

#include "proto/base/limits.h"
#include "proto/graph/dtype.h"

/* The comments give the inputs and the outputs in their order. Those in brackets may be absent. */
enum operation_kind {
    OP_CONV_FORWARD,         /* x, w -> y */
    OP_CONV_BACKWARD_DATA,   /* dy, w -> dx */
    OP_CONV_BACKWARD_FILTER, /* x, dy -> dw */
    OP_MATMUL,               /* [batch, rows, inner], [batch, inner, columns] */

    /* Pointwise: each input is broadcast along its dimensions of size 1. */
    OP_ADD,
    OP_SUB,
    OP_MUL,
    OP_MIN,
    OP_MAX,
    OP_RELU_BACKWARD, /* x, dy -> dx */
    OP_IDENTITY,
    OP_RELU,
    OP_GELU, /* the tanh approximation */
    OP_GELU_ERF,
    OP_SIGMOID,
    OP_TANH,
    OP_SWISH,

    OP_BN_FINALIZE, /* see below */
    OP_BN_STATS,    /* x -> sum, squared sum; for each channel */
    OP_BN_BACKWARD, /* see below */

    OP_POOL_FORWARD,  /* x -> y, [index] */
    OP_POOL_BACKWARD, /* dy, [index] -> dx */
    OP_PERMUTE,
    OP_SPARSE_GEMM, /* A, B, D, gather, scatter -> D */

    OP_ATTENTION_FORWARD, /* these two have the tensors of proto/types/attention.h */
    OP_ATTENTION_BACKWARD,
    OP_COUNT
};

enum finalize_input {
    FINALIZE_SUM,
    FINALIZE_SQUARED_SUM,
    FINALIZE_SCALE,
    FINALIZE_BIAS,
    FINALIZE_RUNNING_MEAN,
    FINALIZE_RUNNING_VARIANCE,
    FINALIZE_EPSILON,
    FINALIZE_DECAY,
    FINALIZE_COUNT,
};

enum finalize_output {
    FINALIZE_NEXT_MEAN,
    FINALIZE_NEXT_VARIANCE,
    FINALIZE_SAVED_MEAN,
    FINALIZE_SAVED_INV_STD,
    FINALIZE_EQUIVALENT_SCALE,
    FINALIZE_EQUIVALENT_BIAS,
};

enum bn_backward_input {
    BACKWARD_X,
    BACKWARD_DY,
    BACKWARD_MEAN,
    BACKWARD_INV_STD,
    BACKWARD_GAMMA,
};

/* The batch norm's own gradient is A dy + B x + C. */
enum bn_backward_output {
    BACKWARD_DGAMMA,
    BACKWARD_DBETA,
    BACKWARD_A,
    BACKWARD_B,
    BACKWARD_C,
};

/* Also the order of a sparse problem's buffers. */
enum sparse_input {
    SPARSE_A,
    SPARSE_B,
    SPARSE_D,
    SPARSE_GATHER,
    SPARSE_SCATTER,
};

/* All matrices are row-major, and i runs over the rows of a call. */
enum sparse_form {
    SPARSE_NN, /* D[scatter[i]] += A[gather[i]] B */
    SPARSE_NT, /* D[scatter[i]] += A[gather[i]] B' */
    SPARSE_TN, /* D += A[gather[i]]' B[scatter[i]] */
};

enum pool_mode {
    POOL_MAX, /* the index is the largest element's row-major position in the window */
    POOL_AVERAGE,
    POOL_AVERAGE_UNPADDED, /* the padding is not counted */
};

/* A convolution does not use `pool` or `window`. Pooling does not use `flip`, and has a dilation of
 * 1. */
struct conv_attributes {
    int64_t pad[MAX_SPATIAL];
    int64_t post_pad[MAX_SPATIAL];
    int64_t stride[MAX_SPATIAL];
    int64_t dilation[MAX_SPATIAL];
    bool flip; /* a true convolution, not a cross-correlation */
    enum pool_mode pool;
    int64_t window[MAX_SPATIAL];
};

/* Strides alone do not tell BLAS's transposition flags when a dimension has size 1. */
struct matmul_attributes {
    bool transpose_a;
    bool transpose_b;
    bool allow_tf32;
};

/* The ways in which cuDNN takes attention. Each has engines of its own. */
enum attention_form {
    FORM_SINGLE,       /* the forward pass as one operation of cuDNN's */
    FORM_COMPOSITE,    /* the forward pass as products, reductions and pointwise operations */
    FORM_ACCUMULATING, /* the gradient, with dq added up in an f32 buffer */
    FORM_DIRECT,       /* the gradient, without that buffer */
};

struct attention_attributes {
    enum attention_form form;
    bool causal; /* row i of the scores keeps only its columns up to i */
    float dropout;
};

struct operation {
    enum operation_kind kind;
    int input_count;
    int inputs[MAX_INPUTS]; /* indices into graph.tensors */
    int output_count;
    int outputs[MAX_OUTPUTS];
    enum dtype compute;
    bool propagates_nan; /* matters only to an operation that compares values */
    union {
        struct conv_attributes conv;
        struct matmul_attributes matmul;
        float factors[2]; /* pointwise: each input is first multiplied by its factor */
        int64_t permutation[MAX_RANK];
        enum sparse_form sparse;
        struct attention_attributes attention;
    };
};

static inline bool operation_is_conv(enum operation_kind kind)
{
    return kind <= OP_CONV_BACKWARD_FILTER;
}

/* Says whether the operation sums products of its first two inputs. */
static inline bool operation_is_product(enum operation_kind kind)
{
    return kind <= OP_MATMUL || kind == OP_SPARSE_GEMM;
}

static inline bool operation_is_pointwise(enum operation_kind kind)
{
    return kind >= OP_ADD && kind <= OP_SWISH;
}

/* Says whether each output element depends on just one element of each input. */
static inline bool operation_is_elementwise(enum operation_kind kind)
{
    return kind >= OP_ADD && kind <= OP_BN_FINALIZE;
}

static inline bool operation_is_attention(enum operation_kind kind)
{
    return kind == OP_ATTENTION_FORWARD || kind == OP_ATTENTION_BACKWARD;
}

static inline bool operation_is_pooling(enum operation_kind kind)
{
    return kind == OP_POOL_FORWARD || kind == OP_POOL_BACKWARD;
}
