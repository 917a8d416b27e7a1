/* The exact graph as one line of JSON, uids and all. Stored plans are keyed by it, so its spelling
 * is part of the database format. */
#ifndef PROTO_GRAPH_JSON_H
#define PROTO_GRAPH_JSON_H

#include "proto/graph.h"

/* The caller frees the result. NULL if out of memory. */
char *graph_to_json(const struct graph *graph);

#endif
