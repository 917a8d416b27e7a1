/* The general form of a problem: tensors, and operations with their attributes. */
#ifndef PROTO_GRAPH_H
#define PROTO_GRAPH_H

#include "proto/dtype.h"
#include "proto/error.h"
#include "proto/limits.h"

struct tensor {
    int64_t uid; /* the letter that names it, as PyTorch does: 'x', 'w', 'y' */
    enum dtype dtype;
    int rank;
    int64_t dims[MAX_RANK];
    int64_t strides[MAX_RANK]; /* in elements */
    int64_t alignment_bytes;
    bool is_virtual; /* passed between operations, and never in memory */
};

enum operation_kind {
    OP_CONV_FORWARD,         /* x, w -> y */
    OP_CONV_BACKWARD_DATA,   /* dy, w -> dx */
    OP_CONV_BACKWARD_FILTER, /* x, dy -> dw */
    OP_MATMUL,               /* [batch, rows, inner], [batch, inner, columns] */
    OP_ADD,                  /* the second input is broadcast along its dimensions of size 1 */
    OP_RELU,
    OP_GELU, /* the tanh approximation */
    OP_PERMUTE,
};

struct conv_attributes {
    int64_t pad[MAX_SPATIAL];
    int64_t post_pad[MAX_SPATIAL];
    int64_t stride[MAX_SPATIAL];
    int64_t dilation[MAX_SPATIAL];
    bool flip; /* a true convolution, not a cross-correlation */
};

/* Strides alone do not tell BLAS's transposition flags when a dimension has size 1. */
struct matmul_attributes {
    bool transpose_a;
    bool transpose_b;
    bool allow_tf32;
};

struct operation {
    enum operation_kind kind;
    int input_count;
    int inputs[2]; /* indices into graph.tensors */
    int output;
    enum dtype compute;
    union {
        struct conv_attributes conv;
        struct matmul_attributes matmul;
        int64_t permutation[MAX_RANK];
    };
};

/* The tensors in memory come first, in the order in which callers pass buffers. Operations are in
 * the order in which they run, and the last one writes the graph's output. */
struct graph {
    int tensor_count;
    int operation_count;
    struct tensor tensors[MAX_TENSORS];
    struct operation operations[MAX_OPERATIONS];
    /* For the type `graph`, in place of the above: the JSON of proto/captured.h, in the line that
     * the problem was read from. Only tensors[0].dtype is filled in. */
    const char *captured;
};

int64_t tensor_elements(const struct tensor *tensor);
/* From the first element to the last, gaps included. */
int64_t tensor_span_bytes(const struct tensor *tensor);
bool tensor_has_gaps(const struct tensor *tensor);

/* The strides of a packed tensor. With `channels_last`, dimension 1 is the innermost. */
void tensor_packed_strides(const struct tensor *tensor, bool channels_last, int64_t *strides);
bool tensor_is_packed(const struct tensor *tensor, bool channels_last);

/* Refuses a tensor past the limits. The other functions here assume one within them. */
bool tensor_check_size(const struct tensor *tensor, struct error *error);

/* Checks every tensor's size, and that no two output elements share an address. */
bool graph_check(const struct graph *graph, struct error *error);

bool graph_same_tensors(const struct graph *a, const struct graph *b);
int graph_buffer_count(const struct graph *graph);
int graph_output_index(const struct graph *graph);
const struct tensor *graph_output(const struct graph *graph);
bool graph_has_operation(const struct graph *graph, enum operation_kind kind);
bool graph_has_empty_tensor(const struct graph *graph);

/* How many products are summed into one output element of the first operation, at most. */
int64_t graph_term_count(const struct graph *graph);
/* And into all of them. */
double graph_product_count(const struct graph *graph);

#endif
