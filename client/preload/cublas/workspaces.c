#include "client/preload/cublas/workspaces.h"

#include <stdlib.h>

#define HASH_NONFATAL_OOM 1
#include <uthash.h>

#include "client/preload/core/hooks.h"
#include "client/preload/core/mutexes.h"

HANDLE_HOOKS(HOOK_EXPORT)

struct handle_item {
    cublasHandle_t handle;
    struct workspace workspace;
    UT_hash_handle hh;
};

static struct handle_item *items; /* under MUTEX_WORKSPACES */

struct workspace workspaces_find(cublasHandle_t handle)
{
    const struct handle_item *item;

    mutexes_lock(MUTEX_WORKSPACES);
    HASH_FIND_PTR(items, &handle, item);
    struct workspace workspace = item ? item->workspace : (struct workspace){0};
    mutexes_unlock(MUTEX_WORKSPACES);
    return workspace;
}

/* If memory runs out, the handle counts as one without a workspace. */
static void record(cublasHandle_t handle, struct workspace workspace)
{
    struct handle_item *item;

    mutexes_lock(MUTEX_WORKSPACES);
    HASH_FIND_PTR(items, &handle, item);
    if (item) {
        item->workspace = workspace;
    } else if (workspace.memory && (item = malloc(sizeof *item))) {
        *item = (struct handle_item){handle, .workspace = workspace};
        HASH_ADD_PTR(items, handle, item);
        if (!item->hh.tbl)
            free(item);
    }
    mutexes_unlock(MUTEX_WORKSPACES);
}

static void forget(cublasHandle_t handle)
{
    struct handle_item *item;

    mutexes_lock(MUTEX_WORKSPACES);
    HASH_FIND_PTR(items, &handle, item);
    if (item)
        HASH_DEL(items, item);
    mutexes_unlock(MUTEX_WORKSPACES);
    free(item);
}

#define DEFINE(major)                                                                          \
    cublasStatus_t hook_cublasSetWorkspace_v2_##major(cublasHandle_t handle, void *memory,     \
                                                      size_t bytes)                            \
    {                                                                                          \
        cublasStatus_t status = REAL(cublasSetWorkspace_v2_##major)(handle, memory, bytes);    \
        bool is_set = status == CUBLAS_STATUS_SUCCESS && memory;                               \
        record(handle, is_set ? (struct workspace){memory, bytes} : (struct workspace){0});    \
        return status;                                                                         \
    }                                                                                          \
    cublasStatus_t hook_cublasSetStream_v2_##major(cublasHandle_t handle, cudaStream_t stream) \
    {                                                                                          \
        record(handle, (struct workspace){0});                                                 \
        return REAL(cublasSetStream_v2_##major)(handle, stream);                               \
    }                                                                                          \
    cublasStatus_t hook_cublasDestroy_v2_##major(cublasHandle_t handle)                        \
    {                                                                                          \
        forget(handle);                                                                        \
        return REAL(cublasDestroy_v2_##major)(handle);                                         \
    }
DEFINE(12)
DEFINE(13)
