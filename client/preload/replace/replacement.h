/* A replacement is a candidate that the preload runs in place of a program's call. This module is
 * the one path by which the hooks of cuBLAS, cuBLASLt and cuDNN prepare and run one. It runs
 * through libpretune-gpu's ops, as the worker did when it timed and verified the candidate.
 *
 * The ops of one CUDA context share a pretune_gpu that borrows the context, and its scratch. Those
 * last as long as the process. Any thread may run a replacement, also while it captures a graph.
 * The functions leave errno as it was. */
#pragma once

#include "client/gpu/runtime/op.h"
#include "client/preload/core/candidate_list.h"
#include "client/preload/core/lookup.h"
#include "client/run/run_calls.h"

struct replacement;

/* Prepares the candidate's replacement in the thread's context, for a call on `stream`. It returns
 * NULL, and counts the reason, if that cannot be done. */
struct replacement *replacement_new(const struct lookup *lookup,
                                    const struct listed_candidate *candidate, CUstream stream);

/* Takes NULL too. */
void replacement_free(struct replacement *replacement);

/* Has each launch counted as a replaced call. It does nothing if either argument is NULL. */
void replacement_count_in(struct replacement *replacement, struct call_count *count);

/* Returns the op, for its graph and the size of its workspace. */
const pretune_op *replacement_op(const struct replacement *replacement);

enum replacement_outcome {
    REPLACEMENT_RAN,
    REPLACEMENT_DECLINED, /* the output is untouched, and the original call is to be made */
    REPLACEMENT_FAILED,   /* a part of the output may have been written */
};

/* Queues the replacement. The operands' workspace is the program's, of `offered_bytes`, and scratch
 * takes its place if that is too little. It does so in a captured product too: a program gives all
 * its products one workspace, and graphs that are replayed side by side would share it. Once a
 * replacement has failed, or has found no scratch outside a capture, it declines for good, so that
 * results do not change back and forth. */
enum replacement_outcome replacement_run(struct replacement *replacement, struct operands operands,
                                         uint64_t offered_bytes);
