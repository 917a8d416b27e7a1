/* These are the syntaxes of the fused types, each of which is a cuDNN graph of several operations.
 * docs/reference/problems.md gives each type's words and buffers. They keep no state. */
#pragma once

#include "proto/types/problem_type.h"

/* cuDNN's batch-norm patterns ask for this alignment, and none of their engines gains from more. */
#define FUSED_ALIGNMENT_CAP 16

/* These hold a convolution. Their first buffers are x, w and y, or the gradients of those, as a
 * plain convolution's are. */
extern const struct type_syntax conv_bias_activation_syntax;
extern const struct type_syntax conv_bnstats_syntax;
extern const struct type_syntax dgrad_drelu_syntax;
extern const struct type_syntax bn_act_wgrad_syntax;

/* These are the steps of a batch norm that hold no convolution. */
extern const struct type_syntax bn_finalize_syntax;
extern const struct type_syntax scale_bias_add_relu_syntax;
extern const struct type_syntax dbn_apply_syntax;
extern const struct type_syntax batchnorm_inference_syntax;
