#include "daemon/worker/base/resources.h"

#include <dlfcn.h>
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "proto/base/limits.h"
#include "proto/base/paths.h"
#include "proto/base/text.h"
#include "proto/wire/worker_link.h"

/* With less than these left, a library's failure is blamed on the shortage. */
#define LEAST_HOST_BYTES (128 * MIB)
#define LEAST_GPU_BYTES (64 * MIB)
#define LEAST_DISK_BYTES (4 * MIB)

#define NVRTC_OUT_OF_MEMORY 1
#define NVRTC_INVALID_OPTION 5

/* ---- NVRTC ---- */

struct nvrtc {
    int (*create)(void **program, const char *source, const char *name, int header_count,
                  const char **headers, const char **header_names);
    int (*compile)(void *program, int option_count, const char **options);
    int (*destroy)(void **program);
    const char *(*describe)(int result);
};

/* Looks for NVRTC where cuDNN does. The library stays loaded. */
static void *open_nvrtc(const pretune_gpu *gpu, const char *name)
{
    static const char *const folders[] = {".", "../../cuda_nvrtc/lib", "../../cu13/lib"};
    void *library = dlopen(name, RTLD_LAZY | RTLD_LOCAL);
    char relative[PATH_MAX];
    char path[PATH_MAX];

    for (size_t i = 0; !library && i < COUNT_OF(folders); i++)
        if (path_format(relative, "%s/%s", folders[i], name) &&
            path_beside(path, gpu->libraries.cudnn_path, relative))
            library = dlopen(path, RTLD_LAZY | RTLD_LOCAL);
    return library;
}

bool resources_bind(void *library, const char *name, void *function)
{
    void *address = dlsym(library, name);

    memcpy(function, (const void *)&address, sizeof address);
    return address;
}

static size_t cuda_major_of_cudnn(const pretune_gpu *gpu)
{
    void *cudnn = dlopen(gpu->libraries.cudnn_path, RTLD_LAZY | RTLD_NOLOAD);
    size_t (*read_version)(void);

    return cudnn && resources_bind(cudnn, "cudnnGetCudartVersion", (void *)&read_version)
               ? read_version() / 1000
               : 0;
}

/* Returns an nvrtcResult. `option` may be NULL. */
static int compile_empty_kernel(const struct nvrtc *nvrtc, const char *option)
{
    void *program;
    int result = nvrtc->create(&program, "__global__ void empty() {}", "empty.cu", 0, NULL, NULL);

    if (result != 0)
        return result;
    result = nvrtc->compile(program, option != NULL, &option);
    nvrtc->destroy(&program);
    return result;
}

/* NVRTC loads without its builtins, and fails only when it compiles. */
static bool test_nvrtc(const pretune_gpu *gpu, struct error *error)
{
    struct nvrtc nvrtc;
    char name[32];

    snprintf(name, sizeof name, "libnvrtc.so.%zu", cuda_major_of_cudnn(gpu));
    void *library = open_nvrtc(gpu, name);
    if (!library || !resources_bind(library, "nvrtcCreateProgram", (void *)&nvrtc.create) ||
        !resources_bind(library, "nvrtcCompileProgram", (void *)&nvrtc.compile) ||
        !resources_bind(library, "nvrtcDestroyProgram", (void *)&nvrtc.destroy) ||
        !resources_bind(library, "nvrtcGetErrorString", (void *)&nvrtc.describe))
        return fail(error, STATUS_FAILED,
                    "%s cannot be loaded, and without it cuDNN leaves out the engines that it "
                    "compiles; install NVRTC beside cuBLASLt",
                    name);
    /* Versions that lack the option have no cache either. */
    int result = compile_empty_kernel(&nvrtc, "--no-cache");
    if (result == NVRTC_INVALID_OPTION)
        result = compile_empty_kernel(&nvrtc, NULL);
    if (result == NVRTC_OUT_OF_MEMORY)
        return fail(error, STATUS_SHORTAGE, "the host has too little memory left for NVRTC");
    return result == 0 ||
           fail(error, STATUS_FAILED,
                "%s compiles nothing (%s), so cuDNN cannot build the engines that it compiles; "
                "install NVRTC with its libnvrtc-builtins beside cuBLASLt",
                name, nvrtc.describe(result));
}

/* With a device profile and no driver, cuDNN compiles nothing in any case. */
static bool can_compile(const pretune_gpu *gpu)
{
    return !gpu->environment.profile || dlopen("libcuda.so.1", RTLD_LAZY | RTLD_LOCAL);
}

bool resources_check_compiler(const pretune_gpu *gpu, struct error *error)
{
    static bool has_passed;

    has_passed = has_passed || !can_compile(gpu) || test_nvrtc(gpu, error);
    return has_passed;
}

/* ---- Memory and disks ---- */

/* A signal handler may call it. */
static bool has_host_memory(void)
{
    void *memory =
        mmap(NULL, LEAST_HOST_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    return memory != MAP_FAILED && munmap(memory, LEAST_HOST_BYTES) == 0;
}

/* The GPU's context, if there is one, is current on the main thread. */
static bool check_gpu_memory(const pretune_gpu *gpu, struct error *error)
{
    size_t available;
    size_t total;

    return !gpu->context || gpu->vendor.cuMemGetInfo(&available, &total) != CUDA_SUCCESS ||
           available >= LEAST_GPU_BYTES ||
           fail(error, STATUS_SHORTAGE, "the GPU has only %s free", text_size(available).text);
}

/* `folder` may be NULL. */
static bool check_disk(const char *folder, struct error *error)
{
    struct statvfs disk;

    return !folder || statvfs(folder, &disk) != 0 || (disk.f_flag & ST_RDONLY) ||
           disk.f_blocks == 0 || disk.f_bavail * disk.f_frsize >= LEAST_DISK_BYTES ||
           fail(error, STATUS_SHORTAGE, "the disk of %s is full, and NVRTC writes there", folder);
}

static bool check_compiler_disks(struct error *error)
{
    const char *cache = path_from_environment("CUDA_CACHE_PATH");
    const char *temporary = path_from_environment("TMPDIR");

    return check_disk(cache ? cache : path_from_environment("HOME"), error) &&
           check_disk(temporary ? temporary : P_tmpdir, error);
}

bool resources_check(pretune_gpu *gpu, bool compiles, struct error *error)
{
    if (!has_host_memory())
        return fail(error, STATUS_SHORTAGE,
                    "the host has less than %s of memory left for the worker",
                    text_size(LEAST_HOST_BYTES).text);
    return check_gpu_memory(gpu, error) &&
           (!compiles || !can_compile(gpu) ||
            (check_compiler_disks(error) && test_nvrtc(gpu, error)));
}

/* ---- Crashes ---- */

static struct sigaction earlier_actions[NSIG];

/* An allocation that fails ends in abort(), or in a write through NULL. Any other crash goes on to
 * whatever handled it before: a faulting instruction does so by running again. */
static void on_crash(int signal_number, siginfo_t *details, void *context)
{
    (void)context;
    if (errno == ENOMEM || !has_host_memory())
        _exit(WORKER_EXIT_NO_MEMORY);
    sigaction(signal_number, &earlier_actions[signal_number], NULL);
    if (details->si_code <= 0)
        raise(signal_number);
}

void resources_watch_crashes(void)
{
    struct sigaction action = {.sa_sigaction = on_crash, .sa_flags = SA_SIGINFO | SA_ONSTACK};

    sigaction(SIGABRT, &action, &earlier_actions[SIGABRT]);
    sigaction(SIGSEGV, &action, &earlier_actions[SIGSEGV]);
}
