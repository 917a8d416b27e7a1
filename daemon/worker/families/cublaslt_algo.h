/* This module converts between a cublasLtMatmulAlgo_t and a choice, whose knobs are the algo's
 * settings, and finds the ranges of those knobs. It works for the lister in cublaslt.c, on that
 * lister's state and on the worker's main thread. */
#pragma once

#include "client/gpu/families/cublaslt/cublaslt.h"
#include "daemon/worker/trials/lister.h"

/* The lister's state: the product without TF32, and with it if the problem allows that. */
struct lt_source {
    struct lt_matmul matmul[2];
};

/* Makes a choice of the algo. It fails if cuBLASLt cannot run the algo on the problem, or if the
 * algo computes in too narrow a type. */
bool lt_algo_read(const struct listing *listing, const cublasLtMatmulAlgo_t *algo, bool tf32,
                  struct choice *choice, struct error *error);

/* Finds some configuration of that algo that runs. Returns false if there is none. */
bool lt_algo_find(const struct listing *listing, int id, bool tf32, struct choice *choice);

/* Lists the ids of the algos for the product's types, and returns how many there are. */
size_t lt_algo_ids(const struct listing *listing, bool tf32, int *ids, size_t capacity);

/* These are the lister's `configure` and `ranges`. */
bool lt_algo_configure(struct listing *listing, struct choice *choice, struct error *error);
void lt_algo_ranges(struct listing *listing, const struct choice *choice, Pretune__Engine *engine);
