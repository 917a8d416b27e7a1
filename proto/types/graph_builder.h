/* Putting a graph together, operation by operation. Each function that adds a tensor returns its
 * index. Buffers keep the order in which they were added. */
#pragma once

#include "proto/types/words.h"

#define NO_TENSOR (-1)

struct graph_builder {
    struct graph *graph;
    bool channels_last;
    int virtual_count; /* these are kept at the far end of the tensors until graph_builder_finish()
                        */
};

/* A tensor with the sizes and strides of `shape`, and the next free uid. `name` is a literal. */
int graph_builder_buffer(struct graph_builder *builder, const char *name, struct tensor shape,
                         enum dtype dtype);
/* One value for each channel of `shape`. */
int graph_builder_channels(struct graph_builder *builder, const char *name, struct tensor shape,
                           enum dtype dtype);
int graph_builder_virtual(struct graph_builder *builder, struct tensor shape);

/* Appends an operation that computes in f32. Both lists end with NO_TENSOR. */
struct operation *graph_builder_operation(struct graph_builder *builder, enum operation_kind kind,
                                          const int *inputs, const int *outputs);
#define TENSORS(...) ((const int[]){__VA_ARGS__, NO_TENSOR})

/* `second` may be NO_TENSOR. Its result is virtual, and shaped like `first`. */
int graph_builder_pointwise(struct graph_builder *builder, enum operation_kind kind, int first,
                            int second);

struct operation *graph_builder_last(struct graph_builder *builder);

/* Has the last operation write that buffer in place of the newest virtual tensor. */
void graph_builder_store(struct graph_builder *builder, int buffer);

/* Reads the words `align` and `nan` too. */
bool graph_builder_finish(struct graph_builder *builder, struct words *words,
                          int64_t alignment_cap_bytes);
void graph_builder_describe(const struct graph *graph, struct text *text);

/* ---- For the types whose first words describe one packed tensor ---- */

/* Reads `x`, `dtype` and `layout`, whose default is the draft's. */
struct tensor graph_builder_read_x(struct graph_builder *builder, struct words *words,
                                   enum dtype dtype);
void graph_builder_write_x(const struct tensor *x, struct text *text);
void graph_builder_write_format(const struct tensor *x, struct text *text);
