/* This is the syntax of the six convolution types: forward, data gradient and filter gradient, for
 * cuDNN's graph API and for its legacy API. The fused and pooling types reuse its parts. The module
 * keeps no state. */
#pragma once

#include "proto/types/problem_type.h"

/* Any larger alignment of a tensor counts as this one. */
#define CUDNN_ALIGNMENT_CAP 32

/* These are the indices of the graph's tensors. They are named for the forward convolution,
 * whichever of them is the output. */
enum {
    CONV_X,
    CONV_W,
    CONV_Y
};

extern const struct type_syntax conv_syntax;
extern const struct spelling conv_layouts[]; /* true for channels-last */

/* These two take a graph whose tensors are in the order above. */
int64_t conv_groups(const struct graph *graph);
bool conv_is_channels_last(const struct graph *graph);

/* Writes the indices of x, w and y of a convolution in any graph to `tensors`. */
void conv_roles(const struct operation *conv, int *tensors);

/* Copies one convolution of a larger graph into a graph of its own. A virtual tensor gets the
 * element type of the convolution's second input. */
void conv_extract(const struct graph *graph, const struct operation *conv, struct graph *plain);

/* ---- The parts of the syntax, for the types that hold a convolution or a window ---- */

struct conv_defaults {
    unsigned allowed_dtypes;
    enum dtype dtype;
    bool channels_last;
};

/* Reads the words of a convolution into an empty graph. The caller reads `align`. */
bool conv_read(struct words *words, enum operation_kind kind, struct conv_defaults defaults,
               struct graph *graph);

/* Turns a 1-D convolution into a 2-D one of height 1, and gives dimensions of size 1 their packed
 * strides. */
void conv_canonicalize(struct graph *graph);

/* Writes the words that conv_read() reads, except for the strides of the tensors. */
void conv_write_shape(const struct graph *graph, struct text *text);

/* Writes the strides of each tensor that is not packed. */
void conv_write_strides(const struct graph *graph, struct text *text);

/* These read and write `pad`, `post_pad` and `stride`. The default stride is the one that `conv`
 * already has. */
void conv_read_steps(struct words *words, int spatial, struct conv_attributes *conv);
void conv_write_steps(const struct conv_attributes *conv, int spatial, struct text *text);

/* Sets y's spatial sizes. `taps` is the spatial sizes of the filter or window, which an error calls
 * `what`. */
void conv_infer_output(struct words *words, const char *what, const struct conv_attributes *conv,
                       const int64_t *taps, const struct tensor *x, struct tensor *y);
