/* A libcuda.so.1 that takes any kernel and runs none. With it, and a device profile, cuDNN builds
 * the engines that it compiles at run time. */
#define SUCCESS 0
#define NO_DEVICE 100

#define ANSWERS(name, status) \
    int name(void)            \
    {                         \
        return status;        \
    }

#define GIVES(name, Type, value) \
    int name(Type result[1])     \
    {                            \
        *result = value;         \
        return SUCCESS;          \
    }

GIVES(cuLibraryLoadData, const char *, "library")
GIVES(cuLibraryGetKernel, const char *, "kernel")
GIVES(cuKernelGetFunction, const char *, "function")
GIVES(cuKernelGetAttribute, int, 0)
ANSWERS(cuKernelSetAttribute, SUCCESS)
ANSWERS(cuLibraryUnload, SUCCESS)

ANSWERS(cuCtxGetCurrent, NO_DEVICE)
ANSWERS(cuCtxGetLimit, NO_DEVICE)
ANSWERS(cuCtxPopCurrent, NO_DEVICE)
ANSWERS(cuCtxPushCurrent, NO_DEVICE)
ANSWERS(cuDeviceGet, NO_DEVICE)
ANSWERS(cuDeviceGetCount, NO_DEVICE)
ANSWERS(cuDriverGetVersion, NO_DEVICE)
ANSWERS(cuGetErrorName, NO_DEVICE)
ANSWERS(cuGetErrorString, NO_DEVICE)
ANSWERS(cuLaunchCooperativeKernel, NO_DEVICE)
ANSWERS(cuLaunchKernel, NO_DEVICE)
ANSWERS(cuLaunchKernelEx, NO_DEVICE)
ANSWERS(cuLibraryLoadFromFile, NO_DEVICE)
ANSWERS(cuLinkAddData, NO_DEVICE)
ANSWERS(cuLinkComplete, NO_DEVICE)
ANSWERS(cuLinkCreate, NO_DEVICE)
ANSWERS(cuLinkDestroy, NO_DEVICE)
ANSWERS(cuOccupancyMaxPotentialClusterSize, NO_DEVICE)
ANSWERS(cuStreamGetCtx, NO_DEVICE)

/* cuDNN 9.28 is linked to the driver, and does not load without these. */
ANSWERS(cuModuleGetFunction, NO_DEVICE)
ANSWERS(cuModuleLoadData, NO_DEVICE)
ANSWERS(cuModuleUnload, NO_DEVICE)
ANSWERS(cuTensorMapEncodeIm2col, NO_DEVICE)
ANSWERS(cuTensorMapEncodeTiled, NO_DEVICE)
