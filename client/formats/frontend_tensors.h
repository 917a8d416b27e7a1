/* The tensors of a cudnn-frontend graph. It logs a graph before it validates it, so whatever the
 * program has left to it is filled in here, by its rules. */
#pragma once

#include <jansson.h>

#include "proto/graph/graph.h"

/* Gives each tensor a uid and a type. */
void frontend_fill_tensors(json_t *graph);

/* The tensor at a port of one `side` of a node, "inputs" or "outputs". NULL if there is none. */
json_t *frontend_tensor(const json_t *graph, const json_t *node, const char *side,
                        const char *port);

/* Reads at most MAX_RANK numbers from 0 to `max`. Returns how many; 0 if it is anything else. */
int frontend_numbers(const json_t *object, const char *name, int64_t max, int64_t *values);

/* Gives the node's outputs their sizes and strides, if its inputs have theirs. `inputs` are its
 * ports in the order of proto/graph/operation.h, and end with NULL. */
void frontend_fill_outputs(const json_t *graph, json_t *node, enum operation_kind kind,
                           const char *const *inputs);
