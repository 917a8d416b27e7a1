/* This module recognises a program's cuDNN graph as `attention_forward` or `attention_backward`.
 *
 * It guesses the problem's words from the graph, and expands them again. The graph gets the name
 * only if that gives the same operations on the same tensors. The order of the operations may
 * differ, and so may the uids of virtual tensors, and their strides where nothing reads those.
 *
 * The module keeps no state, and any thread may call it. */
#pragma once

#include "proto/cudnn/node.h"
#include "proto/problem/problem.h"

/* Writes the exact line of the operation graph `node`, which may be NULL. Returns false unless one
 * of the two types expresses all of the graph. */
bool attention_match(const struct node *node, struct problem_text *line);
