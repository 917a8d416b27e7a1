/* This module checks that the JSON of a cudnn-frontend graph holds nothing that frontend_graph.h
 * would leave out, and that it tells its tensors apart. It keeps no state. */
#pragma once

#include <jansson.h>

#include "proto/base/error.h"

/* Call it before anything is filled in. */
bool frontend_check(json_t *graph, struct error *error);

/* Checks a node's own keys. `known` has those beyond the keys that every node has, each between
 * spaces. */
bool frontend_check_node(json_t *node, const char *known, struct error *error);
