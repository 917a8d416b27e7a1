/* This module turns a convolution that one record of cuDNN's log prints in full into a problem
 * line. It needs no earlier record, so it also works on the tail of a log. It keeps no state. */
#pragma once

#include "client/formats/cudnn_record.h"
#include "proto/problem/problem.h"

/* Writes the line for a call of the legacy API, whose arguments are two tensors, a filter and a
 * convolution descriptor. */
bool cudnn_conv_legacy(const struct field *call, enum operation_kind kind,
                       struct problem_text *line, struct error *error);

/* Writes the line for a printed operation graph. Fails unless the graph is a single convolution
 * that a named type can express. */
bool cudnn_conv_graph(const struct field *printed, struct problem_text *line, struct error *error);
