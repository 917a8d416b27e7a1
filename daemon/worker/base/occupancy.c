#include "daemon/worker/base/occupancy.h"

#include <dlfcn.h>
#include <stdlib.h>

#include "daemon/worker/base/daemon_link.h"
#include "daemon/worker/base/resources.h"
#include "proto/base/clock.h"

#define RECENT_MS 200

/* Some toolkits lack nvml.h. */
#define NVML_SUCCESS 0
#define NVML_INSUFFICIENT_SIZE 7
#define NVML_EXCLUSIVE_PROCESS 3

static struct {
    int (*init)(void);
    int (*find)(const char *uuid, void **device);
    int (*processes)(void *device, unsigned *count, void *processes);
    int (*utilization)(void *device, unsigned gpu_and_memory[2]);
    int (*compute_mode)(void *device, int *mode);
} nvml;

static int64_t reported_ms;

static void *find_device(void)
{
    const char *uuid = getenv("CUDA_VISIBLE_DEVICES");
    void *library = uuid ? dlopen("libnvidia-ml.so.1", RTLD_LAZY | RTLD_LOCAL) : NULL;
    void *device = NULL;

    if (!library || !resources_bind(library, "nvmlInit_v2", (void *)&nvml.init) ||
        !resources_bind(library, "nvmlDeviceGetHandleByUUID", (void *)&nvml.find) ||
        !resources_bind(library, "nvmlDeviceGetComputeRunningProcesses_v3",
                        (void *)&nvml.processes) ||
        !resources_bind(library, "nvmlDeviceGetUtilizationRates", (void *)&nvml.utilization) ||
        !resources_bind(library, "nvmlDeviceGetComputeMode", (void *)&nvml.compute_mode))
        return NULL;
    return nvml.init() == NVML_SUCCESS && nvml.find(uuid, &device) == NVML_SUCCESS ? device : NULL;
}

Pretune__Occupancy occupancy_report(void)
{
    static void *device;
    Pretune__Occupancy occupancy = PRETUNE__OCCUPANCY__INIT;

    if (reported_ms == 0)
        device = find_device();
    if (device) {
        unsigned rates[2] = {0};
        int mode = 0;
        int code = nvml.processes(device, &occupancy.processes, NULL);
        occupancy.known = code == NVML_SUCCESS || code == NVML_INSUFFICIENT_SIZE;
        /* A MIG instance reports neither a utilization nor a compute mode. */
        if (nvml.utilization(device, rates) == NVML_SUCCESS)
            occupancy.utilization = rates[0];
        occupancy.exclusive =
            nvml.compute_mode(device, &mode) == NVML_SUCCESS && mode == NVML_EXCLUSIVE_PROCESS;
    }
    reported_ms = clock_ms();
    DAEMON_LINK_REPORT(OCCUPANCY, occupancy, &occupancy);
    return occupancy;
}

void occupancy_refresh(void)
{
    if (clock_ms() - reported_ms > RECENT_MS)
        occupancy_report();
}
