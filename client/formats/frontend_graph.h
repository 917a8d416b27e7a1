/* From the JSON of one of cudnn-frontend's graphs to the descriptors that it would give cuDNN. */
#pragma once

#include <jansson.h>

#include "proto/base/error.h"

/* The graph is changed. The caller frees the line. */
char *frontend_graph_line(json_t *graph, struct error *error);
