/* From the JSON of one of cudnn-frontend's graphs to the descriptors that it would give cuDNN. */
#ifndef CLIENT_FORMATS_FRONTEND_GRAPH_H
#define CLIENT_FORMATS_FRONTEND_GRAPH_H

#include <jansson.h>

#include "proto/base/error.h"

/* The graph is changed. The caller frees the line. */
char *frontend_graph_line(json_t *graph, struct error *error);

#endif
