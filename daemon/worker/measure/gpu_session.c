#include "daemon/worker/measure/gpu_session.h"

#include <inttypes.h>
#include <sys/param.h>

#include "daemon/worker/reference/views.h"

#define BLOCKS_PER_SM 16
#define CONTROL_BYTES MIB

EMBED_KERNELS(worker_kernels, "daemon/worker/reference/kernels.fatbin");

#define QUEUE(bench, ...) \
    ((bench)->failed = (bench)->failed || !CUDA_CALL((bench)->vendor, &(bench)->error, __VA_ARGS__))

void *bench_allocate(struct bench *bench, uint64_t bytes, struct error *error)
{
    union {
        CUdeviceptr address;
        void *pointer;
    } memory;

    return CUDA_CALL(bench->vendor, error, cuMemAlloc, &memory.address, bytes) ? memory.pointer
                                                                               : NULL;
}

void bench_free(struct bench *bench, void *memory)
{
    if (memory)
        bench->vendor->cuMemFree((CUdeviceptr)memory);
}

void bench_run(struct bench *bench, const char *kernel, int64_t threads, const void *arguments)
{
    int64_t most_blocks = (int64_t)bench->gpu->device.sm_count * BLOCKS_PER_SM;
    struct kernel_launch launch = {
        .module = bench->kernels,
        .name = kernel,
        .blocks = (uint32_t)MIN(threads / KERNEL_THREADS + 1, most_blocks),
        .stream = bench->stream,
    };

    bench->failed = bench->failed || !gpu_launch(bench->gpu, launch, arguments, &bench->error);
}

void bench_set(struct bench *bench, void *memory, uint8_t byte, uint64_t bytes)
{
    QUEUE(bench, cuMemsetD8Async, (CUdeviceptr)memory, byte, bytes, bench->stream);
}

void bench_read(struct bench *bench, void *host, const void *memory, uint64_t bytes)
{
    QUEUE(bench, cuMemcpyDtoHAsync, host, (CUdeviceptr)memory, bytes, bench->stream);
}

void bench_mark(struct bench *bench, CUevent event)
{
    QUEUE(bench, cuEventRecord, event, bench->stream);
}

void bench_count_bytes(struct bench *bench, int counter, void *memory, uint8_t byte, uint64_t bytes)
{
    struct count_arguments arguments = {
        .view = {memory, format_of(DTYPE_U8), 1, {(int64_t)bytes}, {1}},
        .element_count = (int64_t)bytes,
        .mask = UINT8_MAX,
        .pattern = byte,
        .total = &bench->counters[counter],
    };

    bench_run(bench, "count", arguments.element_count, &arguments);
}

void bench_wait_quietly(struct bench *bench)
{
    QUEUE(bench, cuStreamSynchronize, bench->stream);
}

bool bench_wait(struct bench *bench, struct error *error)
{
    bool queued = !bench->failed;

    bench->failed = false;
    if (!cuda_ok(bench->vendor, bench->vendor->cuStreamSynchronize(bench->stream), "the GPU",
                 error))
        return false;
    if (!queued)
        *error = bench->error;
    return queued;
}

/* Shows that the GPU works in this process, so that a later fault can be blamed on a candidate. */
static bool run_control(struct bench *bench, struct error *error)
{
    void *memory = bench_allocate(bench, CONTROL_BYTES, error);
    uint64_t counted = 0;

    if (!memory)
        return false;
    bench_set(bench, bench->counters, 0, sizeof counted);
    bench_set(bench, memory, 0x5a, CONTROL_BYTES);
    bench_count_bytes(bench, 0, memory, 0x5a, CONTROL_BYTES);
    bench_read(bench, &counted, bench->counters, sizeof counted);
    bool ran = bench_wait(bench, error);
    bench_free(bench, memory);
    return ran &&
           (counted == CONTROL_BYTES ||
            fail(error, STATUS_FAILED,
                 "the GPU is faulty: a control kernel counted %" PRIu64 " of %" PRIu64 " bytes",
                 counted, CONTROL_BYTES));
}

bool bench_open(struct bench *bench, pretune_gpu *gpu, struct error *error)
{
    const struct vendor *vendor = &gpu->vendor;
    void *gate;

    *bench = (struct bench){.gpu = gpu, .vendor = vendor};
    if (!gpu_enter(gpu, error) ||
        !CUDA_CALL(vendor, error, cuModuleLoadData, &bench->kernels, worker_kernels) ||
        !CUDA_CALL(vendor, error, cuStreamCreate, &bench->stream, CU_STREAM_NON_BLOCKING) ||
        !CUDA_CALL(vendor, error, cuEventCreate, &bench->start, CU_EVENT_DEFAULT) ||
        !CUDA_CALL(vendor, error, cuEventCreate, &bench->stop, CU_EVENT_DEFAULT) ||
        !CUDA_CALL(vendor, error, cuMemHostAlloc, &gate, sizeof *bench->gate,
                   CU_MEMHOSTALLOC_DEVICEMAP))
        return false;
    bench->gate = gate;
    bench->gate->ticket = 0;
    bench->counters = bench_allocate(bench, BENCH_COUNTERS * sizeof *bench->counters, error);
    return bench->counters && run_control(bench, error);
}
