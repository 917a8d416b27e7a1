/* These checks look at the device nodes, the driver and the GPUs, as this user sees them. They are
 * skipped if a device profile takes the place of a GPU. */
#include <cuda.h>
#include <dlfcn.h>
#include <errno.h>
#include <glob.h>
#include <grp.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "client/cli/doctor/checks.h"
#include "client/cli/doctor/os.h"
#include "proto/base/text.h"

#define CONTROL_NODE "/dev/nvidiactl"
#define MEMORY_NODE "/dev/nvidia-uvm"
#define MAKE_NODES "run nvidia-modprobe -u -c 0 as root"
#define GIVE_GPUS "give a container --gpus all, and ask a scheduler for a GPU"
#define OLDEST_CUDA 12000
#define OLDEST_CAPABILITY 75 /* the oldest that our kernels are built for */

/* The usual errors of cuInit(). */
static const struct refusal {
    CUresult code;
    const char *cause;
    const char *fix;
} refusals[] = {
    {CUDA_ERROR_STUB_LIBRARY, "it is the toolkit's stub, which is only for linking",
     "take the stubs folder out of LD_LIBRARY_PATH"},
    {CUDA_ERROR_SYSTEM_DRIVER_MISMATCH, "it is of another version than the kernel's module",
     "reboot after a driver upgrade; in a container, remove the image's own libcuda"},
    {CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE, "this GPU has no forward compatibility",
     "take the compat folder out of LD_LIBRARY_PATH, and upgrade the driver"},
    {CUDA_ERROR_SYSTEM_NOT_READY, "the NVSwitch fabric is not up",
     "systemctl start nvidia-fabricmanager"},
    {CUDA_ERROR_MPS_CONNECTION_FAILED, "the MPS server does not answer",
     "start nvidia-cuda-mps-control, or unset CUDA_MPS_PIPE_DIRECTORY"},
    {CUDA_ERROR_UNKNOWN, "most often the module nvidia-uvm is missing or stuck",
     MAKE_NODES ", or reboot"},
};

static bool skips(struct diagnosis *state)
{
    if (state->uses_profile)
        diagnosis_add(state, RESULT_SKIPPED, "a device profile needs no GPU");
    return state->uses_profile;
}

/* ---- Device nodes ---- */

static bool is_denied(const char *node)
{
    return access(node, R_OK | W_OK) != 0 && errno != ENOENT;
}

static void explain_node(struct diagnosis *state, const char *node)
{
    bool by_mode = is_denied(node) && errno == EACCES;
    struct stat status = {0};

    stat(node, &status);
    const struct group *group = getgrgid(status.st_gid);
    diagnosis_add(state, RESULT_FAULT, "%s may not use %s, which has mode %03o",
                  os_user_text(geteuid()).text, node, status.st_mode & ACCESSPERMS);
    if (!by_mode)
        diagnosis_add_fix(state, "a device filter forbids it: " GIVE_GPUS);
    else if (group && status.st_gid != 0 && (status.st_mode & S_IWGRP))
        diagnosis_add_fix(state, "usermod -aG %s USER, then log in again", group->gr_name);
    else
        diagnosis_add_fix(state, "chmod a+rw %s; NVreg_DeviceFileMode=0666 makes that last", node);
}

/* One usable GPU is enough, since a scheduler denies access to the GPUs of other jobs. */
void check_devices(struct diagnosis *state)
{
    glob_t gpus = {0};
    size_t usable = 0;

    if (skips(state))
        return;
    glob("/dev/nvidia[0-9]*", 0, NULL, &gpus);
    for (size_t i = 0; i < gpus.gl_pathc; i++)
        usable += !is_denied(gpus.gl_pathv[i]);
    if (access(CONTROL_NODE, F_OK) != 0) {
        diagnosis_add(state, RESULT_SKIPPED, "there is no " CONTROL_NODE);
    } else if (is_denied(CONTROL_NODE)) {
        explain_node(state, CONTROL_NODE);
    } else if (is_denied(MEMORY_NODE)) {
        explain_node(state, MEMORY_NODE);
    } else if (usable == 0 && gpus.gl_pathc > 0) {
        explain_node(state, gpus.gl_pathv[0]);
    } else if (access(MEMORY_NODE, F_OK) != 0) {
        diagnosis_add(state, RESULT_WARNING,
                      "there is no " MEMORY_NODE ", and the service cannot make it");
        diagnosis_add_fix(state, MAKE_NODES " at boot");
    } else {
        diagnosis_add(state, RESULT_OK, "%s may use %zu of %zu in /dev",
                      os_user_text(geteuid()).text, usable, gpus.gl_pathc);
    }
}

/* ---- The driver ---- */

static __typeof__(cuInit) *init;
static __typeof__(cuDriverGetVersion) *get_version;
static __typeof__(cuDeviceGetCount) *get_count;
static __typeof__(cuDeviceGet) *get_device;
static __typeof__(cuDeviceGetName) *get_name;
static __typeof__(cuDeviceGetAttribute) *get_attribute;
static __typeof__(cuDeviceTotalMem) *get_memory;

static bool load_driver(struct diagnosis *state)
{
    state->doing = "loading the driver";
    void *driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_LOCAL);

    return driver && OS_BIND(driver, "cuInit", init) &&
           OS_BIND(driver, "cuDriverGetVersion", get_version) &&
           OS_BIND(driver, "cuDeviceGetCount", get_count) &&
           OS_BIND(driver, "cuDeviceGet", get_device) &&
           OS_BIND(driver, "cuDeviceGetName", get_name) &&
           OS_BIND(driver, "cuDeviceGetAttribute", get_attribute) &&
           OS_BIND(driver, "cuDeviceTotalMem_v2", get_memory);
}

static void explain_refusal(struct diagnosis *state, const char *path, CUresult code)
{
    struct refusal refusal = {code, "cuda.h says what that means",
                              "run nvidia-smi, and look for NVRM lines in dmesg"};

    for (size_t i = 0; i < COUNT_OF(refusals); i++)
        if (refusals[i].code == code)
            refusal = refusals[i];
    diagnosis_add(state, RESULT_FAULT, "%s does not start (error %d): %s", path, code,
                  refusal.cause);
    diagnosis_add_fix(state, "%s", refusal.fix);
}

void check_driver(struct diagnosis *state)
{
    Dl_info file;
    int version = 0;

    if (skips(state))
        return;
    if (!load_driver(state)) {
        diagnosis_add(state, RESULT_FAULT, "there is no usable NVIDIA driver: %s", dlerror());
        diagnosis_add_fix(state,
                          "install it, or give a container --gpus all; for unmeasured answers with "
                          "no GPU, use --device-profile");
        return;
    }
    state->doing = "starting the driver";
    dladdr((void *)init, &file);
    CUresult code = init(0);
    get_version(&version);
    if (code != CUDA_SUCCESS && code != CUDA_ERROR_NO_DEVICE && code != CUDA_ERROR_INVALID_DEVICE) {
        explain_refusal(state, file.dli_fname, code);
    } else if (version < OLDEST_CUDA) {
        diagnosis_add(state, RESULT_FAULT, "%s runs CUDA up to %d.%d, and pretune needs 12",
                      file.dli_fname, CUDA_NUMBERS(version));
        diagnosis_add_fix(state, "upgrade the driver to 525 or later");
    } else {
        state->driver_cuda = version;
        diagnosis_add(state, RESULT_OK, "%s runs CUDA %d.%d", file.dli_fname,
                      CUDA_NUMBERS(version));
    }
}

/* ---- The GPUs ---- */

static int attribute_of(CUdevice device, CUdevice_attribute attribute)
{
    int value = 0;

    get_attribute(&value, attribute, device);
    return value;
}

static void check_gpu(struct diagnosis *state, int ordinal)
{
    CUdevice device = 0;
    char name[128] = "";
    char gpu[192];
    size_t memory = 0;

    get_device(&device, ordinal);
    get_name(name, sizeof name, device);
    get_memory(&memory, device);
    int major = attribute_of(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
    int minor = attribute_of(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
    int mode = attribute_of(device, CU_DEVICE_ATTRIBUTE_COMPUTE_MODE);
    snprintf(gpu, sizeof gpu, "GPU %d, %s,", ordinal, name);
    if (10 * major + minor < OLDEST_CAPABILITY) {
        diagnosis_add(state, RESULT_FAULT, "%s has compute capability %d.%d, and pretune needs 7.5",
                      gpu, major, minor);
        diagnosis_add_fix(state, "leave it out of CUDA_VISIBLE_DEVICES");
    } else if (mode == CU_COMPUTEMODE_PROHIBITED) {
        diagnosis_add(state, RESULT_FAULT, "%s is in prohibited mode, and runs nothing", gpu);
        diagnosis_add_fix(state, "nvidia-smi -c DEFAULT");
    } else if (mode == CU_COMPUTEMODE_EXCLUSIVE_PROCESS) {
        state->has_gpu = true;
        diagnosis_add(state, RESULT_WARNING,
                      "%s is in exclusive-process mode: nothing is tuned while a program runs",
                      gpu);
        diagnosis_add_fix(state,
                          "warm the cache before the program starts, or nvidia-smi -c DEFAULT");
    } else {
        state->has_gpu = true;
        diagnosis_add(state, RESULT_OK, "%s has compute capability %d.%d and %s", gpu, major, minor,
                      text_size(memory).text);
    }
}

static void explain_no_gpu(struct diagnosis *state)
{
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");

    if (visible) {
        diagnosis_add(state, RESULT_FAULT, "CUDA_VISIBLE_DEVICES=\"%s\" leaves no GPU", visible);
        diagnosis_add_fix(state, "unset it, or name GPUs that nvidia-smi -L lists, each once");
    } else {
        diagnosis_add(state, RESULT_FAULT, "the driver finds no GPU");
        diagnosis_add_fix(state, "see that nvidia-smi lists one; " GIVE_GPUS);
    }
}

static void check_nvml(struct diagnosis *state)
{
    int (*start)(void);

    state->doing = "starting NVML";
    void *nvml = dlopen("libnvidia-ml.so.1", RTLD_LAZY | RTLD_LOCAL);
    if (nvml && OS_BIND(nvml, "nvmlInit_v2", start) && start() == 0)
        return;
    diagnosis_add(state, RESULT_WARNING,
                  "NVML does not start, so other programs on a GPU go unnoticed");
    diagnosis_add_fix(state, "install the driver's libnvidia-ml; in a container, add utility to "
                             "NVIDIA_DRIVER_CAPABILITIES");
}

void check_gpus(struct diagnosis *state)
{
    int count = 0;

    if (skips(state))
        return;
    if (!state->driver_cuda || !load_driver(state)) {
        diagnosis_add(state, RESULT_SKIPPED, "there is no driver to list them");
        return;
    }
    state->doing = "listing the GPUs";
    if (init(0) != CUDA_SUCCESS || get_count(&count) != CUDA_SUCCESS || count == 0) {
        explain_no_gpu(state);
        return;
    }
    for (int ordinal = 0; ordinal < count && ordinal < MAX_DEVICES; ordinal++)
        check_gpu(state, ordinal);
    check_nvml(state);
}
