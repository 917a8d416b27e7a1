/* Putting a graph together, operation by operation. Each function that adds a tensor returns its
 * index. Buffers keep the order in which they were added. */
#ifndef PROTO_TYPES_GRAPH_BUILDER_H
#define PROTO_TYPES_GRAPH_BUILDER_H

#include "proto/types/words.h"

#define NO_TENSOR (-1)

struct draft {
    struct graph *graph;
    bool channels_last;
    int virtual_count; /* these are kept at the far end of the tensors until draft_finish() */
};

/* A tensor with the sizes and strides of `shape`, and the next free uid. `name` is a literal. */
int draft_buffer(struct draft *draft, const char *name, struct tensor shape, enum dtype dtype);
/* One value for each channel of `shape`. */
int draft_channels(struct draft *draft, const char *name, struct tensor shape, enum dtype dtype);
int draft_virtual(struct draft *draft, struct tensor shape);

/* Appends an operation that computes in f32. Both lists end with NO_TENSOR. */
struct operation *draft_operation(struct draft *draft, enum operation_kind kind, const int *inputs,
                                  const int *outputs);
#define TENSORS(...) ((const int[]){__VA_ARGS__, NO_TENSOR})

/* `second` may be NO_TENSOR. Its result is virtual, and shaped like `first`. */
int draft_pointwise(struct draft *draft, enum operation_kind kind, int first, int second);

struct operation *draft_last(struct draft *draft);

/* Has the last operation write that buffer in place of the newest virtual tensor. */
void draft_store(struct draft *draft, int buffer);

/* Reads the words `align` and `nan` too. */
bool draft_finish(struct draft *draft, struct words *words, int64_t alignment_cap_bytes);
void draft_describe(const struct graph *graph, struct text *text);

/* ---- For the types whose first words describe one packed tensor ---- */

/* Reads `x`, `dtype` and `layout`, whose default is the draft's. */
struct tensor draft_read_x(struct draft *draft, struct words *words, enum dtype dtype);
void draft_write_x(const struct tensor *x, struct text *text);
void draft_write_format(const struct tensor *x, struct text *text);

#endif
