/* The host time that the hooks add to a product that they leave unchanged. Run it under `pretune
 * run --frozen`: it times batches of tiny products through each hook and through the library's own
 * function in turn, and prints a line of JSON for each function, with medians in nanoseconds. */
#include <cublas_v2.h>
#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "client/gpu/families/cublaslt/cublaslt.h"
#include "proto/base/clock.h"

#define PRODUCT "matmul m=64 n=64 k=64 trans=tn dtype=bf16"
#define SIZE 64
#define ROUNDS 301
/* A batch fits the stream's queue, so that no call waits for the GPU. */
#define CALLS 100
#define WORKSPACE_BYTES (32 * MIB)

#define CHECK(call) check((call) == 0, #call)
#define FIND(library, function) ((__typeof__(function) *)find(library, #function))

struct product {
    pretune_gpu *gpu;
    CUstream stream;
    void *a;
    void *b;
    void *c;
    void *workspace;
    cublasHandle_t cublas;
    struct lt_matmul matmul;
    cublasLtMatmulHeuristicResult_t suggestion;
};

typedef cublasStatus_t launcher(void *function, const struct product *p);

static const float one = 1;
static const float zero = 0;

static void check(bool is_ok, const char *what)
{
    if (is_ok)
        return;
    fprintf(stderr, "bench-overhead: %s failed\n", what);
    exit(1);
}

/* Returns the preload's hook, if it has one. */
static void *find(const char *library, const char *name)
{
    void *handle = dlopen(library, RTLD_LAZY);
    void *function = handle ? dlsym(handle, name) : NULL;

    check(function != NULL, handle ? name : library);
    return function;
}

static cublasStatus_t launch_gemm(void *function, const struct product *p)
{
    return ((__typeof__(cublasGemmEx) *)function)(
        p->cublas, CUBLAS_OP_T, CUBLAS_OP_N, SIZE, SIZE, SIZE, &one, p->a, CUDA_R_16BF, SIZE, p->b,
        CUDA_R_16BF, SIZE, &zero, p->c, CUDA_R_16BF, SIZE, CUBLAS_COMPUTE_32F,
        CUBLAS_GEMM_DEFAULT_TENSOR_OP);
}

static cublasStatus_t launch_matmul(void *function, const struct product *p)
{
    const struct lt_matmul *m = &p->matmul;

    return ((__typeof__(cublasLtMatmul) *)function)(
        p->gpu->cublaslt, m->operation, &one, p->a, m->a, p->b, m->b, &zero, p->c, m->c, p->c, m->c,
        &p->suggestion.algo, p->workspace, MIB, p->stream);
}

static double time_ns(launcher *launch, void *function, const struct product *p)
{
    double started_us = clock_us();

    for (int i = 0; i < CALLS; i++)
        CHECK(launch(function, p));
    double call_ns = (clock_us() - started_us) * 1e3 / CALLS;
    CHECK(p->gpu->vendor.cuStreamSynchronize(p->stream));
    return call_ns;
}

static int compare(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double median_of(double *values)
{
    qsort(values, ROUNDS, sizeof *values, compare);
    return values[ROUNDS / 2];
}

static void measure(const char *library, const char *name, launcher *launch,
                    const struct product *p)
{
    void *hooked = find(library, name);
    void *functions[] = {dlvsym(dlopen(library, RTLD_LAZY), name, basename(library)), hooked};
    double times_ns[COUNT_OF(functions)][ROUNDS];
    double added_ns[ROUNDS];

    check(functions[0] != NULL, "dlvsym");
    for (int round = 0; round < ROUNDS; round++) {
        int first = round % 2;

        times_ns[first][round] = time_ns(launch, functions[first], p);
        times_ns[!first][round] = time_ns(launch, functions[!first], p);
        added_ns[round] = times_ns[1][round] - times_ns[0][round];
    }
    printf("{\"function\": \"%s\", \"is_hooked\": %s, \"stock_ns\": %.0f, \"pretune_ns\": %.0f, "
           "\"added_ns\": %.0f}\n",
           name, hooked != functions[0] ? "true" : "false", median_of(times_ns[0]),
           median_of(times_ns[1]), median_of(added_ns));
}

static void *allocate(const struct product *p, size_t bytes)
{
    union {
        CUdeviceptr address;
        void *pointer;
    } memory;

    CHECK(p->gpu->vendor.cuMemAlloc(&memory.address, bytes));
    CHECK(p->gpu->vendor.cuMemsetD8Async(memory.address, 0, bytes, p->stream));
    return memory.pointer;
}

static void set_up_cublas(const char *library, struct product *p)
{
    CHECK(FIND(library, cublasCreate_v2)(&p->cublas));
    CHECK(FIND(library, cublasSetStream_v2)(p->cublas, p->stream));
    CHECK(FIND(library, cublasSetWorkspace_v2)(p->cublas, p->workspace, WORKSPACE_BYTES));
}

static void ask_heuristic(struct product *p)
{
    const struct vendor *vendor = &p->gpu->vendor;
    const struct lt_matmul *m = &p->matmul;
    cublasLtMatmulPreference_t preference;
    uint64_t workspace_bytes = MIB;
    int count;

    CHECK(vendor->cublasLtMatmulPreferenceCreate(&preference));
    CHECK(vendor->cublasLtMatmulPreferenceSetAttribute(preference,
                                                       CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES,
                                                       &workspace_bytes, sizeof workspace_bytes));
    CHECK(vendor->cublasLtMatmulAlgoGetHeuristic(p->gpu->cublaslt, m->operation, m->a, m->b, m->c,
                                                 m->c, preference, 1, &p->suggestion, &count));
}

/* cuBLAS lies beside cuBLASLt, and its name ends in the same way. */
static void find_cublas(const char *cublaslt_path, char path[PATH_MAX])
{
    const char *name = basename(cublaslt_path);

    snprintf(path, PATH_MAX, "%.*slibcublas%s", (int)(name - cublaslt_path), cublaslt_path,
             name + strlen("libcublasLt"));
}

int main(void)
{
    pretune_gpu_options options = PRETUNE_GPU_OPTIONS_INIT;
    struct product p = {0};
    char cublas_path[PATH_MAX];
    struct problem problem;
    struct error error;

    if (pretune_gpu_open(&options, &p.gpu) != PRETUNE_OK) {
        fprintf(stderr, "bench-overhead: %s\n", pretune_gpu_error());
        return 1;
    }
    if (!problem_parse(PRODUCT, &problem, &error) || !gpu_enter(p.gpu, &error) ||
        !lt_describe(p.gpu, &problem.graph, false, &p.matmul, &error)) {
        fprintf(stderr, "bench-overhead: %s\n", error.message);
        return 1;
    }
    CHECK(p.gpu->vendor.cuStreamCreate(&p.stream, CU_STREAM_NON_BLOCKING));
    p.a = allocate(&p, MIB);
    p.b = allocate(&p, MIB);
    p.c = allocate(&p, MIB);
    p.workspace = allocate(&p, WORKSPACE_BYTES);
    find_cublas(p.gpu->libraries.cublaslt_path, cublas_path);
    set_up_cublas(cublas_path, &p);
    ask_heuristic(&p);
    measure(cublas_path, "cublasGemmEx", launch_gemm, &p);
    measure(p.gpu->libraries.cublaslt_path, "cublasLtMatmul", launch_matmul, &p);
    return 0;
}
