/* A graph is the form that every problem has in memory, whatever its type: a list of tensors, and a
 * list of operations on them. A tensor that is in memory is called a buffer, and one that is only
 * passed between operations is virtual.
 *
 * A graph is a plain value that may be copied, and owns no memory. The functions here keep no
 * state, and any thread may call them. */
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
    /* The first this many virtual tensors are constants. cuDNN takes them by value like buffers,
     * but their values follow from the problem, so libpretune-gpu passes them and its caller does
     * not. */
    int constant_count;
    bool dynamic; /* its kernels are to serve other sizes too */
    struct tensor tensors[MAX_TENSORS];
    struct operation operations[MAX_OPERATIONS];
    /* A buffer with this alignment counts as fully aligned, as an allocator would give it. */
    int64_t full_alignment_bytes;
    /* For the type `graph`, this points at the JSON (proto/cudnn/captured.h) in the line that the
     * problem was read from. If that graph is opaque, which means that this struct cannot express
     * it, there are no tensors or operations, and only tensors[0].dtype is filled in. */
    const char *captured;
};

int64_t tensor_elements(const struct tensor *tensor);

/* Returns the bytes from the first element to the last, gaps included. */
int64_t tensor_span_bytes(const struct tensor *tensor);
bool tensor_has_gaps(const struct tensor *tensor);

/* Compares everything but the names. */
bool tensor_same(const struct tensor *a, const struct tensor *b);
bool tensor_same_dims(const struct tensor *a, const struct tensor *b);

/* Writes the strides that the tensor would have without gaps. With `channels_last`, dimension 1 is
 * the innermost. */
void tensor_packed_strides(const struct tensor *tensor, bool channels_last, int64_t *strides);
bool tensor_is_packed(const struct tensor *tensor, bool channels_last);

/* Fails for a tensor of over MAX_TENSOR_BYTES. The other functions here may overflow for such a
 * tensor. */
bool tensor_check_size(const struct tensor *tensor, struct error *error);

/* Checks every tensor's size, and that no two output elements share an address. */
bool graph_check(const struct graph *graph, struct error *error);

bool graph_same_tensors(const struct graph *a, const struct graph *b);

/* Keeps `count` tensors, of which number i is the former tensors[order[i]], and updates the
 * operations to match. */
void graph_reorder(struct graph *graph, const int *order, int count);

int graph_buffer_count(const struct graph *graph);

/* Returns how many tensors a launch names by their uids: the buffers, and then the constants. */
int graph_uid_count(const struct graph *graph);

uint64_t graph_buffer_bytes(const struct graph *graph);

/* These return the last operation's first output, which is the only output of most types. */
int graph_output_index(const struct graph *graph);
const struct tensor *graph_output(const struct graph *graph);

/* Returns the operation that writes the tensor, or NULL. */
const struct operation *graph_writer(const struct graph *graph, int tensor);

/* Says whether the tensor is a buffer that an operation writes. */
bool graph_is_output(const struct graph *graph, int tensor);

/* Says whether the caller fills the tensor. A buffer that the graph adds into is both an input and
 * an output. */
bool graph_is_input(const struct graph *graph, int tensor);

/* Returns how many inputs of operations are this tensor. */
int graph_count_readers(const struct graph *graph, int tensor);

/* Says whether an element of some output depends on other elements of this virtual tensor than the
 * one at its own position. */
bool graph_needs_whole(const struct graph *graph, int tensor);

/* Returns the first operation of that kind, or NULL. */
const struct operation *graph_find_operation(const struct graph *graph, enum operation_kind kind);
int graph_count_operations(const struct graph *graph, enum operation_kind kind);
bool graph_has_operation(const struct graph *graph, enum operation_kind kind);

bool graph_has_empty_tensor(const struct graph *graph);

/* Says whether all outputs are empty. */
bool graph_has_empty_outputs(const struct graph *graph);

/* Returns the row count at which a sparse graph is timed. It lies in the middle of the graph's
 * bucket of row counts, and is not a multiple of any tile size. */
int64_t graph_typical_rows(const struct graph *graph);

/* Returns how many terms are summed into one of the operation's output elements, at most. */
int64_t graph_term_count(const struct graph *graph, const struct operation *operation);

/* Returns how many terms all operations sum, over all elements of their first outputs. */
double graph_product_count(const struct graph *graph);

/* Says whether the graph multiplies f32 inputs, which tensor cores would round to TF32. An opaque
 * graph is judged by the type of its first tensor. */
bool graph_multiplies_f32(const struct graph *graph);
