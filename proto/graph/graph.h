/* The general form of a problem: tensors, and operations with their attributes. */
#pragma once

#include "proto/base/error.h"
#include "proto/graph/operation.h"

struct tensor {
    const char *name; /* a literal; NULL if it is virtual or captured */
    int64_t uid;      /* a convolution's are PyTorch's: 'x', 'w', 'y' */
    enum dtype dtype;
    int rank;
    int64_t dims[MAX_RANK];
    int64_t strides[MAX_RANK]; /* in elements */
    int64_t alignment_bytes;
    bool is_virtual; /* passed between operations, and never in memory */
    bool by_value;   /* one number, in the host's memory */
};

/* The tensors in memory come first, in the order in which callers pass buffers. Operations are in
 * the order in which they run. */
struct graph {
    int tensor_count;
    int operation_count;
    struct tensor tensors[MAX_TENSORS];
    struct operation operations[MAX_OPERATIONS];
    int64_t full_alignment_bytes; /* stands for whatever an allocator gives */
    bool dynamic;                 /* its kernels are to serve other sizes too */
    /* For the type `graph`: the JSON of proto/cudnn/captured.h, in the line that the problem was
     * read from. If that holds what the general form cannot, there are no tensors or operations,
     * and only tensors[0].dtype is filled in. */
    const char *captured;
};

int64_t tensor_elements(const struct tensor *tensor);
/* From the first element to the last, gaps included. */
int64_t tensor_span_bytes(const struct tensor *tensor);
bool tensor_has_gaps(const struct tensor *tensor);
bool tensor_same(const struct tensor *a, const struct tensor *b);
bool tensor_same_dims(const struct tensor *a, const struct tensor *b);

/* The strides of a packed tensor. With `channels_last`, dimension 1 is the innermost. */
void tensor_packed_strides(const struct tensor *tensor, bool channels_last, int64_t *strides);
bool tensor_is_packed(const struct tensor *tensor, bool channels_last);

/* Refuses a tensor past the limits. The other functions here assume one within them. */
bool tensor_check_size(const struct tensor *tensor, struct error *error);

/* Checks every tensor's size, and that no two output elements share an address. */
bool graph_check(const struct graph *graph, struct error *error);

bool graph_same_tensors(const struct graph *a, const struct graph *b);

/* Makes tensors[order[i]] the ith of `count` tensors. */
void graph_reorder(struct graph *graph, const int *order, int count);

int graph_buffer_count(const struct graph *graph);
uint64_t graph_buffer_bytes(const struct graph *graph);

/* The last operation's first output, which is the only one of most types. */
int graph_output_index(const struct graph *graph);
const struct tensor *graph_output(const struct graph *graph);

/* The operation that writes a tensor, or NULL. */
const struct operation *graph_writer(const struct graph *graph, int tensor);
bool graph_is_output(const struct graph *graph, int tensor);
/* A buffer that the caller fills. It is an output too if the graph adds into it. */
bool graph_is_input(const struct graph *graph, int tensor);
int graph_count_readers(const struct graph *graph, int tensor);

/* Whether an element of some output depends on other elements of this virtual tensor than the one
 * in its own place. */
bool graph_needs_whole(const struct graph *graph, int tensor);

/* The first of that kind, or NULL. */
const struct operation *graph_find_operation(const struct graph *graph, enum operation_kind kind);
int graph_count_operations(const struct graph *graph, enum operation_kind kind);
bool graph_has_operation(const struct graph *graph, enum operation_kind kind);

bool graph_has_empty_tensor(const struct graph *graph);
bool graph_has_empty_outputs(const struct graph *graph);

/* The row count at which a sparse graph is timed. It lies in the middle of its bucket, and is no
 * multiple of a tile. */
int64_t graph_typical_rows(const struct graph *graph);

/* How many terms are summed into one of the operation's output elements, at most. */
int64_t graph_term_count(const struct graph *graph, const struct operation *operation);
/* And into those of all operations. */
double graph_product_count(const struct graph *graph);

/* Whether tensor cores would round its inputs to TF32. An opaque graph is judged by a tensor. */
bool graph_multiplies_f32(const struct graph *graph);
