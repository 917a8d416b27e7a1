/* Makes a context on the first GPU as soon as it starts, and prints the MiB that are then free. */
#include <stdio.h>

#include "client/gpu/runtime/vendor.h"
#include "proto/base/limits.h"

int main(void)
{
    struct vendor vendor;
    struct error error;
    CUcontext context;
    size_t free_bytes;
    size_t total_bytes;

    if (!vendor_load_driver(&vendor, &error) ||
        !CUDA_CALL(&vendor, &error, cuDevicePrimaryCtxRetain, &context, 0) ||
        !CUDA_CALL(&vendor, &error, cuCtxSetCurrent, context) ||
        !CUDA_CALL(&vendor, &error, cuMemGetInfo, &free_bytes, &total_bytes)) {
        fprintf(stderr, "bench-memory: %s\n", error.message);
        return 1;
    }
    printf("%zu\n", (size_t)(free_bytes / MIB));
    return 0;
}
