/* Stands for cuDNN and all its parts, for cuBLASLt and for NVRTC. It has their functions' names,
 * and tells versions and failures as the STAND_IN_* variables say. */
#include <stdlib.h>

#include "client/gpu/runtime/vendor.h"

static size_t setting(const char *name, size_t otherwise)
{
    const char *value = getenv(name);

    return value ? strtoul(value, NULL, 10) : otherwise;
}

/* Under another name in C, as the headers declare the real ones. */
#define GIVES(name, value)                       \
    size_t stand_in_##name(void) __asm__(#name); \
    size_t stand_in_##name(void)                 \
    {                                            \
        return value;                            \
    }
#define GIVES_ONE(name) GIVES(name, 1)

CUDNN_FUNCTIONS(GIVES_ONE)
CUBLASLT_FUNCTIONS(GIVES_ONE)
GIVES(cudnnGetCudartVersion, setting("STAND_IN_CUDNN_CUDA", 13000))
GIVES(cublasLtGetCudartVersion, setting("STAND_IN_CUBLASLT_CUDA", 13000))
GIVES(cudnnOpsVersionCheck, setting("STAND_IN_PART_ERROR", 0))
GIVES(nvrtcCreateProgram, 0)
GIVES(nvrtcCompileProgram, setting("STAND_IN_NVRTC_ERROR", 0))
