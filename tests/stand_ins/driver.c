/* A libcuda.so.1 that describes one GPU as the STAND_IN_* variables say, and runs nothing. */
#include <cuda.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int setting(const char *name, int otherwise)
{
    const char *value = getenv(name);

    return value ? (int)strtol(value, NULL, 10) : otherwise;
}

/* Tells a test where each process that loads the driver would look for an MPS server. */
__attribute__((constructor)) static void log_mps_folder(void)
{
    const char *path = getenv("STAND_IN_MPS_LOG");
    const char *folder = getenv("CUDA_MPS_PIPE_DIRECTORY");
    FILE *log = path ? fopen(path, "ae") : NULL;

    if (log) {
        fprintf(log, "%s\n", folder ? folder : "/tmp");
        fclose(log);
    }
}

CUresult cuInit(unsigned Flags)
{
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");

    (void)Flags;
    puts("noise from the driver");
    fflush(stdout);
    if (getenv("STAND_IN_CRASH"))
        abort();
    if (getenv("STAND_IN_HANG"))
        pause();
    if (visible && strcmp(visible, "0") != 0)
        return CUDA_ERROR_NO_DEVICE;
    return (CUresult)setting("STAND_IN_ERROR", CUDA_SUCCESS);
}

CUresult cuDriverGetVersion(int *driverVersion)
{
    *driverVersion = setting("STAND_IN_CUDA", 13000);
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count)
{
    *count = 1;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal)
{
    *device = ordinal;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int len, CUdevice dev)
{
    snprintf(name, (size_t)len, "Stand-in %d", dev);
    return CUDA_SUCCESS;
}

CUresult cuDeviceTotalMem(size_t *bytes, CUdevice dev)
{
    (void)dev;
    *bytes = (size_t)80 << 30;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *pi, CUdevice_attribute attrib, CUdevice dev)
{
    (void)dev;
    *pi = attrib == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR ? setting("STAND_IN_MAJOR", 9)
          : attrib == CU_DEVICE_ATTRIBUTE_COMPUTE_MODE           ? setting("STAND_IN_MODE", 0)
                                                                 : 0;
    return CUDA_SUCCESS;
}
