#include "daemon/worker/measure/reference_on_gpu.h"

struct gpu_calculator {
    struct calculator calculator; /* first, so that the two pointers convert */
    struct rig *rig;
    struct error *error;
};

static struct rig *rig_of(struct calculator *calculator)
{
    return ((struct gpu_calculator *)calculator)->rig;
}

static double *allocate(struct calculator *calculator, int64_t count)
{
    struct rig *rig = rig_of(calculator);
    uint64_t bytes = (uint64_t)count * sizeof(double);
    double *memory =
        rig_borrow(rig, "the reference needs", bytes, ((struct gpu_calculator *)calculator)->error);

    if (memory)
        bench_set(rig->bench, memory, 0, bytes);
    return memory;
}

static void release(struct calculator *calculator, double *memory, int64_t count)
{
    rig_return(rig_of(calculator), memory, (uint64_t)count * sizeof(double));
}

/* A copy to pageable memory has ended when the call returns. */
static void read_back(struct calculator *calculator, double *host, const double *memory,
                      int64_t count)
{
    bench_read(rig_of(calculator)->bench, host, memory, (uint64_t)count * sizeof(double));
}

static void sum(struct calculator *calculator, const struct reference_arguments *arguments)
{
    struct bench *bench = rig_of(calculator)->bench;

    bench_run(bench, "sum_reference", INT64_MAX, arguments);
    if (arguments->scales)
        bench_run(bench, "scale_sums", arguments->sampling.sample_count, arguments);
}

static void pool(struct calculator *calculator, const struct reference_arguments *arguments)
{
    bench_run(rig_of(calculator)->bench, "pool_reference", arguments->sampling.sample_count,
              arguments);
}

static void formula(struct calculator *calculator, const struct formula_arguments *arguments)
{
    bench_run(rig_of(calculator)->bench, "apply_formula", arguments->sampling.sample_count,
              arguments);
}

bool calculate_on_gpu(struct rig *rig, const struct operation *operation, struct expected *expected,
                      struct error *error)
{
    struct gpu_calculator gpu = {{allocate, release, read_back, sum, pool, formula}, rig, error};

    return calculate(&gpu.calculator, rig->graph, rig->buffers, operation, expected) &&
           bench_wait(rig->bench, error);
}
