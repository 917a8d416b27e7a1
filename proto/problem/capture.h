/* From what a program has told cuDNN's graph API to the line of a problem. */
#pragma once

#include "proto/base/error.h"
#include "proto/cudnn/node.h"

/* `node` is an operation graph. It gets its named type if it has one, and otherwise the type
 * `graph`. The caller frees the line. */
char *capture_graph(const struct node *node, struct error *error);
