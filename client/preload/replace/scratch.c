#include "client/preload/replace/scratch.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "client/preload/core/mutexes.h"
#include "client/preload/core/settings.h"
#include "proto/base/text.h"

#define MOST_SHARE 32 /* so that a job which leaves 5% free still runs */
#define FREE_SHARE 10
#define SMALL_SHARE 8

/* The scratch of one stream in one captured graph. */
struct graph_block {
    cuuint64_t capture;
    CUstream stream;
    CUdeviceptr address;
    uint64_t bytes;
    atomic_bool is_unused; /* the graph and all that was made from it are gone */
    struct graph_block *next;
};

static struct scratch *with_pools; /* under MUTEX_SCRATCH */

uint64_t scratch_limit_bytes(uint64_t memory_bytes)
{
    return MIN(settings_get()->scratch_bytes, memory_bytes / MOST_SHARE);
}

/* `stream` is any of the thread's context that does not capture. */
static void free_unused_blocks(struct scratch *scratch, CUstream stream)
{
    for (struct graph_block **link = &scratch->graph_blocks, *block; (block = *link);) {
        if (!block->is_unused) {
            link = &block->next;
            continue;
        }
        scratch->gpu->vendor.cuMemFreeAsync(block->address, stream);
        *link = block->next;
        free(block);
    }
}

/* A pool outlives its context, and nothing tells the preload when a program destroys one. */
static void release_other_pools(CUdevice device, CUstream stream)
{
    for (struct scratch *other = with_pools; other; other = other->next) {
        if (other->gpu->device.handle != device)
            continue;
        free_unused_blocks(other, stream);
        other->gpu->vendor.cuMemPoolTrimTo(other->pool, 0);
    }
}

static bool open_pool(struct scratch *scratch, CUstream stream, struct error *error)
{
    const pretune_gpu *gpu = scratch->gpu;
    cuuint64_t limit_bytes = scratch_limit_bytes(gpu->device.memory_bytes);
    cuuint64_t kept_bytes = UINT64_MAX;
    CUmemPoolProps properties = {.allocType = CU_MEM_ALLOCATION_TYPE_PINNED,
                                 .location = {CU_MEM_LOCATION_TYPE_DEVICE, gpu->device.handle},
                                 .maxSize = limit_bytes};

    if (scratch->pool)
        return true;
    release_other_pools(gpu->device.handle, stream);
    if (!CUDA_CALL(&gpu->vendor, error, cuMemPoolCreate, &scratch->pool, &properties))
        return false;
    scratch->next = with_pools;
    with_pools = scratch;
    return CUDA_CALL(&gpu->vendor, error, cuMemPoolSetAttribute, scratch->pool,
                     CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &kept_bytes);
}

/* Asking how much is free takes long, so that is done only if the pool may have to grow. */
static bool check_room(const struct scratch *scratch, uint64_t bytes, struct error *error)
{
    const struct vendor *vendor = &scratch->gpu->vendor;
    cuuint64_t reserved_bytes = 0;
    uint64_t needed_bytes = bytes;
    size_t available;
    size_t total;

    for (const struct graph_block *block = scratch->graph_blocks; block; block = block->next)
        needed_bytes += block->bytes;
    if (needed_bytes > scratch_limit_bytes(scratch->gpu->device.memory_bytes))
        return fail(error, STATUS_SHORTAGE, "%s of scratch would pass the limit",
                    text_size(needed_bytes).text);
    vendor->cuMemPoolGetAttribute(scratch->pool, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT,
                                  &reserved_bytes);
    if (needed_bytes <= reserved_bytes)
        return true;
    return CUDA_CALL(vendor, error, cuMemGetInfo, &available, &total) &&
           (available >= needed_bytes - reserved_bytes + total / FREE_SHARE ||
            fail(error, STATUS_SHORTAGE, "the GPU has only %s free, so no scratch is taken",
                 text_size(available).text));
}

/* The stream may be waiting for work that another thread has yet to queue, so the mutex is released
 * meanwhile. */
static bool await_stream(const struct vendor *vendor, CUstream stream, struct error *error)
{
    mutexes_unlock(MUTEX_SCRATCH);
    bool ok = CUDA_CALL(vendor, error, cuStreamSynchronize, stream);
    mutexes_lock(MUTEX_SCRATCH);
    return ok;
}

/* A pool with a limit may refuse a block that is larger than the idle ones it keeps. Those can be
 * released only once the work that has used them is done. */
static bool allocate(struct scratch *scratch, CUstream stream, uint64_t bytes, CUdeviceptr *address,
                     struct error *error)
{
    const struct vendor *vendor = &scratch->gpu->vendor;

    if (!open_pool(scratch, stream, error) || !check_room(scratch, bytes, error))
        return false;
    return vendor->cuMemAllocFromPoolAsync(address, bytes, scratch->pool, stream) == CUDA_SUCCESS ||
           (await_stream(vendor, stream, error) &&
            CUDA_CALL(vendor, error, cuMemPoolTrimTo, scratch->pool, 0) &&
            check_room(scratch, bytes, error) &&
            CUDA_CALL(vendor, error, cuMemAllocFromPoolAsync, address, bytes, scratch->pool,
                      stream));
}

/* ---- Captured graphs ---- */

/* CUDA calls this on a thread of its own, where no CUDA call is allowed. */
static void on_graph_gone(void *block)
{
    ((struct graph_block *)block)->is_unused = true;
}

static bool tie_to_graph(const struct vendor *vendor, struct graph_block *block, CUgraph graph,
                         struct error *error)
{
    CUuserObject object;

    block->is_unused = !CUDA_CALL(vendor, error, cuUserObjectCreate, &object, block, on_graph_gone,
                                  1, CU_USER_OBJECT_NO_DESTRUCTOR_SYNC);
    if (block->is_unused)
        return false;
    bool is_tied = CUDA_CALL(vendor, error, cuGraphRetainUserObject, graph, object, 1, 0);
    vendor->cuUserObjectRelease(object, 1);
    return is_tied;
}

/* An allocation on the capturing stream would become a node of the graph, which could then be
 * neither updated nor nested. */
static struct graph_block *add_block(struct scratch *scratch, const struct graph_block *wanted,
                                     CUgraph graph, struct error *error)
{
    const struct vendor *vendor = &scratch->gpu->vendor;
    struct graph_block *block = calloc(1, sizeof *block);

    error_set(error, STATUS_SHORTAGE, "out of memory");
    if (!block ||
        (!scratch->own_stream &&
         !CUDA_CALL(vendor, error, cuStreamCreate, &scratch->own_stream, CU_STREAM_NON_BLOCKING)) ||
        !allocate(scratch, scratch->own_stream, wanted->bytes, &block->address, error)) {
        free(block);
        return NULL;
    }
    block->capture = wanted->capture;
    block->stream = wanted->stream;
    block->bytes = wanted->bytes;
    block->next = scratch->graph_blocks;
    scratch->graph_blocks = block;
    return tie_to_graph(vendor, block, graph, error) &&
                   await_stream(vendor, scratch->own_stream, error)
               ? block
               : NULL;
}

/* Two large blocks would pass the limit, so a large one has room for any replacement that has
 * run. */
static bool take_for_graph(struct scratch *scratch, struct graph_block *wanted, CUgraph graph,
                           struct error *error)
{
    const struct graph_block *block = scratch->graph_blocks;

    while (block && (block->capture != wanted->capture || block->stream != wanted->stream ||
                     block->bytes < wanted->bytes))
        block = block->next;
    if (wanted->bytes > scratch->largest_bytes / SMALL_SHARE)
        wanted->bytes = MAX(wanted->bytes, scratch->largest_bytes);
    if (!block)
        block = add_block(scratch, wanted, graph, error);
    wanted->address = block ? block->address : 0;
    return block;
}

/* ---- Lending ---- */

bool scratch_take(struct scratch *scratch, CUstream stream, uint64_t bytes,
                  struct scratch_loan *loan, struct error *error)
{
    struct graph_block wanted = {.stream = stream, .bytes = bytes};
    CUstreamCaptureStatus status;
    CUgraph graph = NULL;

    *loan = (struct scratch_loan){0};
    if (!CUDA_CALL(&scratch->gpu->vendor, error, cuStreamGetCaptureInfo_v2, stream, &status,
                   &wanted.capture, &graph, NULL, NULL))
        return false;
    loan->is_captured = status != CU_STREAM_CAPTURE_STATUS_NONE;
    if (status == CU_STREAM_CAPTURE_STATUS_INVALIDATED)
        return fail(error, STATUS_FAILED, "the stream's capture has failed");
    mutexes_lock(MUTEX_SCRATCH);
    free_unused_blocks(scratch, scratch->own_stream);
    bool ok = loan->is_captured ? take_for_graph(scratch, &wanted, graph, error)
                                : allocate(scratch, stream, bytes, &wanted.address, error);
    if (ok)
        scratch->largest_bytes = MAX(scratch->largest_bytes, bytes);
    mutexes_unlock(MUTEX_SCRATCH);
    memcpy(&loan->memory, &wanted.address, sizeof loan->memory);
    return ok;
}

void scratch_return(struct scratch *scratch, CUstream stream, struct scratch_loan loan)
{
    if (!loan.is_captured)
        scratch->gpu->vendor.cuMemFreeAsync((CUdeviceptr)loan.memory, stream);
}
