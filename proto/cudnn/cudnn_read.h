/* From what a program has told cuDNN to the general form. */
#pragma once

#include <jansson.h>

#include "proto/cudnn/node.h"
#include "proto/graph/graph.h"

/* `node` is an operation graph. False unless the general form says all that it does and the
 * reference can compute it; the graph is then empty, but for `dynamic`. Its buffers are in the
 * order of their uids. */
bool cudnn_read(const struct node *node, struct graph *graph);

/* The same, from what captured_parse() returns. */
bool cudnn_read_captured(const json_t *descriptors, struct graph *graph);
