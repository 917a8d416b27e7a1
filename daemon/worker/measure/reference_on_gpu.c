#include "daemon/worker/measure/reference_on_gpu.h"

struct gpu_device {
    struct reference_device device; /* first, so that the two pointers convert */
    struct test_buffers *test_buffers;
    struct error *error;
};

static struct test_buffers *test_buffers_of(struct reference_device *device)
{
    return ((struct gpu_device *)device)->test_buffers;
}

static double *allocate(struct reference_device *device, int64_t count)
{
    struct test_buffers *test_buffers = test_buffers_of(device);
    uint64_t bytes = (uint64_t)count * sizeof(double);
    double *memory = test_buffers_borrow(test_buffers, "the reference needs", bytes,
                                         ((struct gpu_device *)device)->error);

    if (memory)
        gpu_session_set(test_buffers->session, memory, 0, bytes);
    return memory;
}

static void release(struct reference_device *device, double *memory, int64_t count)
{
    test_buffers_return(test_buffers_of(device), memory, (uint64_t)count * sizeof(double));
}

/* A copy to pageable memory has ended when the call returns. */
static void read_back(struct reference_device *device, double *host, const double *memory,
                      int64_t count)
{
    gpu_session_read(test_buffers_of(device)->session, host, memory,
                     (uint64_t)count * sizeof(double));
}

static void sum(struct reference_device *device, const struct reference_arguments *arguments)
{
    struct gpu_session *session = test_buffers_of(device)->session;

    gpu_session_run(session, "sum_reference", INT64_MAX, arguments);
    if (arguments->scales)
        gpu_session_run(session, "scale_sums", arguments->sampling.sample_count, arguments);
}

static void pool(struct reference_device *device, const struct reference_arguments *arguments)
{
    gpu_session_run(test_buffers_of(device)->session, "pool_reference",
                    arguments->sampling.sample_count, arguments);
}

static void formula(struct reference_device *device, const struct formula_arguments *arguments)
{
    gpu_session_run(test_buffers_of(device)->session, "apply_formula",
                    arguments->sampling.sample_count, arguments);
}

bool reference_on_gpu(struct test_buffers *test_buffers, const struct operation *operation,
                      struct expected *expected, struct error *error)
{
    struct gpu_device gpu = {
        {allocate, release, read_back, sum, pool, formula}, test_buffers, error};

    return reference_evaluate(&gpu.device, test_buffers->graph, test_buffers->buffers, operation,
                              expected) &&
           gpu_session_wait(test_buffers->session, error);
}
