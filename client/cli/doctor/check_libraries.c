/* This check finds out whether cuDNN, cuBLASLt and NVRTC are there, load, and fit each other and
 * the driver. */
#include <dlfcn.h>
#include <glob.h>
#include <stdlib.h>
#include <string.h>

#include "client/cli/doctor/checks.h"
#include "client/cli/doctor/os.h"
#include "client/gpu/runtime/vendor.h"
#include "proto/base/paths.h"

#define REINSTALL \
    "remove every copy of cuDNN from that folder, and install one; or name another with --libs"
#define VERSION_NUMBERS(version) (version) / 10000, (version) / 100 % 100, (version) % 100

static bool find_cudnn_8_under(const char *root, char *path)
{
    char pattern[PATH_MAX];
    glob_t matches = {0};

    return root &&
           path_format(pattern,
                       "%s/{,lib/,lib64/,lib/*-linux-gnu/,{,nvidia/}cudnn/lib/,"
                       "lib/python3*/*-packages/{nvidia/cudnn,torch}/lib/}libcudnn.so.8",
                       root) &&
           glob(pattern, GLOB_BRACE, NULL, &matches) == 0 &&
           path_format(path, "%s", matches.gl_pathv[0]);
}

static bool find_cudnn_8_of_environment(char *path)
{
    const char *prefix = path_from_environment("VIRTUAL_ENV");

    return find_cudnn_8_under(prefix ? prefix : path_from_environment("CONDA_PREFIX"), path);
}

static bool find_cudnn_8(const char *libs, const char *python, char *path)
{
    char prefix[PATH_MAX];

    if (libs)
        return find_cudnn_8_under(libs, path);
    if (python)
        return path_beside(prefix, python, "..") && find_cudnn_8_under(prefix, path);
    return find_cudnn_8_of_environment(path) ||
           find_cudnn_8_under(path_from_environment("CUDA_HOME"), path) ||
           find_cudnn_8_under("{/usr/local/cuda,/usr/local,/usr}", path);
}

static void add_too_old(struct diagnosis *state, enum result result, const char *path)
{
    diagnosis_add(state, result, "%s is cuDNN 8, whose programs pretune leaves alone", path);
    diagnosis_add_fix(
        state, "install cuDNN 9, or a framework that brings it, such as PyTorch 2.4 or later");
}

/* Finds the libraries that commands would use. If there are none, it adds the finding that says
 * why, and returns false. */
static bool choose(struct diagnosis *state, struct library_set *set)
{
    const char *libs = state->options->libs;
    const char *python = state->options->python;
    char old[PATH_MAX];
    struct error error;

    state->doing = "looking for the libraries";
    if (!libs && !python && !libraries_of_active_environment(set)) {
        libs = *state->libs ? state->libs : NULL;
        python = *state->python ? state->python : NULL;
    }
    if (libraries_choose(libs, python, set, &error)) {
        if (!state->options->libs && !state->options->python &&
            !libraries_of_active_environment(&(struct library_set){0}) &&
            find_cudnn_8_of_environment(old))
            add_too_old(state, RESULT_WARNING, old);
        return true;
    }
    if (find_cudnn_8(libs, python, old)) {
        add_too_old(state, RESULT_FAULT, old);
    } else if (state->daemon_serves && !state->options->libs && !state->options->python) {
        diagnosis_add(state, RESULT_SKIPPED,
                      "you have none, so commands ask about the daemon's own");
    } else {
        diagnosis_add(state, RESULT_FAULT, "%s", error.message);
        diagnosis_add_fix(state,
                          "activate your framework's environment, or install cuDNN 9 and cuBLAS, "
                          "such as with pip install nvidia-cudnn-cu13");
    }
    return false;
}

/* Calls a function without arguments in a library that is already loaded. The result is 0 if the
 * library has no such function. */
#define ASK(Type, path, name) ((Type(*)(void))function_of(path, name))()

static size_t give_zero(void)
{
    return 0;
}

static void *function_of(const char *path, const char *name)
{
    void *function = dlsym(dlopen(path, RTLD_LAZY | RTLD_NOLOAD), name);

    return function ? function : (void *)give_zero;
}

static bool parts_agree(struct diagnosis *state, const struct library_set *set)
{
    static const char *const checks[] = {"cudnnGraphVersionCheck", "cudnnOpsVersionCheck",
                                         "cudnnCnnVersionCheck"};

    for (size_t i = 0; i < COUNT_OF(checks); i++) {
        if (ASK(cudnnStatus_t, set->cudnn_path, checks[i]) == CUDNN_STATUS_SUCCESS)
            continue;
        diagnosis_add(state, RESULT_FAULT,
                      "the parts beside %s are of different versions: %s fails", set->cudnn_path,
                      checks[i]);
        diagnosis_add_fix(state, REINSTALL);
        return false;
    }
    return true;
}

/* The parts that hold engines and heuristics have no such check. cuDNN compares their versions when
 * it first finalizes a descriptor, even an empty one. */
static bool engines_agree(struct diagnosis *state, const struct vendor *vendor)
{
    cudnnBackendDescriptor_t tensor;
    struct error error;

    if (vendor->cudnnBackendCreateDescriptor(CUDNN_BACKEND_TENSOR_DESCRIPTOR, &tensor))
        return true;
    cudnnStatus_t status = vendor->cudnnBackendFinalize(tensor);
    bool agree = status != CUDNN_STATUS_SUBLIBRARY_VERSION_MISMATCH ||
                 cudnn_ok(vendor, status, "cuDNN's parts are of different versions", &error);
    vendor->cudnnBackendDestroyDescriptor(tensor);
    if (!agree) {
        diagnosis_add(state, RESULT_FAULT, "%s", error.message);
        diagnosis_add_fix(state, REINSTALL);
    }
    return agree;
}

/* Only the major versions of CUDA are compared, since within one of those any driver will do. */
static bool cuda_agrees(struct diagnosis *state, const struct library_set *set, size_t cuda)
{
    size_t cublaslt_cuda = ASK(size_t, set->cublaslt_path, "cublasLtGetCudartVersion");

    if (cublaslt_cuda / 1000 != cuda / 1000) {
        diagnosis_add(state, RESULT_FAULT, "%s is built for CUDA %d.%d, and %s for %d.%d",
                      set->cudnn_path, CUDA_NUMBERS(cuda), set->cublaslt_path,
                      CUDA_NUMBERS(cublaslt_cuda));
        diagnosis_add_fix(state,
                          "install both for one major version of CUDA, and remove the other's");
        return false;
    }
    if (state->driver_cuda && (size_t)state->driver_cuda / 1000 < cuda / 1000) {
        diagnosis_add(state, RESULT_FAULT,
                      "%s is built for CUDA %d.%d, and the driver runs up to %d.%d",
                      set->cudnn_path, CUDA_NUMBERS(cuda), CUDA_NUMBERS(state->driver_cuda));
        diagnosis_add_fix(state, "upgrade the driver, or install the libraries' builds for CUDA %d",
                          state->driver_cuda / 1000);
        return false;
    }
    return true;
}

/* This compiles a kernel, because NVRTC loads even without libnvrtc-builtins and fails only when it
 * compiles. */
static void check_nvrtc(struct diagnosis *state, size_t cuda)
{
    int (*create)(void **, const char *, const char *, int, const char **, const char **);
    int (*compile)(void *, int, const char **);
    void *program;
    char name[32];

    state->doing = "compiling with NVRTC";
    snprintf(name, sizeof name, "libnvrtc.so.%zu", cuda / 1000);
    void *nvrtc = dlopen(name, RTLD_LAZY | RTLD_LOCAL);
    if (nvrtc && OS_BIND(nvrtc, "nvrtcCreateProgram", create) &&
        OS_BIND(nvrtc, "nvrtcCompileProgram", compile) &&
        create(&program, "__global__ void nothing() {}", "doctor.cu", 0, NULL, NULL) == 0 &&
        compile(program, 0, NULL) == 0)
        return;
    diagnosis_add(state, RESULT_FAULT, "%s %s, so cuDNN cannot build the engines that it compiles",
                  name, nvrtc ? "compiles nothing" : "is missing");
    diagnosis_add_fix(state,
                      "install NVRTC for CUDA %zu, with its libnvrtc-builtins, beside cuBLASLt",
                      cuda / 1000);
}

/* Warns, and returns true, if the first file of the part's name on LD_LIBRARY_PATH is another. */
static bool warn_if_hidden(struct diagnosis *state, const char *part)
{
    const char *list = path_from_environment("LD_LIBRARY_PATH");
    char other[PATH_MAX];
    char ids[2][IDENTITY_BYTES];
    struct error error;

    for (size_t length; list && *list; list += length + (list[length] == ':')) {
        length = strcspn(list, ":");
        if (!path_format(other, "%.*s/%s", (int)length, list, basename(part)) ||
            !identity_of_files(&(const char *){other}, 1, ids[0], &error))
            continue;
        if (!identity_of_files(&part, 1, ids[1], &error) || strcmp(ids[0], ids[1]) == 0)
            return false;
        diagnosis_add(state, RESULT_WARNING,
                      "LD_LIBRARY_PATH has another cuDNN, %s, whose parts a program may mix in",
                      other);
        diagnosis_add_fix(state, "take %.*s out of LD_LIBRARY_PATH", (int)length, list);
        return true;
    }
    return false;
}

/* The worker loads cuDNN's parts by their paths, but in a framework cuDNN searches for them and may
 * find another build's. */
static void check_search_path(struct diagnosis *state, const struct library_set *set)
{
    const char **files = cudnn_files_list(set->cudnn_path, &(struct error){0});

    for (size_t i = 1; files && files[i]; i++)
        if (warn_if_hidden(state, files[i]))
            break;
    free(files);
}

static void add_not_loaded(struct diagnosis *state, const struct error *error)
{
    if (strstr(error->message, "libcuda.so.1")) {
        diagnosis_add(state, RESULT_FAULT, "this build does not load without NVIDIA's driver: %s",
                      error->message);
        diagnosis_add_fix(state, "install the driver, or another version of cuDNN");
        return;
    }
    diagnosis_add(state, RESULT_FAULT, "they are damaged or of mixed builds: %s", error->message);
    diagnosis_add_fix(state, REINSTALL);
}

void check_libraries(struct diagnosis *state)
{
    struct library_set set;
    struct vendor vendor;
    struct error error;

    if (!choose(state, &set))
        return;
    state->doing = "loading cuDNN and cuBLASLt";
    if (!vendor_load_libraries(&vendor, &set, &error)) {
        add_not_loaded(state, &error);
        return;
    }
    size_t cuda = ASK(size_t, set.cudnn_path, "cudnnGetCudartVersion");
    if (!parts_agree(state, &set) || !engines_agree(state, &vendor) ||
        !cuda_agrees(state, &set, cuda))
        return;
    size_t cudnn = vendor.cudnnGetVersion();
    size_t cublaslt = vendor.cublasLtGetVersion();
    state->has_libraries = true;
    diagnosis_add(state, RESULT_OK, "cuDNN %zu.%zu.%zu for CUDA %d.%d is %s",
                  VERSION_NUMBERS(cudnn), CUDA_NUMBERS(cuda), set.cudnn_path);
    diagnosis_add(state, RESULT_OK, "cuBLASLt %zu.%zu.%zu is %s", VERSION_NUMBERS(cublaslt),
                  set.cublaslt_path);
    check_search_path(state, &set);
    check_nvrtc(state, cuda);
}
