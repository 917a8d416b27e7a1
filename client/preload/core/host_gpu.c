#include "client/preload/core/host_gpu.h"

#include <jansson.h>
#include <stdatomic.h>

#include "client/preload/core/mutexes.h"

/* Returns NULL unless the program has loaded the driver, as one with a library's handle has. */
static const struct vendor *driver(void)
{
    static _Atomic(const struct vendor *) known;
    static struct vendor bound;
    struct vendor found;
    struct error error;

    if (atomic_load(&known) || !vendor_loaded_path((const char *const[]){"libcuda.so.1", NULL}) ||
        !vendor_load_driver(&found, &error))
        return atomic_load(&known);
    mutexes_lock(MUTEX_HOST_GPU);
    if (!atomic_load(&known))
        bound = found;
    atomic_store(&known, &bound);
    mutexes_unlock(MUTEX_HOST_GPU);
    return &bound;
}

int host_gpu_ordinal(void)
{
    const struct vendor *vendor = driver();
    CUdevice device;

    if (!vendor)
        return -1;
    CUresult result = vendor->cuCtxGetDevice(&device);
    /* A thread that has chosen no device gets the first from the CUDA runtime. */
    return result == CUDA_SUCCESS ? device : result == CUDA_ERROR_INVALID_CONTEXT ? 0 : -1;
}

CUcontext host_gpu_context(void)
{
    const struct vendor *vendor = driver();
    CUcontext context;

    return vendor && vendor->cuCtxGetCurrent(&context) == CUDA_SUCCESS ? context : NULL;
}

uint64_t host_gpu_context_id(void)
{
    const struct vendor *vendor = driver();
    unsigned long long id;

    return vendor && vendor->cuCtxGetId(NULL, &id) == CUDA_SUCCESS ? id + 1 : 0;
}

bool host_gpu_is_capturing(CUstream stream)
{
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_ACTIVE;
    const struct vendor *vendor = driver();

    if (vendor)
        vendor->cuStreamGetCaptureInfo_v2(stream, &status, NULL, NULL, NULL, NULL);
    return vendor && status != CU_STREAM_CAPTURE_STATUS_NONE;
}

bool host_gpu_enter_context(CUcontext context)
{
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    const struct vendor *vendor = driver();

    return !context || (vendor && vendor->cuCtxSetCurrent(context) == CUDA_SUCCESS &&
                        vendor->cuThreadExchangeStreamCaptureMode(&mode) == CUDA_SUCCESS);
}

bool host_gpu_facts(int ordinal, struct device_facts *facts, struct error *error)
{
    static struct device_facts known[MAX_DEVICES];

    if (ordinal < 0 || ordinal >= MAX_DEVICES)
        return fail(error, STATUS_INVALID, "the thread has no CUDA device");
    mutexes_lock(MUTEX_HOST_GPU);
    *facts = known[ordinal];
    mutexes_unlock(MUTEX_HOST_GPU);
    if (*facts->uuid)
        return true;
    if (!gpu_read_facts(driver(), ordinal, facts, error))
        return false;
    mutexes_lock(MUTEX_HOST_GPU);
    known[ordinal] = *facts;
    mutexes_unlock(MUTEX_HOST_GPU);
    return true;
}

void host_gpu_read_profile(const struct vendor *vendor, descriptor profile,
                           char text[MAX_PROFILE_BYTES])
{
    struct error ignored;
    struct descriptors reader = {vendor, .error = &ignored};

    text[descriptor_get(&reader, profile, CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION,
                        CUDNN_TYPE_CHAR, MAX_PROFILE_BYTES - 1, text)] = '\0';
}

bool host_gpu_facts_of_profile(const struct vendor *vendor, descriptor profile,
                               struct device_facts *facts, struct error *error)
{
    char text[MAX_PROFILE_BYTES];
    const char *name;
    int version;
    int sm_count;

    host_gpu_read_profile(vendor, profile, text);
    json_t *json = json_loads(text, 0, NULL);
    bool ok = json && json_unpack(json, "{ss si si}", "deviceName", &name, "deviceVer", &version,
                                  "multiProcessorCount", &sm_count) == 0;
    if (ok) {
        *facts = (struct device_facts){.compute_capability = (uint32_t)version / 10,
                                       .sm_count = (uint32_t)sm_count};
        snprintf(facts->name, sizeof facts->name, "%s", name);
    }
    json_decref(json);
    return ok || fail(error, STATUS_INVALID, "the program's device profile cannot be read");
}
