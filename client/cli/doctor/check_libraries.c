/* Whether cuDNN, cuBLASLt and NVRTC are there, load, and fit each other and the driver. */
#include <dlfcn.h>
#include <glob.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "client/cli/doctor/diagnosis.h"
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

static void find_too_old(struct exam *exam, enum result result, const char *path)
{
    exam_find(exam, result, "%s is cuDNN 8, whose programs pretune leaves alone", path);
    exam_cure(exam, "install cuDNN 9, or a framework that brings it, such as PyTorch 2.4 or later");
}

static bool choose(struct exam *exam, struct library_set *set)
{
    const char *libs = exam->options->libs;
    const char *python = exam->options->python;
    char old[PATH_MAX];
    struct error error;

    exam->doing = "looking for the libraries";
    if (!libs && !python && !libraries_of_active_environment(set)) {
        libs = *exam->libs ? exam->libs : NULL;
        python = *exam->python ? exam->python : NULL;
    }
    if (libraries_choose(libs, python, set, &error)) {
        if (!exam->options->libs && !exam->options->python &&
            !libraries_of_active_environment(&(struct library_set){0}) &&
            find_cudnn_8_of_environment(old))
            find_too_old(exam, RESULT_WARNING, old);
        return true;
    }
    if (find_cudnn_8(libs, python, old)) {
        find_too_old(exam, RESULT_FAULT, old);
    } else if (exam->daemon_serves && !exam->options->libs && !exam->options->python) {
        exam_find(exam, RESULT_SKIPPED, "you have none, so commands ask about the daemon's own");
    } else {
        exam_find(exam, RESULT_FAULT, "%s", error.message);
        exam_cure(exam, "activate your framework's environment, or install cuDNN 9 and cuBLAS, "
                        "such as with pip install nvidia-cudnn-cu13");
    }
    return false;
}

/* A function of the library, which is loaded, that takes nothing and returns a number. */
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

static bool parts_agree(struct exam *exam, const struct library_set *set)
{
    static const char *const checks[] = {"cudnnGraphVersionCheck", "cudnnOpsVersionCheck",
                                         "cudnnCnnVersionCheck"};

    for (size_t i = 0; i < COUNT_OF(checks); i++) {
        if (ASK(cudnnStatus_t, set->cudnn_path, checks[i]) == CUDNN_STATUS_SUCCESS)
            continue;
        exam_find(exam, RESULT_FAULT, "the parts beside %s are of different versions: %s fails",
                  set->cudnn_path, checks[i]);
        exam_cure(exam, REINSTALL);
        return false;
    }
    return true;
}

/* Within one major version of CUDA, any driver will do. */
static bool cuda_agrees(struct exam *exam, const struct library_set *set, size_t cuda)
{
    size_t cublaslt_cuda = ASK(size_t, set->cublaslt_path, "cublasLtGetCudartVersion");

    if (cublaslt_cuda / 1000 != cuda / 1000) {
        exam_find(exam, RESULT_FAULT, "%s is built for CUDA %d.%d, and %s for %d.%d",
                  set->cudnn_path, CUDA_NUMBERS(cuda), set->cublaslt_path,
                  CUDA_NUMBERS(cublaslt_cuda));
        exam_cure(exam, "install both for one major version of CUDA, and remove the other's");
        return false;
    }
    if (exam->driver_cuda && (size_t)exam->driver_cuda / 1000 < cuda / 1000) {
        exam_find(exam, RESULT_FAULT, "%s is built for CUDA %d.%d, and the driver runs up to %d.%d",
                  set->cudnn_path, CUDA_NUMBERS(cuda), CUDA_NUMBERS(exam->driver_cuda));
        exam_cure(exam, "upgrade the driver, or install the libraries' builds for CUDA %d",
                  exam->driver_cuda / 1000);
        return false;
    }
    return true;
}

/* It loads without its builtins, and fails only when it compiles. */
static void check_nvrtc(struct exam *exam, size_t cuda)
{
    int (*create)(void **, const char *, const char *, int, const char **, const char **);
    int (*compile)(void *, int, const char **);
    void *program;
    char name[32];

    exam->doing = "compiling with NVRTC";
    snprintf(name, sizeof name, "libnvrtc.so.%zu", cuda / 1000);
    void *nvrtc = dlopen(name, RTLD_LAZY | RTLD_LOCAL);
    if (nvrtc && BIND(nvrtc, "nvrtcCreateProgram", create) &&
        BIND(nvrtc, "nvrtcCompileProgram", compile) &&
        create(&program, "__global__ void nothing() {}", "doctor.cu", 0, NULL, NULL) == 0 &&
        compile(program, 0, NULL) == 0)
        return;
    exam_find(exam, RESULT_FAULT, "%s %s, so cuDNN cannot build the engines that it compiles", name,
              nvrtc ? "compiles nothing" : "is missing");
    exam_cure(exam, "install NVRTC for CUDA %zu, with its libnvrtc-builtins, beside cuBLASLt",
              cuda / 1000);
}

/* The worker loads the parts by path, but a framework leaves that to cuDNN. */
static void check_search_path(struct exam *exam, const struct library_set *set)
{
    const char *list = path_from_environment("LD_LIBRARY_PATH");
    char own[PATH_MAX];
    char other[PATH_MAX];
    char ids[2][IDENTITY_BYTES];
    struct error error;

    path_beside(own, set->cudnn_path, cudnn_parts[0]);
    for (size_t length; list && *list; list += length + (list[length] == ':')) {
        length = strcspn(list, ":");
        if (!path_format(other, "%.*s/%s", (int)length, list, cudnn_parts[0]) ||
            !identity_of_files(&(const char *){other}, 1, ids[0], &error))
            continue;
        if (identity_of_files(&(const char *){own}, 1, ids[1], &error) &&
            strcmp(ids[0], ids[1]) != 0) {
            exam_find(exam, RESULT_WARNING,
                      "LD_LIBRARY_PATH has another cuDNN, %s, whose parts a program may mix in",
                      other);
            exam_cure(exam, "take %.*s out of LD_LIBRARY_PATH", (int)length, list);
        }
        return;
    }
}

void check_libraries(struct exam *exam)
{
    struct library_set set;
    struct vendor vendor;
    struct error error;

    if (!choose(exam, &set))
        return;
    exam->doing = "loading cuDNN and cuBLASLt";
    if (!vendor_load_libraries(&vendor, &set, &error)) {
        exam_find(exam, RESULT_FAULT, "they are damaged or of mixed builds: %s", error.message);
        exam_cure(exam, REINSTALL);
        return;
    }
    size_t cuda = ASK(size_t, set.cudnn_path, "cudnnGetCudartVersion");
    if (!parts_agree(exam, &set) || !cuda_agrees(exam, &set, cuda))
        return;
    size_t cudnn = vendor.cudnnGetVersion();
    size_t cublaslt = vendor.cublasLtGetVersion();
    exam->has_libraries = true;
    exam_find(exam, RESULT_OK, "cuDNN %zu.%zu.%zu for CUDA %d.%d is %s", VERSION_NUMBERS(cudnn),
              CUDA_NUMBERS(cuda), set.cudnn_path);
    exam_find(exam, RESULT_OK, "cuBLASLt %zu.%zu.%zu is %s", VERSION_NUMBERS(cublaslt),
              set.cublaslt_path);
    check_search_path(exam, &set);
    check_nvrtc(exam, cuda);
}
