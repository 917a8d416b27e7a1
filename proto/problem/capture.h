/* This module turns the descriptors of a cuDNN graph into a problem line. The preload and the
 * readers of logs both use it, so that they arrive at the same key. It keeps no state, and any
 * thread may call it. */
#pragma once

#include "proto/base/error.h"
#include "proto/cudnn/node.h"

/* Returns the line for the operation graph `node`, which the caller frees. It has a named type if
 * one fits, and otherwise the type `graph`. Fails if the node is NULL, if its shapes are dynamic or
 * may be overridden, or if an operation holds another graph. */
char *capture_graph(const struct node *node, struct error *error);
