/* cuDNN takes attention as a graph of up to some thirty small operations, which are called steps
 * here, and fuses them only if they follow one pattern. This module holds such a graph as plain
 * values, and expands an attention problem into it. libpretune-gpu describes these steps to cuDNN,
 * and proto/problem/attention_match.h compares programs' graphs with them.
 *
 * Steps own no memory. The module keeps no state, and any thread may call it. */
#pragma once

#include <cudnn_graph.h>

#include "proto/types/attention.h"

#define MAX_STEPS 32
#define MAX_STEP_TENSORS 56
#define MAX_STEP_PORTS 6
#define MAX_STEP_SETTINGS 3
#define NO_STEP_TENSOR (-1)

/* The comments give the tensors in the order of the ports. */
enum step_kind {
    STEP_ATTENTION, /* o, q, k, v, scale, and the statistics if there are any */
    STEP_MATMUL,    /* this and all that follow: the result, and then the operands */
    STEP_ADD,
    STEP_SUB,
    STEP_MUL,
    STEP_DIV,
    STEP_EXP,
    STEP_LOG,
    STEP_IDENTITY,
    STEP_ROW_INDEX,
    STEP_COLUMN_INDEX,
    STEP_AT_LEAST,
    STEP_SELECT, /* the first operand where the third is true, and otherwise the second */
    STEP_MAX,    /* this and the next reduce the dimensions in which the result is smaller */
    STEP_SUM,
    STEP_RESHAPE, /* the same memory, with the result's sizes and strides */
    STEP_RANDOM,  /* ones and zeros, from a seed and an offset */
    STEP_KIND_COUNT
};

struct step_tensor {
    int64_t uid;
    int64_t dtype; /* a cudnnDataType_t */
    int64_t dims[ATTENTION_RANK];
    int64_t strides[ATTENTION_RANK];
    bool is_virtual;
    bool by_value;
};

struct step {
    enum step_kind kind;
    int tensors[MAX_STEP_PORTS]; /* indices into steps.tensors, or NO_STEP_TENSOR */
};

struct steps {
    int count;
    int tensor_count;
    struct step items[MAX_STEPS];
    struct step_tensor tensors[MAX_STEP_TENSORS];
    double keep; /* the probability of a one in STEP_RANDOM, or 0 if there is no such step */
};

/* How cuDNN's graph API expresses a kind of step. An attribute name of 0 ends the ports, and a type
 * of 0 the settings. */
struct step_form {
    int32_t type; /* of the operation's descriptor */
    int32_t ports[MAX_STEP_PORTS];
    int32_t settings_port; /* holds the descriptor of its settings; 0 if it has none */
    int32_t settings_type;
    struct step_setting {
        int32_t name;
        int32_t type;
        int32_t value;
    } settings[MAX_STEP_SETTINGS];
};

extern const struct step_form step_forms[STEP_KIND_COUNT];

/* Expands the graph of an attention problem. The first tensors of the steps are the graph's, in
 * their order and with their uids. But k and v may be transposed, and a bias has all its rows. */
void attention_steps_expand(const struct graph *graph, struct steps *steps);

/* Returns `keep` for the steps of a problem with that dropout. */
double attention_steps_keep(float dropout, bool is_backward);

int attention_steps_count(const struct steps *steps, enum step_kind kind);
