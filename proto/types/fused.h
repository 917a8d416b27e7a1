/* The builders of the fused graphs. docs/types.md gives each one's words and buffers. */
#ifndef PROTO_TYPES_FUSED_H
#define PROTO_TYPES_FUSED_H

#include "proto/problem/problem.h"
#include "proto/types/graph_builder.h"

/* What cuDNN's batch-norm patterns ask for, and no engine of theirs gains from more. */
#define FUSED_ALIGNMENT_CAP 16

/* ---- fused_conv.c: those around a convolution ---- */

extern const struct builder conv_bias_activation_builder;
extern const struct builder conv_bnstats_builder;
extern const struct builder dgrad_drelu_builder;
extern const struct builder bn_act_wgrad_builder;

/* ---- fused_norm.c: the others ---- */

extern const struct builder bn_finalize_builder;
extern const struct builder scale_bias_add_relu_builder;
extern const struct builder dbn_apply_builder;
extern const struct builder batchnorm_inference_builder;

/* Adds two buffers with those names, and returns x * scale + bias. */
int fused_scale_bias(struct draft *draft, int x, const char *scale, const char *bias);

#endif
