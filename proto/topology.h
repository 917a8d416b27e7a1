/* What the sizes of a dynamic problem have in common. cuDNN's kernel caches are stored by it, so
 * its spelling never changes. */
#ifndef PROTO_TOPOLOGY_H
#define PROTO_TOPOLOGY_H

/* The canonical text with its sizes and strides left open. The caller frees it. NULL if out of
 * memory. */
char *topology_of(const char *canonical);

#endif
