/* This module opens and stores cuDNN's kernel caches, which let the kernels that were compiled
 * for a dynamic graph serve its other sizes. Descriptors belong to the caller's `struct
 * descriptors`. The module keeps no state, so the threads that compile may call it. */
#pragma once

#include "client/gpu/runtime/descriptors.h"

/* Returns the stored cache if the graph may use it, and otherwise an empty one. It must have
 * been verified at a second size, and compiled for tensors with the graph's uids: its kernels
 * find their arguments by uid, and cuDNN takes the cache for a graph with others all the same. */
ProtobufCBinaryData kernel_cache_usable(const struct graph *graph, ProtobufCBinaryData stored);

/* Returns a finalized cache for the graph, which starts with what is `stored`, if anything. */
descriptor kernel_cache_open(struct descriptors *made, descriptor graph,
                             ProtobufCBinaryData stored);

/* Says whether the cache has the config's kernel, so that its plan is built without compiling. */
bool kernel_cache_holds(const struct descriptors *made, descriptor cache, descriptor config);

/* From the JSON of a cache that started empty, and any `earlier` result of this function, makes one
 * that holds the config's kernel when it is opened. It has VERIFIED_KERNELS_KEY, so the caller
 * verifies it before passing it on, and frees it.
 *
 * cuDNN 9.19 never finds the kernels of its depthwise and grouped engines in a cache that it has
 * read. Such a cache only says that one which the process fills itself may serve other sizes. */
bool kernel_cache_store(struct descriptors *made, const struct graph *graph, descriptor described,
                        descriptor config, ProtobufCBinaryData fresh, ProtobufCBinaryData earlier,
                        ProtobufCBinaryData *stored);
