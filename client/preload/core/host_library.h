/* This module identifies the cuDNN and cuBLASLt that the host program has loaded, since an entry
 * holds only for the builds that it was measured with. It also binds their real functions for the
 * preload's own use.
 *
 * Each library is examined at its first use, and the outcome lasts as long as the process. Any
 * thread may call these functions, but not while it holds a mutex of the preload's, since they take
 * the dynamic loader's lock. */
#pragma once

#include "client/gpu/runtime/descriptors.h"
#include "client/preload/core/hooks.h"

struct host_library {
    struct vendor vendor; /* the real functions of that library, and of cuBLAS's cuBLASLt */
    struct library_set set;
    char cudnn_version[32], cublaslt_version[32]; /* empty if the program has not loaded it */
};

/* Returns the library behind the hook of cuBLASLt's heuristic, of cublasGemmEx or of
 * cudnnBackendFinalize, or NULL if it cannot be tuned for. The reason is then counted and printed.
 */
const struct host_library *host_library_behind(enum hook hook);

/* Returns the library behind all of cuDNN's hooks, or NULL likewise. */
const struct host_library *host_library_cudnn(void);

/* The first records that the program itself has called cuDNN. The second returns NULL before that,
 * and afterwards what host_library_cudnn() does. */
void host_library_note_cudnn_use(void);
const struct host_library *host_library_cudnn_if_used(void);

/* Returns an empty set of cuDNN descriptors for a caller that needs no error message. `profile` may
 * be NULL. Only the calling thread may use the set. */
struct descriptors host_library_descriptors(const struct host_library *library, descriptor profile);
