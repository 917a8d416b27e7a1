/* cuBLAS has no getter for the workspace that a program has given a handle. This module follows it
 * through the hooks of cublasSetWorkspace(), of cublasSetStream(), which resets it, and of
 * cublasDestroy(). Any thread may call it. */
#pragma once

#include "client/gpu/runtime/vendor.h"

/* All zeros means that the program offers none. */
struct workspace {
    void *memory;
    size_t bytes;
};

struct workspace workspaces_find(cublasHandle_t handle);
