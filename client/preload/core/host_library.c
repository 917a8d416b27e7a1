#include "client/preload/core/host_library.h"

#include <dlfcn.h>
#include <jansson.h>
#include <stdlib.h>
#include <string.h>

#include "client/preload/core/settings.h"
#include "client/preload/core/trace.h"
#include "proto/base/paths.h"

struct finding {
    struct host_library library;
    struct error error; /* STATUS_OK if it can be served */
};

/* The file itself may be a link, and stays one: its neighbours are looked for beside the link. */
static bool absolute(const char *file, char *path, struct error *error)
{
    char folder[PATH_MAX];
    char real[PATH_MAX];

    return (path_beside(folder, file, ".") && realpath(folder, real) &&
            path_format(path, "%s/%s", real, basename(file))) ||
           fail(error, STATUS_INVALID, "cannot find %s: %m", file);
}

static bool file_behind(enum hook hook, char *path, struct error *error)
{
    Dl_info info;

    if (!dladdr(hooks_real(hook), &info))
        return fail(error, STATUS_INVALID, "it is not loaded");
    return absolute(info.dli_fname, path, error);
}

/* cuDNN takes its parts from LD_LIBRARY_PATH before its own folder, and a worker never does. */
static bool check_parts(const char *cudnn_path, struct error *error)
{
    char identities[2][IDENTITY_BYTES];
    char beside[PATH_MAX];

    for (const char *const *part = cudnn_parts; *part; part++) {
        const char *files[] = {vendor_loaded_path((const char *const[]){*part, NULL}), beside};
        if (!files[0] || !path_beside(beside, cudnn_path, *part))
            continue;
        if (!identity_of_files(&files[0], 1, identities[0], error) ||
            !identity_of_files(&files[1], 1, identities[1], error))
            return false;
        if (strcmp(identities[0], identities[1]) != 0)
            return fail(error, STATUS_INVALID, "it mixes two builds, %s and %s", cudnn_path,
                        files[0]);
    }
    return true;
}

static bool find_cudnn(struct host_library *library, struct error *error)
{
    const char *loaded = vendor_loaded_path(cublaslt_sonames);
    char cublaslt[PATH_MAX];
    char folder[PATH_MAX];
    char cudnn[PATH_MAX];

    if (!file_behind(HOOK_cudnnBackendFinalize, cudnn, error) ||
        !vendor_bind_cudnn(&library->vendor, cudnn, error) || !check_parts(cudnn, error))
        return false;
    if (loaded)
        return absolute(loaded, cublaslt, error) &&
               libraries_identify(cudnn, cublaslt, &library->set, error);
    path_beside(folder, cudnn, ".");
    return libraries_in_folder(folder, &library->set, error);
}

static bool find_cublaslt(enum hook hook, struct host_library *library, struct error *error)
{
    const char *loaded = vendor_loaded_path((const char *const[]){CUDNN_SONAME, NULL});
    char cublaslt[PATH_MAX];
    char cudnn[PATH_MAX];

    if (!file_behind(hook, cublaslt, error) ||
        !vendor_bind_cublaslt(&library->vendor, cublaslt, error))
        return false;
    if (loaded)
        return absolute(loaded, cudnn, error) &&
               libraries_identify(cudnn, cublaslt, &library->set, error);
    return libraries_around_cublaslt(cublaslt, &library->set, error);
}

static void read_version(const char *path, const char *function, char *text, size_t size)
{
    void *library = dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
    size_t (*get_version)(void) =
        library ? (size_t(*)(void))dlsym_unhooked(library, function) : NULL;

    if (get_version)
        vendor_write_version(text, size, get_version());
}

static void read_versions(struct host_library *library)
{
    read_version(library->set.cudnn_path, "cudnnGetVersion", library->cudnn_version,
                 sizeof library->cudnn_version);
    read_version(library->set.cublaslt_path, "cublasLtGetVersion", library->cublaslt_version,
                 sizeof library->cublaslt_version);
}

/* Under no lock of ours, since it takes the loader's. Of threads that race, the first is kept. */
static const struct host_library *library_behind(enum hook hook)
{
    static _Atomic(struct finding *) findings[HOOK_COUNT];
    struct finding *known = atomic_load(&findings[hook]);
    bool is_cudnn = hook == HOOK_cudnnBackendFinalize;

    if (!known) {
        struct finding *made = calloc(1, sizeof *made);
        struct error error;
        if (!made)
            return NULL;
        if (!(is_cudnn ? find_cudnn(&made->library, &error)
                       : find_cublaslt(hook, &made->library, &error)))
            error_set(&made->error, STATUS_INVALID, "the program's %s cannot be tuned for: %s",
                      is_cudnn ? "cuDNN" : "cuBLASLt", error.message);
        else
            read_versions(&made->library);
        dlerror();
        if (atomic_compare_exchange_strong(&findings[hook], &known, made))
            known = made;
        else
            free(made);
        if (known->error.status != STATUS_OK)
            trace_step_aside(NULL, REASON_NO_LIBRARY, known->error.message);
    }
    return known->error.status == STATUS_OK ? &known->library : NULL;
}

const struct host_library *host_cudnn(void)
{
    return library_behind(HOOK_cudnnBackendFinalize);
}

const struct host_library *host_cublaslt(enum hook hook)
{
    return library_behind(hook);
}

/* NULL unless the program has loaded it, as one with a cuDNN or cuBLASLt handle has. */
static const struct vendor *driver(void)
{
    static _Atomic(const struct vendor *) known;
    static struct vendor kept;
    struct vendor found;
    struct error error;

    if (atomic_load(&known) || !vendor_loaded_path((const char *const[]){"libcuda.so.1", NULL}) ||
        !vendor_load_driver(&found, &error))
        return atomic_load(&known);
    state_lock(LOCK_SETUP);
    if (!atomic_load(&known))
        kept = found;
    atomic_store(&known, &kept);
    state_unlock(LOCK_SETUP);
    return &kept;
}

int host_ordinal(void)
{
    const struct vendor *vendor = driver();
    CUdevice device;

    if (!vendor)
        return -1;
    CUresult result = vendor->cuCtxGetDevice(&device);
    /* A thread that has chosen no device gets the first from the CUDA runtime. */
    return result == CUDA_SUCCESS ? device : result == CUDA_ERROR_INVALID_CONTEXT ? 0 : -1;
}

CUcontext host_context(void)
{
    const struct vendor *vendor = driver();
    CUcontext context;

    return vendor && vendor->cuCtxGetCurrent(&context) == CUDA_SUCCESS ? context : NULL;
}

bool host_join(CUcontext context)
{
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    const struct vendor *vendor = driver();

    return !context || (vendor && vendor->cuCtxSetCurrent(context) == CUDA_SUCCESS &&
                        vendor->cuThreadExchangeStreamCaptureMode(&mode) == CUDA_SUCCESS);
}

bool host_device(int ordinal, struct device_facts *facts, struct error *error)
{
    static struct device_facts known[MAX_DEVICES];

    if (ordinal < 0 || ordinal >= MAX_DEVICES)
        return fail(error, STATUS_INVALID, "the thread has no CUDA device");
    state_lock(LOCK_SETUP);
    *facts = known[ordinal];
    state_unlock(LOCK_SETUP);
    if (*facts->uuid)
        return true;
    if (!gpu_read_facts(driver(), ordinal, facts, error))
        return false;
    state_lock(LOCK_SETUP);
    known[ordinal] = *facts;
    state_unlock(LOCK_SETUP);
    return true;
}

void host_read_profile(const struct vendor *vendor, descriptor profile,
                       char text[MAX_PROFILE_BYTES])
{
    struct error ignored;
    struct descriptors reader = {vendor, .error = &ignored};

    text[descriptor_get(&reader, profile, CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION,
                        CUDNN_TYPE_CHAR, MAX_PROFILE_BYTES - 1, text)] = '\0';
}

bool host_described_device(const struct vendor *vendor, descriptor profile,
                           struct device_facts *facts, struct error *error)
{
    char text[MAX_PROFILE_BYTES];
    const char *name;
    int version;
    int sm_count;

    host_read_profile(vendor, profile, text);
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
