#include "client/gpu/runtime/vendor.h"

#include <dlfcn.h>
#include <link.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>

#include "proto/base/paths.h"

struct symbol {
    const char *name;
    size_t offset;
};

/* Two steps, so that cuMemAlloc becomes cuMemAlloc_v2 as the header wants. */
#define QUOTE(name) #name
#define SYMBOL(name) {QUOTE(name), offsetof(struct vendor, name)},

static const struct symbol driver_symbols[] = {DRIVER_FUNCTIONS(SYMBOL){0}};
static const struct symbol cudnn_symbols[] = {CUDNN_FUNCTIONS(SYMBOL){0}};
static const struct symbol cublaslt_symbols[] = {CUBLASLT_FUNCTIONS(SYMBOL){0}};
static const struct symbol cublas_symbols[] = {CUBLAS_FUNCTIONS(SYMBOL){0}};

static bool load(struct vendor *vendor, const char *path, const struct symbol *symbols,
                 struct error *error)
{
    void *library = dlopen(path, RTLD_LAZY | RTLD_LOCAL);

    if (!library)
        return fail(error, STATUS_FAILED, "%s", dlerror());
    for (; symbols && symbols->name; symbols++) {
        void *address = dlsym(library, symbols->name);
        if (!address)
            return fail(error, STATUS_FAILED, "%s is too old: it lacks %s", path, symbols->name);
        memcpy((char *)vendor + symbols->offset, &address, sizeof address);
    }
    return true;
}

bool vendor_load_driver(struct vendor *vendor, struct error *error)
{
    if (!load(vendor, "libcuda.so.1", driver_symbols, error))
        return fail(error, STATUS_FAILED, "there is no usable NVIDIA driver (%s)", error->message);
    return CUDA_CALL(vendor, error, cuInit, 0);
}

bool vendor_bind_cudnn(struct vendor *vendor, const char *path, struct error *error)
{
    return load(vendor, path, cudnn_symbols, error);
}

bool vendor_bind_cublaslt(struct vendor *vendor, const char *path, struct error *error)
{
    return load(vendor, path, cublaslt_symbols, error);
}

bool vendor_bind_cublas(struct vendor *vendor, const char *path, struct error *error)
{
    return load(vendor, path, cublas_symbols, error);
}

const char *vendor_loaded_path(const char *const *sonames)
{
    for (; *sonames; sonames++) {
        void *library = dlopen(*sonames, RTLD_LAZY | RTLD_NOLOAD);
        struct link_map *map;
        if (library && dlinfo(library, RTLD_DI_LINKMAP, &map) == 0)
            return map->l_name;
    }
    return NULL;
}

/* Both libraries give their version as 10000 * major + 100 * minor + patch. */
void vendor_write_version(char *text, size_t size, size_t version)
{
    snprintf(text, size, "%zu.%zu.%zu", version / 10000, version / 100 % 100, version % 100);
}

bool vendor_find_loaded(struct library_set *set)
{
    const char *cudnn = vendor_loaded_path((const char *const[]){CUDNN_SONAME, NULL});
    const char *cublaslt = vendor_loaded_path(cublaslt_sonames);
    char folder[PATH_MAX];
    struct error ignored;

    if (cudnn && cublaslt)
        return libraries_identify(cudnn, cublaslt, set, &ignored);
    return cudnn && path_beside(folder, cudnn, ".") && libraries_in_folder(folder, set, &ignored);
}

/* cuDNN compiles with whichever NVRTC it finds by name, so the set's own goes first. */
static void load_nvrtc(const char *cublaslt_path)
{
    static const char *const places[] = {"libnvrtc.so.13", "libnvrtc.so.12",
                                         "../../cuda_nvrtc/lib/libnvrtc.so.12"};
    char path[PATH_MAX];

    for (size_t i = 0; i < COUNT_OF(places); i++)
        if (path_beside(path, cublaslt_path, places[i]) && dlopen(path, RTLD_LAZY | RTLD_LOCAL))
            return;
}

/* Left to itself, cuDNN would take its parts from LD_LIBRARY_PATH before its own folder. */
static bool load_cudnn_parts(const char *cudnn_path, struct error *error)
{
    const char **files = cudnn_files_list(cudnn_path, error);
    bool ok = files;

    for (size_t i = 1; ok && files[i]; i++)
        ok = load(NULL, files[i], NULL, error);
    free(files);
    return ok;
}

bool vendor_load_libraries(struct vendor *vendor, const struct library_set *set,
                           struct error *error)
{
    struct library_set loaded;

    if (vendor_find_loaded(&loaded) && strcmp(loaded.cudnn_id, set->cudnn_id) != 0)
        return fail(error, STATUS_INVALID, "this process already has another cuDNN, %s, than %s",
                    loaded.cudnn_path, set->cudnn_path);
    if (!load(vendor, set->cublaslt_path, cublaslt_symbols, error))
        return false;
    load_nvrtc(set->cublaslt_path);
    return load_cudnn_parts(set->cudnn_path, error) &&
           load(vendor, set->cudnn_path, cudnn_symbols, error);
}

bool cuda_ok(const struct vendor *vendor, CUresult result, const char *what, struct error *error)
{
    const char *text = NULL;

    if (result == CUDA_SUCCESS)
        return true;
    vendor->cuGetErrorString(result, &text);
    return fail(error, result == CUDA_ERROR_OUT_OF_MEMORY ? STATUS_SHORTAGE : STATUS_FAILED,
                "%s: %s", what, text ? text : "unknown CUDA error");
}

static Pretune__Status cudnn_status(cudnnStatus_t status)
{
    switch (status) {
    case CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED:
    case CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED:
        return STATUS_SHORTAGE;
    /* Faults of the installation, which say nothing about the problem. */
    case CUDNN_STATUS_NOT_SUPPORTED_INCOMPATIBLE_CUDA_DRIVER:
    case CUDNN_STATUS_NOT_SUPPORTED_RUNTIME_PREREQUISITE_MISSING:
    case CUDNN_STATUS_NOT_SUPPORTED_SUBLIBRARY_UNAVAILABLE:
        return STATUS_FAILED;
    default:
        return CUDNN_STATUS_CATEGORY(status) == CUDNN_STATUS_NOT_SUPPORTED ||
                       CUDNN_STATUS_CATEGORY(status) == CUDNN_STATUS_BAD_PARAM
                   ? STATUS_UNSUPPORTED
                   : STATUS_FAILED;
    }
}

bool cudnn_ok(const struct vendor *vendor, cudnnStatus_t status, const char *what,
              struct error *error)
{
    char detail[256] = "";

    if (status == CUDNN_STATUS_SUCCESS)
        return true;
    vendor->cudnnGetLastErrorString(detail, sizeof detail);
    detail[strcspn(detail, "\n")] = '\0';
    return fail(error, cudnn_status(status), "%s: %s%s%s", what,
                vendor->cudnnGetErrorString(status), *detail ? ": " : "", detail);
}

bool cublaslt_ok(const struct vendor *vendor, cublasStatus_t status, const char *what,
                 struct error *error)
{
    if (status == CUBLAS_STATUS_SUCCESS)
        return true;
    bool refused = status == CUBLAS_STATUS_NOT_SUPPORTED || status == CUBLAS_STATUS_INVALID_VALUE ||
                   status == CUBLAS_STATUS_ARCH_MISMATCH;
    return fail(error,
                refused                                ? STATUS_UNSUPPORTED
                : status == CUBLAS_STATUS_ALLOC_FAILED ? STATUS_SHORTAGE
                                                       : STATUS_FAILED,
                "%s: %s", what, vendor->cublasLtGetStatusName(status));
}
