/* The builder of the six convolution types. */
#pragma once

#include "proto/types/problem_type.h"

#define CUDNN_ALIGNMENT_CAP 32

/* The graph's tensors, named for the forward convolution whichever of them is the output. */
enum {
    CONV_X,
    CONV_W,
    CONV_Y
};

extern const struct type_syntax conv_syntax;
extern const struct spelling conv_layouts[]; /* true for channels-last */

int64_t conv_groups(const struct graph *graph);
bool conv_is_channels_last(const struct graph *graph);

/* The three tensors of a convolution in any graph, in the order above. */
void conv_roles(const struct operation *conv, int *tensors);

/* One convolution of a larger graph, as a graph of its own with the type of its real operand. */
void conv_extract(const struct graph *graph, const struct operation *conv, struct graph *plain);

/* ---- The builder's parts, for the types that hold a convolution or a window ---- */

struct conv_defaults {
    unsigned allowed_dtypes;
    enum dtype dtype;
    bool channels_last;
};

/* Reads all but `align`. */
bool conv_read(struct words *words, enum operation_kind kind, struct conv_defaults defaults,
               struct graph *graph);
void conv_canonicalize(struct graph *graph);
void conv_write_shape(const struct graph *graph, struct text *text);
void conv_write_strides(const struct graph *graph, struct text *text);

/* `pad`, `post_pad` and `stride`, whose default is the attributes' own. */
void conv_read_steps(struct words *words, int spatial, struct conv_attributes *conv);
void conv_write_steps(const struct conv_attributes *conv, int spatial, struct text *text);

/* Sets y's spatial sizes. `what` names the filter in a refusal. */
void conv_infer_output(struct words *words, const char *what, const struct conv_attributes *conv,
                       const int64_t *taps, const struct tensor *x, struct tensor *y);
