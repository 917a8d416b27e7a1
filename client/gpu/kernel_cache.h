/* cuDNN's kernel caches, which let a dynamic graph's kernels serve other sizes. */
#ifndef CLIENT_GPU_KERNEL_CACHE_H
#define CLIENT_GPU_KERNEL_CACHE_H

#include "client/gpu/descriptors.h"

/* A finalized cache for the graph, which starts with what is `stored`, if anything. */
descriptor kernel_cache_open(struct descriptors *made, descriptor graph,
                             ProtobufCBinaryData stored);

bool kernel_cache_holds(const struct descriptors *made, descriptor cache, descriptor config);

/* From the JSON of a cache that started empty, and any `earlier` result of this function, makes one
 * that holds the config's kernel when it is opened. The caller frees it. */
bool kernel_cache_store(struct descriptors *made, descriptor graph, descriptor config,
                        ProtobufCBinaryData fresh, ProtobufCBinaryData earlier,
                        ProtobufCBinaryData *stored);

#endif
