/* This module converts the descriptors that a program has given cuDNN into a struct graph. It
 * accepts only what the struct expresses exactly, and what the worker's reference can compute. Any
 * other graph is called opaque. The module keeps no state, and any thread may call it. */
#pragma once

#include <jansson.h>

#include "proto/cudnn/node.h"
#include "proto/graph/graph.h"

/* Converts the operation graph `node`. The buffers come out in the order of their uids. Returns
 * false for an opaque graph, and then leaves `graph` empty except for `dynamic`. */
bool cudnn_read(const struct node *node, struct graph *graph);

/* Does what cudnn_read() does, for descriptors that captured_parse() has returned. */
bool cudnn_read_captured(const json_t *descriptors, struct graph *graph);
