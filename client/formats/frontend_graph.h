/* This module turns the JSON of one cudnn-frontend graph into a problem line. It builds the
 * descriptors that the frontend would give cuDNN, with the same attributes and no others, since
 * they make up the key of a `graph` problem. It keeps no state. */
#pragma once

#include <jansson.h>

#include "proto/base/error.h"

/* Returns the line, which the caller frees, or NULL with `error` set. It fills in what the JSON
 * leaves open, and so changes `graph`. */
char *frontend_graph_line(json_t *graph, struct error *error);
