/* This module gives the tensors of an attention graph their canonical uids. They are those of
 * PyTorch 2.11, so that PyTorch can load the plans of a problem that was tuned from its words.
 * Stored plans depend on them, so they never change. The module keeps no state. */
#pragma once

#include "proto/graph/graph.h"

void attention_uids_assign(struct graph *graph);
