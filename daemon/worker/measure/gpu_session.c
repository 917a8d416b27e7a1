#include "daemon/worker/measure/gpu_session.h"

#include <inttypes.h>
#include <sys/param.h>

#include "daemon/worker/reference/views.h"

#define BLOCKS_PER_SM 16
#define CONTROL_BYTES MIB

EMBED_KERNELS(worker_kernels, "daemon/worker/reference/kernels.fatbin");

#define QUEUE(session, ...) \
    ((session)->failed =    \
         (session)->failed || !CUDA_CALL((session)->vendor, &(session)->error, __VA_ARGS__))

void *gpu_session_allocate(struct gpu_session *session, uint64_t bytes, struct error *error)
{
    union {
        CUdeviceptr address;
        void *pointer;
    } memory;

    return CUDA_CALL(session->vendor, error, cuMemAlloc, &memory.address, bytes) ? memory.pointer
                                                                                 : NULL;
}

void gpu_session_free(struct gpu_session *session, void *memory)
{
    if (memory)
        session->vendor->cuMemFree((CUdeviceptr)memory);
}

void gpu_session_run(struct gpu_session *session, const char *kernel, int64_t threads,
                     const void *arguments)
{
    int64_t most_blocks = (int64_t)session->gpu->device.sm_count * BLOCKS_PER_SM;
    struct kernel_launch launch = {
        .module = session->kernels,
        .name = kernel,
        .blocks = (uint32_t)MIN(threads / KERNEL_THREADS + 1, most_blocks),
        .stream = session->stream,
    };

    session->failed =
        session->failed || !gpu_launch(session->gpu, launch, arguments, &session->error);
}

void gpu_session_set(struct gpu_session *session, void *memory, uint8_t byte, uint64_t bytes)
{
    QUEUE(session, cuMemsetD8Async, (CUdeviceptr)memory, byte, bytes, session->stream);
}

void gpu_session_read(struct gpu_session *session, void *host, const void *memory, uint64_t bytes)
{
    QUEUE(session, cuMemcpyDtoHAsync, host, (CUdeviceptr)memory, bytes, session->stream);
}

void gpu_session_mark(struct gpu_session *session, CUevent event)
{
    QUEUE(session, cuEventRecord, event, session->stream);
}

void gpu_session_count_bytes(struct gpu_session *session, int counter, void *memory, uint8_t byte,
                             uint64_t bytes)
{
    struct count_arguments arguments = {
        .view = {memory, number_format_of(DTYPE_U8), 1, {(int64_t)bytes}, {1}},
        .element_count = (int64_t)bytes,
        .mask = UINT8_MAX,
        .pattern = byte,
        .total = &session->counters[counter],
    };

    gpu_session_run(session, "count", arguments.element_count, &arguments);
}

void gpu_session_wait_quietly(struct gpu_session *session)
{
    QUEUE(session, cuStreamSynchronize, session->stream);
}

bool gpu_session_wait(struct gpu_session *session, struct error *error)
{
    bool queued = !session->failed;

    session->failed = false;
    if (!cuda_ok(session->vendor, session->vendor->cuStreamSynchronize(session->stream), "the GPU",
                 error))
        return false;
    if (!queued)
        *error = session->error;
    return queued;
}

/* Shows that the GPU works in this process, so that a later fault can be blamed on a candidate. */
static bool run_control(struct gpu_session *session, struct error *error)
{
    void *memory = gpu_session_allocate(session, CONTROL_BYTES, error);
    uint64_t counted = 0;

    if (!memory)
        return false;
    gpu_session_set(session, session->counters, 0, sizeof counted);
    gpu_session_set(session, memory, 0x5a, CONTROL_BYTES);
    gpu_session_count_bytes(session, 0, memory, 0x5a, CONTROL_BYTES);
    gpu_session_read(session, &counted, session->counters, sizeof counted);
    bool ran = gpu_session_wait(session, error);
    gpu_session_free(session, memory);
    return ran &&
           (counted == CONTROL_BYTES ||
            fail(error, STATUS_FAILED,
                 "the GPU is faulty: a control kernel counted %" PRIu64 " of %" PRIu64 " bytes",
                 counted, CONTROL_BYTES));
}

bool gpu_session_open(struct gpu_session *session, pretune_gpu *gpu, struct error *error)
{
    const struct vendor *vendor = &gpu->vendor;
    void *gate;

    *session = (struct gpu_session){.gpu = gpu, .vendor = vendor};
    if (!gpu_enter(gpu, error) ||
        !CUDA_CALL(vendor, error, cuModuleLoadData, &session->kernels, worker_kernels) ||
        !CUDA_CALL(vendor, error, cuStreamCreate, &session->stream, CU_STREAM_NON_BLOCKING) ||
        !CUDA_CALL(vendor, error, cuEventCreate, &session->start, CU_EVENT_DEFAULT) ||
        !CUDA_CALL(vendor, error, cuEventCreate, &session->stop, CU_EVENT_DEFAULT) ||
        !CUDA_CALL(vendor, error, cuMemHostAlloc, &gate, sizeof *session->gate,
                   CU_MEMHOSTALLOC_DEVICEMAP))
        return false;
    session->gate = gate;
    session->gate->ticket = 0;
    session->counters =
        gpu_session_allocate(session, SESSION_COUNTERS * sizeof *session->counters, error);
    return session->counters && run_control(session, error);
}
