/* The graph builder puts a graph together operation by operation, for a type's syntax. Each
 * function that adds a tensor returns its index. Buffers keep the order in which they were added.
 *
 * The graph is the caller's, and is not usable before graph_builder_finish(). Nothing checks
 * MAX_TENSORS or MAX_OPERATIONS, so a syntax must stay within them. */
#pragma once

#include "proto/types/words.h"

#define NO_TENSOR (-1)

struct graph_builder {
    struct graph *graph;
    bool channels_last;
    /* Virtual tensors lie at the far end of the array until graph_builder_finish(). */
    int virtual_count;
};

/* Adds a buffer with the sizes and strides of `shape`, and the next free uid. `name` is not
 * copied. */
int graph_builder_buffer(struct graph_builder *builder, const char *name, struct tensor shape,
                         enum dtype dtype);

/* Adds a buffer with one value for each channel of `shape`. */
int graph_builder_channels(struct graph_builder *builder, const char *name, struct tensor shape,
                           enum dtype dtype);

/* Adds a virtual f32 tensor with the sizes and strides of `shape`. */
int graph_builder_virtual(struct graph_builder *builder, struct tensor shape);

/* Appends an operation that computes in f32. Both lists end with NO_TENSOR. */
struct operation *graph_builder_operation(struct graph_builder *builder, enum operation_kind kind,
                                          const int *inputs, const int *outputs);
#define TENSORS(...) ((const int[]){__VA_ARGS__, NO_TENSOR})

/* Appends a pointwise operation, and returns its result, which is virtual and shaped like `first`.
 * `second` may be NO_TENSOR. */
int graph_builder_pointwise(struct graph_builder *builder, enum operation_kind kind, int first,
                            int second);

/* Returns the operation that was appended last. */
struct operation *graph_builder_last(struct graph_builder *builder);

/* Has the last operation write that buffer, and drops the newest virtual tensor, which it wrote
 * before. */
void graph_builder_set_output(struct graph_builder *builder, int buffer);

/* Moves the virtual tensors to just after the buffers, and reads the words `align` and `nan`.
 * Returns words_ok(). */
bool graph_builder_finish(struct graph_builder *builder, struct words *words,
                          int64_t alignment_cap_bytes);

/* Writes the words `nan` and `align`, unless they have their defaults. */
void graph_builder_describe(const struct graph *graph, struct text *text);

/* ---- For the types whose first words describe one packed tensor ---- */

/* Reads `x`, `dtype` and `layout` into a tensor, without adding it to the graph.
 * `builder->channels_last` gives the default layout, and is set to the one that is read. */
struct tensor graph_builder_read_x(struct graph_builder *builder, struct words *words,
                                   enum dtype dtype);

/* Writes the word `x`. */
void graph_builder_write_x(const struct tensor *x, struct text *text);

/* Writes the words `dtype` and `layout`. */
void graph_builder_write_format(const struct tensor *x, struct text *text);
