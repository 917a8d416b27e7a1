/* Scratch is GPU memory of the preload's own, for a replacement that needs more workspace than the
 * program offers. It comes from a pool of CUDA's stream-ordered allocator, one for each context, so
 * streams never share it while it is in use, and the driver takes idle scratch back when the
 * program's own allocation would fail.
 *
 * The pool never grows past PRETUNE_SCRATCH or a 32nd of the GPU's memory, and grows only while a
 * tenth of that memory stays free. A captured graph keeps scratch of its own for as long as it
 * exists, since it may be replayed on any stream.
 *
 * Any thread that has the GPU's context may call these functions. It must be in the relaxed capture
 * mode. The pool lasts as long as the process, and gives up its idle memory when another context on
 * that GPU first needs scratch. */
#pragma once

#include "client/gpu/runtime/gpu.h"

/* It starts with only `gpu` set. */
struct scratch {
    pretune_gpu *gpu;
    /* The rest is under MUTEX_SCRATCH. */
    uint64_t largest_bytes; /* that has been lent */
    CUmemoryPool pool;
    CUstream own_stream; /* orders the allocations of captured graphs */
    struct graph_block *graph_blocks;
    struct scratch *next; /* among those that have a pool */
};

struct scratch_loan {
    void *memory;
    bool is_captured; /* the stream is capturing, and the graph keeps the memory */
};

/* Returns the most that a replacement may need on a GPU with that much memory. */
uint64_t scratch_limit_bytes(uint64_t memory_bytes);

/* Lends memory for the work that is queued on `stream` until scratch_return(). `is_captured` is set
 * also if it fails. */
bool scratch_take(struct scratch *scratch, CUstream stream, uint64_t bytes,
                  struct scratch_loan *loan, struct error *error);
void scratch_return(struct scratch *scratch, CUstream stream, struct scratch_loan loan);
