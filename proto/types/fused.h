/* The builders of the fused graphs. docs/types.md gives each one's words and buffers. */
#pragma once

#include "proto/types/graph_builder.h"
#include "proto/types/problem_type.h"

/* What cuDNN's batch-norm patterns ask for, and no engine of theirs gains from more. */
#define FUSED_ALIGNMENT_CAP 16

/* ---- fused_conv.c: those around a convolution ---- */

extern const struct type_syntax conv_bias_activation_syntax;
extern const struct type_syntax conv_bnstats_syntax;
extern const struct type_syntax dgrad_drelu_syntax;
extern const struct type_syntax bn_act_wgrad_syntax;

/* ---- fused_norm.c: the others ---- */

extern const struct type_syntax bn_finalize_syntax;
extern const struct type_syntax scale_bias_add_relu_syntax;
extern const struct type_syntax dbn_apply_syntax;
extern const struct type_syntax batchnorm_inference_syntax;

/* Adds two buffers with those names, and returns x * scale + bias. */
int fused_scale_bias(struct graph_builder *builder, int x, const char *scale, const char *bias);
