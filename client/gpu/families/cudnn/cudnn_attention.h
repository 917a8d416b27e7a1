/* This module has what is special about attention in the family "cudnn": it describes the steps of
 * proto/cudnn/attention_steps.h to cuDNN, and supplies their constants at each launch. The `struct
 * descriptors` owns all that is made, and the module keeps no state. */
#pragma once

#include "client/gpu/runtime/descriptors.h"
#include "client/gpu/runtime/op.h"

/* Returns the operation graph before it is finalized. */
descriptor descriptor_of_attention(struct descriptors *made, const struct graph *graph);

/* Returns the value of the constant that is the op's tensor with that index. */
float cudnn_attention_constant(const pretune_op *op, int tensor);

/* Queues what has to come before the plan's launch. */
bool cudnn_attention_begin_launch(const pretune_op *op, const struct operands *operands,
                                  struct error *error);
