/* This module decides what runs for a matrix product that a program launches through cuBLAS or
 * cuBLASLt: the program's own call, or a replacement. It also counts the calls, for the backlog.
 *
 * A table in the process holds what has been decided for each kind of call, so the daemon is asked
 * once. A replacement stays there for good. The other decisions are dropped, oldest first, when
 * there are too many. Any thread may call the module. */
#pragma once

#include "client/preload/cublas/lt_query.h"
#include "client/preload/replace/replacement.h"

/* All that a decision depends on. It has no padding, so equal calls have equal bytes. */
struct product_key {
    struct lt_query query; /* comes first; its workspace is what the program offers */
    uint64_t algo[8];      /* the cuBLASLt algo that the program has passed, or zeros */
    uint64_t context_id;
    int32_t is_plain_cublas;
    int16_t is_scaled; /* alpha is not 1, beta is not 0, or an input has a scale */
    int16_t forbids_splits;
};

/* A hook fills in all but the key's context, `is_scaled`, `forbids_splits`, `deterministic` and the
 * alignments. */
struct product {
    struct product_key key;
    const void *a, *b, *c;
    void *d;
    const void *bias;
    const void *alpha, *beta; /* on the host, unless the query has other settings */
    void *workspace;
    CUstream stream;
    const void *scales[2]; /* of A and B, on the GPU; each may be NULL */

    /* Each question to a cuBLAS handle takes about 0.1 us, so what the key does not need is read
     * only for a call that is new or replaced. This sets the stream, and returns false if the
     * handle has a setting that no problem has. It is NULL for cuBLASLt. */
    bool (*read_rest)(const struct vendor *vendor, struct product *product);
    const void *call; /* the hook's own, for read_rest() */
};

/* Says whether this thread is inside a hooked product. cuBLAS calls cuBLASLt, and such a call is
 * left alone. A hook sets it around the original call. */
extern _Thread_local bool products_is_inside;

/* Returns false if the hook is to make the original call. Otherwise `status` is its result. */
bool products_replace(const struct host_library *library, struct product *product,
                      cublasStatus_t *status);

/* Records that the program has asked cuBLASLt for algos that do not split the sum, which it may
 * need for results that do not depend on the batch. No replacement splits one from then on. */
void products_forbid_splits(void);

/* Records that the program has been offered stored algos. Until then, an algo that it launches is
 * its own choice, and its speed is not pretune's doing. */
void products_note_offer(void);
