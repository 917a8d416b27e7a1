/* This module finds and completes the tensors in the JSON of a cudnn-frontend graph. The frontend
 * logs a graph before it validates it, so the uids, types, sizes and strides that the program has
 * left open are filled in here, by the frontend's rules. The JSON is changed in place, and stays
 * the caller's. */
#pragma once

#include <jansson.h>

#include "proto/graph/graph.h"

/* Gives each tensor a uid and a type. It must be called before the other functions. Returns false
 * if the uids are a guess, since the frontend numbers those that are open in no fixed order. */
bool frontend_tensors_fill(json_t *graph);

/* Returns the tensor at a port of the node, or NULL. `side` is "inputs" or "outputs". */
json_t *frontend_tensors_at(const json_t *graph, const json_t *node, const char *side,
                            const char *port);

/* Reads the array `name` of at most MAX_RANK numbers from 0 to `max`. Returns how many it has, or 0
 * if it is not such an array. */
int frontend_tensors_numbers(const json_t *object, const char *name, int64_t max, int64_t *values);

/* Gives the node's outputs their sizes and strides, if its inputs have theirs. `inputs` names its
 * input ports in the order of proto/graph/operation.h, and ends with NULL. */
void frontend_tensors_infer_outputs(const json_t *graph, json_t *node, enum operation_kind kind,
                                    const char *const *inputs);
