/* From the JSON of one of cudnn-frontend's graphs to the descriptors that it would give cuDNN. */
#ifndef FORMATS_FRONTEND_GRAPH_H
#define FORMATS_FRONTEND_GRAPH_H

#include <jansson.h>

#include "proto/error.h"

/* The graph is changed. The caller frees the line. */
char *frontend_graph_line(json_t *graph, struct error *error);

#endif
