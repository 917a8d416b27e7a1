#include "client/preload/core/host_library.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "client/preload/core/trace.h"
#include "proto/base/paths.h"

struct resolution {
    struct host_library library;
    struct error error; /* STATUS_OK if the library can be tuned for */
};

static atomic_bool has_used_cudnn;

/* Resolves the file's folder, but not the file itself. If that is a symbolic link, its neighbours
 * are looked for beside the link. */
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

static bool check_part(const char *cudnn_path, const char *beside, struct error *error)
{
    const char *loaded = vendor_loaded_path((const char *const[]){basename(beside), NULL});
    char identities[2][IDENTITY_BYTES];

    if (!loaded)
        return true;
    if (!identity_of_files(&loaded, 1, identities[0], error) ||
        !identity_of_files(&beside, 1, identities[1], error))
        return false;
    return strcmp(identities[0], identities[1]) == 0 ||
           fail(error, STATUS_INVALID, "it mixes two builds, %s and %s", cudnn_path, loaded);
}

/* Checks that the parts of cuDNN that are loaded are those beside it. cuDNN takes its parts from
 * LD_LIBRARY_PATH before its own folder, and a worker never does. */
static bool check_parts(const char *cudnn_path, struct error *error)
{
    const char **files = cudnn_files_list(cudnn_path, error);
    bool ok = files;

    for (size_t i = 1; ok && files[i]; i++)
        ok = check_part(cudnn_path, files[i], error);
    free(files);
    return ok;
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

/* cuBLAS has loaded the cuBLASLt of its own major version, which identifies both. */
static bool find_cublas(enum hook hook, struct host_library *library, struct error *error)
{
    char cublas[PATH_MAX];

    return file_behind(hook, cublas, error) &&
           vendor_bind_cublas(&library->vendor, cublas, error) &&
           find_cublaslt(hook == HOOK_cublasGemmEx_12 ? HOOK_cublaslt_12 : HOOK_cublaslt_13,
                         library, error);
}

static void read_version(const char *path, const char *function, char *text, size_t size)
{
    void *library = dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
    size_t (*get_version)(void) = library ? (size_t(*)(void))dlsym(library, function) : NULL;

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

/* This holds no mutex, since it takes the loader's lock. If threads race, the first outcome
 * stays. */
const struct host_library *host_library_behind(enum hook hook)
{
    static _Atomic(struct resolution *) resolutions[HOOK_COUNT];
    struct resolution *known = atomic_load(&resolutions[hook]);
    bool is_cudnn = hook == HOOK_cudnnBackendFinalize;
    bool is_cublas = hook == HOOK_cublasGemmEx_12 || hook == HOOK_cublasGemmEx_13;

    if (!known) {
        struct resolution *made = calloc(1, sizeof *made);
        struct error error;
        if (!made)
            return NULL;
        if (!(is_cudnn ? find_cudnn(&made->library, &error)
                       : (is_cublas ? find_cublas : find_cublaslt)(hook, &made->library, &error)))
            error_set(&made->error, STATUS_INVALID, "the program's %s cannot be tuned for: %s",
                      is_cudnn    ? "cuDNN"
                      : is_cublas ? "cuBLAS"
                                  : "cuBLASLt",
                      error.message);
        else
            read_versions(&made->library);
        dlerror();
        if (atomic_compare_exchange_strong(&resolutions[hook], &known, made))
            known = made;
        else
            free(made);
        if (known->error.status != STATUS_OK)
            trace_step_aside(NULL, REASON_NO_LIBRARY, known->error.message);
    }
    return known->error.status == STATUS_OK ? &known->library : NULL;
}

const struct host_library *host_library_cudnn(void)
{
    return host_library_behind(HOOK_cudnnBackendFinalize);
}

void host_library_note_cudnn_use(void)
{
    if (!has_used_cudnn)
        has_used_cudnn = true;
}

const struct host_library *host_library_cudnn_if_used(void)
{
    return has_used_cudnn ? host_library_cudnn() : NULL;
}

struct descriptors host_library_descriptors(const struct host_library *library, descriptor profile)
{
    static _Thread_local struct error ignored;

    return (struct descriptors){&library->vendor, .profile = profile, .error = &ignored};
}
