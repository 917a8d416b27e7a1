/* This module converts the descriptors that a program has given cuDNN into the steps of
 * attention_steps.h. It accepts only what steps express exactly, and does not check that they make
 * up attention. It keeps no state, and any thread may call it. */
#pragma once

#include "proto/cudnn/attention_steps.h"
#include "proto/cudnn/node.h"

/* Converts the operation graph `node`, which may be NULL. The steps keep the program's order. */
bool attention_read(const struct node *node, struct steps *steps);
