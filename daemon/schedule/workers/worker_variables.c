#include "daemon/schedule/workers/worker_variables.h"

#include <stdbool.h>

#include "proto/base/memory.h"

/* Whatever begins so is left out, so that a variable of a later version is too. */
static const char *const dropped[] = {
    "CUDA_",  "CUDNN_", "CUBLAS", "CUTLASS_",       "CASK_", "NVIDIA_",
    "NVRTC_", "__CUDA", "__NV",   "NOTIFY_SOCKET=", NULL,
};

/* These only say which GPUs there are, how much of their memory may be used, and where the JIT
 * cache and the logs go. */
static const char *const kept[] = {
    VISIBLE_DEVICES, "CUDA_DEVICE_ORDER=", "CUDA_DEVICE_MEMORY_",     "CUDA_CACHE_",
    "CUDNN_LOG",     "CUBLASLT_LOG_",      "NVIDIA_VISIBLE_DEVICES=", NULL,
};

static bool begins_with_any(const char *variable, const char *const *prefixes)
{
    while (*prefixes && strncmp(variable, *prefixes, strlen(*prefixes)) != 0)
        prefixes++;
    return *prefixes;
}

static bool is_inherited(const char *variable, bool has_own_devices)
{
    if (has_own_devices && strncmp(variable, VISIBLE_DEVICES, strlen(VISIBLE_DEVICES)) == 0)
        return false;
    return !begins_with_any(variable, dropped) || begins_with_any(variable, kept);
}

char **worker_variables(char *const *variables, char *visible_devices)
{
    char **inherited = NULL;
    size_t count = 0;

    for (; *variables; variables++)
        if (is_inherited(*variables, visible_devices))
            APPEND(inherited, count) = *variables;
    APPEND(inherited, count) = visible_devices;
    APPEND(inherited, count) = NULL;
    return inherited;
}
