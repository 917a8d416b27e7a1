/* Stands for cuDNN and all its parts, for cuBLASLt and for NVRTC. It has their functions' names,
 * and tells versions and failures as the STAND_IN_* variables say. It also has the names of the
 * functions of cuBLAS and the driver, of which blas.c replaces some. */
#include <stdlib.h>
#include <string.h>

#include "client/gpu/runtime/vendor.h"

static size_t setting(const char *name, size_t otherwise)
{
    const char *value = getenv(name);

    return value ? strtoul(value, NULL, 10) : otherwise;
}

static size_t answer_of(const char *function)
{
    if (strcmp(function, "cudnnBackendCreateDescriptor") == 0)
        return CUDNN_STATUS_SUCCESS;
    if (strcmp(function, "cudnnGetErrorString") == 0)
        return (size_t) "an error";
    return strcmp(function, "cudnnBackendFinalize") == 0 ? setting("STAND_IN_ENGINES_ERROR", 1) : 1;
}

/* Under another name in C, as the headers declare the real ones. */
#define GIVES(name, value)                                             \
    __attribute__((weak)) size_t stand_in_##name(void) __asm__(#name); \
    size_t stand_in_##name(void)                                       \
    {                                                                  \
        return value;                                                  \
    }
#define GIVES_ZERO(name) GIVES(name, 0)
#define GIVES_ONE(name) GIVES(name, 1)
#define GIVES_AS_CUDNN(name) GIVES(name, answer_of(#name))

CUDNN_FUNCTIONS(GIVES_AS_CUDNN)
CUBLASLT_FUNCTIONS(GIVES_ONE)
CUBLAS_FUNCTIONS(GIVES_ZERO)
DRIVER_FUNCTIONS(GIVES_ZERO)
GIVES(cudnnGetCudartVersion, setting("STAND_IN_CUDNN_CUDA", 13000))
GIVES(cublasLtGetCudartVersion, setting("STAND_IN_CUBLASLT_CUDA", 13000))
GIVES(cudnnOpsVersionCheck, setting("STAND_IN_PART_ERROR", 0))
GIVES(nvrtcCreateProgram, 0)
GIVES(nvrtcCompileProgram, setting("STAND_IN_NVRTC_ERROR", 0))
