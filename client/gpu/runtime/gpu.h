/* A pretune_gpu is one GPU, or one device profile, together with the vendor libraries that run
 * on it. It owns a reference to the GPU's primary context, a cuDNN and a cuBLASLt handle, and
 * the modules of our kernels that have been loaded.
 *
 * Threads may share it. A cuDNN handle has one stream at a time, so a lock lets only one launch
 * be queued at once. It must outlive its ops. */
#pragma once

#include <pthread.h>

#include "client/gpu/runtime/vendor.h"
#include "client/include/pretune-gpu.h"

struct device_facts {
    CUdevice handle;
    char uuid[48];
    char name[256];
    uint32_t compute_capability;
    uint32_t sm_count;
    uint64_t memory_bytes;
    uint64_t l2_bytes;
};

/* The kernels of one .cu file, which are loaded at their first use. */
struct gpu_module {
    const void *image;
    CUmodule handle;
    struct gpu_module *next;
};

struct pretune_gpu {
    struct vendor vendor;
    struct library_set libraries;
    char cudnn_version[32];
    char cublaslt_version[32];

    cudnnBackendDescriptor_t profile; /* if set, there is no context, and nothing can run */

    struct device_facts device;
    CUcontext context; /* NULL if it borrows its callers' */
    struct gpu_module *modules;
    cudnnHandle_t cudnn;
    cublasLtHandle_t cublaslt;
    cublasHandle_t cublas;
    pthread_mutex_t launching; /* the cuDNN handle has one stream at a time */

    pretune_environment environment;
    pretune_gpu_info info;
};

/* Reads what identifies the GPU of that ordinal. It needs only the driver, and makes no context. */
bool gpu_read_facts(const struct vendor *vendor, int ordinal, struct device_facts *facts,
                    struct error *error);

/* Each of these returns NULL on failure, and otherwise a GPU that pretune_gpu_close() frees. One
 * that is opened from a profile or without a context can build plans, takes no GPU memory, and
 * runs nothing. */
pretune_gpu *gpu_open(const struct library_set *libraries, int ordinal, struct error *error);
pretune_gpu *gpu_open_profile(const struct library_set *libraries, const char *profile_json,
                              struct error *error);
pretune_gpu *gpu_open_without_context(const struct library_set *libraries, int ordinal,
                                      struct error *error);

/* Opens the GPU of the thread's context, which it borrows: every later call must come from a thread
 * that has the same one. It loads neither library and has no handle. Once it has one, it is never
 * closed. Its launch lock is recursive, so a thread may hold that while it prepares an op. */
pretune_gpu *gpu_open_borrowed(const struct library_set *libraries, struct error *error);

/* Each gives the GPU a library's functions and a handle, unless it has them. Call them as
 * gpu_module(). Only a borrowed GPU starts without the first two. */
bool gpu_add_cublaslt(pretune_gpu *gpu, struct error *error);
bool gpu_add_cudnn(pretune_gpu *gpu, struct error *error);
bool gpu_add_cublas(pretune_gpu *gpu, struct error *error);
bool gpu_has_cudnn(pretune_gpu *gpu);

/* Makes the GPU's context the thread's until gpu_leave(). */
bool gpu_enter(pretune_gpu *gpu, struct error *error);
void gpu_leave(pretune_gpu *gpu);

/* Returns the module of an image from EMBED_KERNELS(), and loads it the first time. Call it
 * while an op is prepared, and not during a launch, since it takes the launch lock. */
CUmodule gpu_module(pretune_gpu *gpu, const void *image, struct error *error);

/* Lets a kernel have that much shared memory. It needs the GPU's context, and fails with
 * STATUS_UNSUPPORTED if this GPU lacks the kernel or the memory. */
bool gpu_allow_shared(const pretune_gpu *gpu, CUmodule module, const char *name, uint32_t bytes,
                      struct error *error);

/* Our kernels all take one struct. */
struct kernel_launch {
    CUmodule module;
    const char *name;
    uint32_t blocks;
    uint32_t shared_bytes;
    CUstream stream;
    uint32_t threads; /* of a block; 0 for KERNEL_THREADS */
};
bool gpu_launch(const pretune_gpu *gpu, struct kernel_launch launch, const void *arguments,
                struct error *error);

/* Defines `name` as the image of a compiled .cu file, which must lie in the same folder as the C
 * file. */
#define EMBED_KERNELS(name, file)                                                               \
    __asm__(".pushsection .rodata\n.balign 16\n" #name ":\n.incbin \"" file "\"\n.popsection"); \
    extern const char(name)[] __attribute__((visibility("hidden")))
