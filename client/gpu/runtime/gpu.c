#include "client/gpu/runtime/gpu.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "client/gpu/runtime/descriptors.h"
#include "client/gpu/runtime/kernel.h"
#include "proto/base/paths.h"
#include "proto/base/text.h"

static void write_uuid(const CUuuid *uuid, struct device_facts *facts)
{
    struct text text = text_on(facts->uuid, sizeof facts->uuid);

    text_add(&text, "GPU");
    for (int i = 0; i < 16; i++)
        text_add(&text, "%s%02x", i == 0 || (i >= 4 && i <= 10 && i % 2 == 0) ? "-" : "",
                 (unsigned char)uuid->bytes[i]);
}

bool gpu_read_facts(const struct vendor *vendor, int ordinal, struct device_facts *facts,
                    struct error *error)
{
    CUdevice device;
    CUuuid uuid;
    size_t memory;
    int major;
    int minor;
    int sm_count;
    int l2_bytes;

    if (!CUDA_CALL(vendor, error, cuDeviceGet, &device, ordinal) ||
        !CUDA_CALL(vendor, error, cuDeviceGetUuid, &uuid, device) ||
        !CUDA_CALL(vendor, error, cuDeviceGetName, facts->name, sizeof facts->name, device) ||
        !CUDA_CALL(vendor, error, cuDeviceTotalMem, &memory, device) ||
        !CUDA_CALL(vendor, error, cuDeviceGetAttribute, &major,
                   CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device) ||
        !CUDA_CALL(vendor, error, cuDeviceGetAttribute, &minor,
                   CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device) ||
        !CUDA_CALL(vendor, error, cuDeviceGetAttribute, &sm_count,
                   CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, device) ||
        !CUDA_CALL(vendor, error, cuDeviceGetAttribute, &l2_bytes,
                   CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE, device))
        return false;
    write_uuid(&uuid, facts);
    facts->handle = device;
    facts->compute_capability = (uint32_t)(10 * major + minor);
    facts->sm_count = (uint32_t)sm_count;
    facts->memory_bytes = memory;
    facts->l2_bytes = (uint64_t)l2_bytes;
    return true;
}

static pretune_gpu *load_libraries(const struct library_set *libraries, struct error *error)
{
    pretune_gpu *gpu = calloc(1, sizeof *gpu);

    if (!gpu) {
        error_set(error, STATUS_SHORTAGE, "out of memory");
        return NULL;
    }
    if (!vendor_load_libraries(&gpu->vendor, libraries, error)) {
        free(gpu);
        return NULL;
    }
    pthread_mutex_init(&gpu->launching, NULL);
    gpu->libraries = *libraries;
    vendor_write_version(gpu->cudnn_version, sizeof gpu->cudnn_version,
                         gpu->vendor.cudnnGetVersion());
    vendor_write_version(gpu->cublaslt_version, sizeof gpu->cublaslt_version,
                         gpu->vendor.cublasLtGetVersion());
    gpu->environment = (pretune_environment){
        .gpu = gpu->device.name,
        .cudnn_id = gpu->libraries.cudnn_id,
        .cublaslt_id = gpu->libraries.cublaslt_id,
        .cudnn_version = gpu->cudnn_version,
        .cublaslt_version = gpu->cublaslt_version,
    };
    gpu->info = (pretune_gpu_info){
        .uuid = gpu->device.uuid,
        .cudnn_path = gpu->libraries.cudnn_path,
        .cublaslt_path = gpu->libraries.cublaslt_path,
        .environment = &gpu->environment,
    };
    return gpu;
}

static bool attach(pretune_gpu *gpu, int ordinal, struct error *error)
{
    struct vendor *vendor = &gpu->vendor;

    if (!vendor_load_driver(vendor, error) ||
        !gpu_read_facts(vendor, ordinal, &gpu->device, error) ||
        !CUDA_CALL(vendor, error, cuDevicePrimaryCtxRetain, &gpu->context, gpu->device.handle) ||
        !gpu_enter(gpu, error))
        return false;
    gpu->environment.compute_capability = gpu->device.compute_capability;
    gpu->environment.sm_count = gpu->device.sm_count;
    bool ok = CUDNN_CALL(vendor, error, cudnnCreate, &gpu->cudnn) &&
              CUBLASLT_CALL(vendor, error, cublasLtCreate, &gpu->cublaslt);
    gpu_leave(gpu);
    return ok;
}

pretune_gpu *gpu_open(const struct library_set *libraries, int ordinal, struct error *error)
{
    pretune_gpu *gpu = load_libraries(libraries, error);

    if (!gpu || attach(gpu, ordinal, error))
        return gpu;
    pretune_gpu_close(gpu);
    return NULL;
}

/* Closes the GPU unless it can be described. */
static pretune_gpu *describe(pretune_gpu *gpu, const char *profile_json, int ordinal,
                             struct error *error)
{
    struct descriptors made = descriptors_for(gpu, error);

    gpu->profile = descriptor_of_device(&made, profile_json, ordinal);
    gpu->environment.profile = profile_json != NULL;
    if (gpu->profile)
        return gpu;
    pretune_gpu_close(gpu);
    return NULL;
}

pretune_gpu *gpu_open_profile(const struct library_set *libraries, const char *profile_json,
                              struct error *error)
{
    pretune_gpu *gpu = load_libraries(libraries, error);

    return gpu ? describe(gpu, profile_json, 0, error) : NULL;
}

pretune_gpu *gpu_open_without_context(const struct library_set *libraries, int ordinal,
                                      struct error *error)
{
    pretune_gpu *gpu = load_libraries(libraries, error);

    if (gpu && vendor_load_driver(&gpu->vendor, error) &&
        gpu_read_facts(&gpu->vendor, ordinal, &gpu->device, error))
        return describe(gpu, NULL, ordinal, error);
    pretune_gpu_close(gpu);
    return NULL;
}

pretune_gpu *gpu_open_borrowed(const struct library_set *libraries, struct error *error)
{
    pretune_gpu *gpu = calloc(1, sizeof *gpu);
    CUdevice device;

    if (!gpu) {
        error_set(error, STATUS_SHORTAGE, "out of memory");
        return NULL;
    }
    gpu->launching = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
    gpu->libraries = *libraries;
    if (vendor_load_driver(&gpu->vendor, error) &&
        CUDA_CALL(&gpu->vendor, error, cuCtxGetDevice, &device) &&
        gpu_read_facts(&gpu->vendor, device, &gpu->device, error))
        return gpu;
    pretune_gpu_close(gpu);
    return NULL;
}

bool gpu_add_cublaslt(pretune_gpu *gpu, struct error *error)
{
    pthread_mutex_lock(&gpu->launching);
    bool ok =
        gpu->cublaslt || (vendor_bind_cublaslt(&gpu->vendor, gpu->libraries.cublaslt_path, error) &&
                          CUBLASLT_CALL(&gpu->vendor, error, cublasLtCreate, &gpu->cublaslt));
    pthread_mutex_unlock(&gpu->launching);
    return ok;
}

bool gpu_add_cudnn(pretune_gpu *gpu, struct error *error)
{
    pthread_mutex_lock(&gpu->launching);
    bool ok = gpu->cudnn || (vendor_bind_cudnn(&gpu->vendor, gpu->libraries.cudnn_path, error) &&
                             CUDNN_CALL(&gpu->vendor, error, cudnnCreate, &gpu->cudnn));
    pthread_mutex_unlock(&gpu->launching);
    return ok;
}

bool gpu_has_cudnn(pretune_gpu *gpu)
{
    pthread_mutex_lock(&gpu->launching);
    bool has = gpu->cudnn;
    pthread_mutex_unlock(&gpu->launching);
    return has;
}

/* cuBLAS and cuBLASLt come as one package, so the same build of one lies beside the other. */
static bool load_cublas(pretune_gpu *gpu, struct error *error)
{
    char name[32];
    char path[PATH_MAX];

    snprintf(name, sizeof name, "libcublas.so.%zu", gpu->vendor.cublasLtGetVersion() / 10000);
    if (!path_beside(path, gpu->libraries.cublaslt_path, name) || access(path, F_OK) != 0)
        return fail(error, STATUS_UNSUPPORTED, "there is no %s beside cuBLASLt", name);
    return vendor_bind_cublas(&gpu->vendor, path, error);
}

bool gpu_add_cublas(pretune_gpu *gpu, struct error *error)
{
    pthread_mutex_lock(&gpu->launching);
    bool ok = gpu->cublas || (load_cublas(gpu, error) &&
                              CUBLASLT_CALL(&gpu->vendor, error, cublasCreate_v2, &gpu->cublas));
    pthread_mutex_unlock(&gpu->launching);
    return ok;
}

void pretune_gpu_close(pretune_gpu *gpu)
{
    struct error ignored;

    if (!gpu)
        return;
    if (gpu->profile)
        gpu->vendor.cudnnBackendDestroyDescriptor(gpu->profile);
    if (gpu->context && gpu_enter(gpu, &ignored)) {
        if (gpu->cublas)
            gpu->vendor.cublasDestroy_v2(gpu->cublas);
        if (gpu->cublaslt)
            gpu->vendor.cublasLtDestroy(gpu->cublaslt);
        if (gpu->cudnn)
            gpu->vendor.cudnnDestroy(gpu->cudnn);
        for (struct gpu_module *module = gpu->modules; module; module = module->next)
            gpu->vendor.cuModuleUnload(module->handle);
        gpu_leave(gpu);
        gpu->vendor.cuDevicePrimaryCtxRelease(gpu->device.handle);
    }
    for (struct gpu_module *module; (module = gpu->modules); free(module))
        gpu->modules = module->next;
    pthread_mutex_destroy(&gpu->launching);
    free(gpu);
}

bool gpu_enter(pretune_gpu *gpu, struct error *error)
{
    return !gpu->context || CUDA_CALL(&gpu->vendor, error, cuCtxPushCurrent, gpu->context);
}

void gpu_leave(pretune_gpu *gpu)
{
    CUcontext left;

    if (gpu->context)
        gpu->vendor.cuCtxPopCurrent(&left);
}

static struct gpu_module *load_module(pretune_gpu *gpu, const void *image, struct error *error)
{
    struct gpu_module *module = calloc(1, sizeof *module);

    if (!module) {
        error_set(error, STATUS_SHORTAGE, "out of memory");
        return NULL;
    }
    *module = (struct gpu_module){image, .next = gpu->modules};
    if (CUDA_CALL(&gpu->vendor, error, cuModuleLoadData, &module->handle, image))
        return gpu->modules = module;
    free(module);
    return NULL;
}

CUmodule gpu_module(pretune_gpu *gpu, const void *image, struct error *error)
{
    pthread_mutex_lock(&gpu->launching);
    struct gpu_module *module = gpu->modules;
    while (module && module->image != image)
        module = module->next;
    if (!module)
        module = load_module(gpu, image, error);
    pthread_mutex_unlock(&gpu->launching);
    return module ? module->handle : NULL;
}

bool gpu_allow_shared(const pretune_gpu *gpu, CUmodule module, const char *name, uint32_t bytes,
                      struct error *error)
{
    CUfunction kernel;
    CUresult found = gpu->vendor.cuModuleGetFunction(&kernel, module, name);
    int most_bytes;

    if (found == CUDA_ERROR_NOT_FOUND)
        return fail(error, STATUS_UNSUPPORTED,
                    "the kernel needs compute capability 8.0 or later, and a build for this GPU");
    if (!cuda_ok(&gpu->vendor, found, "cuModuleGetFunction", error) ||
        !CUDA_CALL(&gpu->vendor, error, cuDeviceGetAttribute, &most_bytes,
                   CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, gpu->device.handle))
        return false;
    if (bytes > (uint32_t)most_bytes)
        return fail(error, STATUS_UNSUPPORTED, "it needs %s of shared memory, and a block has %s",
                    text_size(bytes).text, text_size((uint64_t)most_bytes).text);
    return CUDA_CALL(&gpu->vendor, error, cuFuncSetAttribute, kernel,
                     CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, most_bytes);
}

bool gpu_launch(const pretune_gpu *gpu, struct kernel_launch launch, const void *arguments,
                struct error *error)
{
    void *parameters[] = {(void *)arguments};
    CUfunction kernel;

    return CUDA_CALL(&gpu->vendor, error, cuModuleGetFunction, &kernel, launch.module,
                     launch.name) &&
           CUDA_CALL(&gpu->vendor, error, cuLaunchKernel, kernel, launch.blocks, 1, 1,
                     launch.threads ? launch.threads : KERNEL_THREADS, 1, 1, launch.shared_bytes,
                     launch.stream, parameters, NULL);
}
