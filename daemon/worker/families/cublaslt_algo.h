/* A cublasLtMatmulAlgo_t as a choice: its settings as knobs, and their ranges. */
#pragma once

#include "client/gpu/families/cublaslt/cublaslt.h"
#include "daemon/worker/trials/lister.h"

/* The family's state: the problem without TF32, and with it if it allows that. */
struct lt_source {
    struct lt_matmul matmul[2];
};

/* Fails if cuBLASLt cannot run the algo on the problem, or if it computes in too narrow a type. */
bool lt_algo_read(const struct listing *listing, const cublasLtMatmulAlgo_t *algo, bool tf32,
                  struct choice *choice, struct error *error);

/* Some configuration of that algo that runs, if it has one. */
bool lt_algo_find(const struct listing *listing, int id, bool tf32, struct choice *choice);

/* Returns how many there are. */
size_t lt_algo_ids(const struct listing *listing, bool tf32, int *ids, size_t capacity);

/* As in struct family. */
bool lt_algo_configure(struct listing *listing, struct choice *choice, struct error *error);
void lt_algo_ranges(struct listing *listing, const struct choice *choice, Pretune__Engine *engine);
