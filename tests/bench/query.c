/* What the preload adds to a repeated cuBLASLt query. Run it under `pretune run`: it times the
 * hooked heuristic and cuBLASLt's own in turn, and prints their medians in nanoseconds as JSON. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "client/gpu/families/cublaslt/cublaslt.h"
#include "proto/base/clock.h"

#define ROUNDS 21
#define CALLS 2000

typedef __typeof__(cublasLtMatmulAlgoGetHeuristic) heuristic;

static double time_ns(heuristic *ask, const pretune_gpu *gpu, const struct lt_matmul *m,
                      cublasLtMatmulPreference_t preference)
{
    cublasLtMatmulHeuristicResult_t result;
    double started_us = clock_us();
    int count;

    for (int i = 0; i < CALLS; i++)
        if (ask(gpu->cublaslt, m->operation, m->a, m->b, m->c, m->c, preference, 1, &result,
                &count))
            abort();
    return (clock_us() - started_us) * 1e3 / CALLS;
}

static int compare(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static void measure(pretune_gpu *gpu, const struct lt_matmul *matmul)
{
    const char *path = gpu->libraries.cublaslt_path;
    heuristic *asks[] = {
        (heuristic *)dlvsym(dlopen(path, RTLD_LAZY), "cublasLtMatmulAlgoGetHeuristic",
                            basename(path)),
        gpu->vendor.cublasLtMatmulAlgoGetHeuristic,
    };
    double times_ns[COUNT_OF(asks)][ROUNDS];
    cublasLtMatmulPreference_t preference;
    uint64_t workspace_bytes = MIB;

    gpu->vendor.cublasLtMatmulPreferenceCreate(&preference);
    gpu->vendor.cublasLtMatmulPreferenceSetAttribute(preference,
                                                     CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES,
                                                     &workspace_bytes, sizeof workspace_bytes);
    for (int round = 0; round < ROUNDS; round++)
        for (size_t i = 0; i < COUNT_OF(asks); i++)
            times_ns[i][round] = time_ns(asks[i], gpu, matmul, preference);
    for (size_t i = 0; i < COUNT_OF(asks); i++)
        qsort(times_ns[i], ROUNDS, sizeof times_ns[i][0], compare);
    printf("{\"stock_ns\": %.0f, \"pretune_ns\": %.0f}\n", times_ns[0][ROUNDS / 2],
           times_ns[1][ROUNDS / 2]);
}

int main(void)
{
    pretune_gpu_options options = PRETUNE_GPU_OPTIONS_INIT;
    struct lt_matmul matmul = {0};
    struct problem problem;
    struct error error;
    pretune_gpu *gpu;

    if (pretune_gpu_open(&options, &gpu) != PRETUNE_OK) {
        fprintf(stderr, "bench-query: %s\n", pretune_gpu_error());
        return 1;
    }
    if (!problem_parse("matmul m=3072 n=6304 k=768 trans=tn dtype=bf16 epilogue=bias", &problem,
                       &error) ||
        !gpu_enter(gpu, &error) || !lt_describe(gpu, &problem.graph, false, &matmul, &error)) {
        fprintf(stderr, "bench-query: %s\n", error.message);
        return 1;
    }
    measure(gpu, &matmul);
    return 0;
}
