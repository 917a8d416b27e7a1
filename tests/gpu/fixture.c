#include "tests/gpu/fixture.h"

#include <sys/wait.h>

#include "client/gpu/runtime/vendor.h"
#include "proto/base/limits.h"

static struct vendor driver;

#define DRIVER(...)                                                              \
    do {                                                                         \
        struct error error;                                                      \
        cr_assert(CUDA_CALL(&driver, &error, __VA_ARGS__), "%s", error.message); \
    } while (0)

static const char *libs_folder(void)
{
    const char *named = getenv("PRETUNE_TEST_LIBS");
    struct library_set set;
    struct error error;

    cr_assert(libraries_choose(named, NULL, &set, &error), "%s", error.message);
    *strrchr(set.cudnn_path, '/') = '\0';
    return format("%s", set.cudnn_path);
}

const char *libs_option(void)
{
    return format("--libs=%s", libs_folder());
}

void start_gpu_daemon(const char *worker)
{
    daemon_start(
        ARGUMENTS(libs_option(), "--worker", in_build(worker ? worker : "bin/pretune-worker")));
}

void require_gpu(const char *worker)
{
    struct error error;

    if (!vendor_load_driver(&driver, &error))
        SKIP("needs a GPU");
    start_gpu_daemon(worker);
}

void require_python(const char *module)
{
    require_gpu(NULL);
    if (RUN("python3", "-c", format("import importlib.util as u; assert u.find_spec('%s')", module))
            .exit_code)
        SKIP("needs a python3 with the framework");
}

pretune_gpu *the_gpu(void)
{
    static pretune_gpu *gpu;
    pretune_gpu_options options = PRETUNE_GPU_OPTIONS_INIT;
    CUcontext context;

    if (gpu)
        return gpu;
    options.libs = libs_folder();
    cr_assert_eq(pretune_gpu_open(&options, &gpu), PRETUNE_OK, "%s", pretune_gpu_error());
    DRIVER(cuDevicePrimaryCtxRetain, &context, 0);
    DRIVER(cuCtxPushCurrent, context);
    return gpu;
}

pretune_answer *ask_for_all(const char *problem)
{
    pretune_request request = PRETUNE_REQUEST_INIT;
    pretune_answer *answer;

    request.device = pretune_gpu_get_info(the_gpu())->uuid;
    request.max_candidates = UINT32_MAX;
    request.want_plan = true;
    cr_assert_eq(pretune_ask(open_client(), problem, &request, &answer), PRETUNE_OK, "%s",
                 pretune_error());
    return answer;
}

union memory {
    CUdeviceptr address;
    void *pointer;
};

void run_rows_on_host_data(pretune_op *op, int64_t rows, void *const *buffers)
{
    size_t count = pretune_op_buffer_count(op);
    void *pointers[MAX_TENSORS] = {0};
    union memory workspace;
    static CUstream stream;

    if (!stream)
        DRIVER(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
    DRIVER(cuMemAlloc, &workspace.address, pretune_op_workspace_bytes(op) + 1);
    for (size_t i = 0; i < count; i++) {
        size_t bytes = pretune_op_buffer_bytes(op, i);
        union memory buffer;
        pointers[i] = buffers[i];
        if (pretune_op_buffer(op, i)->on_host)
            continue;
        DRIVER(cuMemAlloc, &buffer.address, bytes + 1);
        DRIVER(cuMemcpyHtoDAsync, buffer.address, buffers[i], bytes, stream);
        pointers[i] = buffer.pointer;
    }
    cr_assert_eq(rows == NO_ROWS
                     ? pretune_op_run(op, pointers, workspace.pointer, stream)
                     : pretune_op_run_rows(op, rows, pointers, workspace.pointer, stream),
                 PRETUNE_OK, "%s", pretune_gpu_error());
    for (size_t i = 0; i < count; i++)
        if (pretune_op_buffer(op, i)->is_output)
            DRIVER(cuMemcpyDtoHAsync, buffers[i], (CUdeviceptr)pointers[i],
                   pretune_op_buffer_bytes(op, i), stream);
    DRIVER(cuStreamSynchronize, stream);
    for (size_t i = 0; i < count; i++)
        if (!pretune_op_buffer(op, i)->on_host)
            DRIVER(cuMemFree, (CUdeviceptr)pointers[i]);
    DRIVER(cuMemFree, workspace.address);
}

void run_on_host_data(pretune_op *op, void *const *buffers)
{
    run_rows_on_host_data(op, NO_ROWS, buffers);
}

static const char *const tools[] = {"memcheck", "racecheck", "synccheck"};

static void sanitize(const char *list, const char *algo, size_t tool_count)
{
    struct run runs[COUNT_OF(tools)];

    require_gpu(NULL);
    if (RUN("sh", "-c", "command -v compute-sanitizer").exit_code != 0)
        SKIP("needs compute-sanitizer");
    assert_exit(GPU_CLI("warm", list), 0);
    for (size_t i = 0; i < tool_count; i++)
        runs[i] = run_start(ARGUMENTS("compute-sanitizer", "--tool", tools[i], "--error-exitcode",
                                      "9", in_build("tests/run-ranking"), libs_folder(), list),
                            NULL);
    for (size_t i = 0; i < tool_count; i++) {
        struct run run = run_wait(runs[i]);
        assert_exit(run, 0);
        assert_contains(run.out, algo);
    }
}

void expect_sanitized(const char *list, const char *algo)
{
    sanitize(list, algo, COUNT_OF(tools));
}

void expect_within_buffers(const char *list, const char *algo)
{
    sanitize(list, algo, 1);
}

void keep_busy_until_exit(pretune_op *op, pid_t child)
{
    void *pointers[MAX_TENSORS] = {0};
    union memory memory;
    siginfo_t ended = {0};

    for (size_t i = 0; i < pretune_op_buffer_count(op); i++) {
        DRIVER(cuMemAlloc, &memory.address, pretune_op_buffer_bytes(op, i));
        pointers[i] = memory.pointer;
    }
    DRIVER(cuMemAlloc, &memory.address, pretune_op_workspace_bytes(op) + 1);
    while (waitid(P_PID, (id_t)child, &ended, WEXITED | WNOHANG | WNOWAIT) == 0 && !ended.si_pid) {
        for (int i = 0; i < 20; i++)
            cr_assert_eq(pretune_op_run(op, pointers, memory.pointer, NULL), PRETUNE_OK);
        DRIVER(cuStreamSynchronize, NULL);
    }
}

void turn_off_replacements(void)
{
    setenv("CUDNN_ERRATA_JSON_FILE", write_text("errata.json", "{\"version\":1,\"rules\":[]}"), 1);
}
