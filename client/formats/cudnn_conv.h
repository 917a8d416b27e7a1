/* A convolution, from the descriptors that one record of cuDNN's log prints. */
#pragma once

#include "client/formats/cudnn_record.h"
#include "proto/problem/problem.h"

/* `call` is one of the legacy API, which takes its two tensors, its filter and its convolution. */
bool cudnn_conv_legacy(const struct field *call, enum operation_kind kind,
                       struct problem_text *line, struct error *error);

/* `printed` is an operation graph. False unless it is one convolution, of a named type. */
bool cudnn_conv_graph(const struct field *printed, struct problem_text *line, struct error *error);
