#include "daemon/worker/measure/test_buffers.h"

#include <sys/param.h>

#include "daemon/worker/reference/views.h"
#include "proto/base/clock.h"
#include "proto/types/matmul.h"
#include "proto/types/sparse.h"

#define ZONE_ALIGNMENT 256

/* Left for the libraries, which load kernels into GPU memory as they go. */
#define HEADROOM_BYTES (256 * MIB)

#define SMALL_LOAN_BYTES (2 * MIB) /* comes out of that */

#define KEPT_WORKSPACE_BYTES (256 * MIB)
#define PLACES 5
#define SPARE_CACHES 3 /* sets that rotate fill the L2 cache this often */

static bool read_free_memory(const struct test_buffers *test_buffers, size_t *available,
                             size_t *total, struct error *error)
{
    return CUDA_CALL(test_buffers->session->vendor, error, cuMemGetInfo, available, total);
}

static bool find_room(struct test_buffers *test_buffers, struct test_buffers_options options,
                      struct error *error)
{
    size_t available;
    size_t total;

    test_buffers->room_bytes = options.budget_bytes ? options.budget_bytes : UINT64_MAX;
    test_buffers->room_cause = "the daemon's --gpu-memory";
    if (options.shared && !read_free_memory(test_buffers, &available, &total, error))
        return false;
    if (options.shared && available / 2 < test_buffers->room_bytes) {
        test_buffers->room_bytes = available / 2;
        test_buffers->room_cause = "the other program on the GPU";
    }
    return true;
}

static void *allocate(struct test_buffers *test_buffers, const char *what, uint64_t bytes,
                      struct error *error)
{
    size_t available;
    size_t total;

    if (!read_free_memory(test_buffers, &available, &total, error))
        return NULL;
    if (bytes + HEADROOM_BYTES > available)
        error_set(error, STATUS_SHORTAGE, "%s %s, and the GPU has %s free of %s", what,
                  text_size(bytes).text, text_size(available).text, text_size(total).text);
    else if (bytes > test_buffers->room_bytes)
        error_set(error, STATUS_SHORTAGE, "%s %s, and %s leaves %s for tuning", what,
                  text_size(bytes).text, test_buffers->room_cause,
                  text_size(test_buffers->room_bytes).text);
    else
        return gpu_session_allocate(test_buffers->session, bytes, error);
    return NULL;
}

void *test_buffers_borrow(struct test_buffers *test_buffers, const char *what, uint64_t bytes,
                          struct error *error)
{
    void *memory = bytes <= SMALL_LOAN_BYTES
                       ? gpu_session_allocate(test_buffers->session, bytes, error)
                       : allocate(test_buffers, what, bytes, error);

    test_buffers->room_bytes -= memory && bytes > SMALL_LOAN_BYTES ? bytes : 0;
    return memory;
}

void test_buffers_return(struct test_buffers *test_buffers, void *memory, uint64_t bytes)
{
    gpu_session_wait_quietly(test_buffers->session);
    gpu_session_free(test_buffers->session, memory);
    test_buffers->room_bytes += bytes > SMALL_LOAN_BYTES ? bytes : 0;
}

/* The gaps between the elements stay poisoned. */
static void fill_with_c(struct test_buffers *test_buffers, int index)
{
    const struct tensor *tensor = &test_buffers->graph->tensors[index];
    struct fill fill =
        test_data_for(test_buffers->graph, test_buffers->scaled.c_index,
                      test_buffers->buffers[index], test_buffers->data, test_buffers->seed);

    if (tensor_has_gaps(tensor)) {
        fill.view = view_of(tensor, test_buffers->buffers[index]);
        fill.count = tensor_elements(tensor);
    }
    gpu_session_run(test_buffers->session, "fill_input", fill.count, &fill);
}

static void fill_input(struct test_buffers *test_buffers, int index)
{
    const struct tensor *tensor = &test_buffers->graph->tensors[index];
    struct fill fill = test_data_for(test_buffers->graph, index, test_buffers->buffers[index],
                                     test_buffers->data, test_buffers->seed);

    gpu_session_run(test_buffers->session, "fill_input", fill.count, &fill);
    if (tensor->by_value)
        gpu_session_read(test_buffers->session, test_buffers->passed[index],
                         test_buffers->buffers[index], (uint64_t)tensor_span_bytes(tensor));
}

void test_buffers_fill(struct test_buffers *test_buffers, enum test_data data)
{
    test_buffers->data = data;
    test_buffers->graph = data == DATA_SCALED ? &test_buffers->scaled.graph : test_buffers->problem;
    for (int i = 0; i < graph_buffer_count(test_buffers->problem); i++)
        if (graph_is_input(test_buffers->graph, i))
            fill_input(test_buffers, i);
    if (data == DATA_SCALED)
        fill_with_c(test_buffers, test_buffers->scaled.c_index);
}

void test_buffers_fill_output(struct test_buffers *test_buffers, int index)
{
    if (graph_is_input(test_buffers->graph, index))
        fill_input(test_buffers, index);
    else if (test_buffers->data == DATA_SCALED && test_buffers->in_place)
        fill_with_c(test_buffers, index);
}

static uint64_t misalignment(const struct graph *graph, int index)
{
    int64_t alignment = graph->tensors[index].alignment_bytes;

    return alignment >= graph->full_alignment_bytes ? 0 : (uint64_t)alignment;
}

/* The others are the same in every set. */
static bool has_spares(const struct graph *graph, int index)
{
    return !graph->tensors[index].by_value && !test_data_is_index(graph, index);
}

static uint64_t packed_bytes(const struct graph *graph, int index)
{
    return roundup(misalignment(graph, index) + (uint64_t)tensor_span_bytes(&graph->tensors[index]),
                   ZONE_ALIGNMENT);
}

/* All the copies of one tensor lie together. A problem that outgrows the cache needs none. */
static bool make_spares(struct test_buffers *test_buffers, bool rotating, struct error *error)
{
    const struct graph *graph = test_buffers->graph;
    uint64_t wanted_bytes = SPARE_CACHES * test_buffers->session->gpu->device.l2_bytes;
    uint64_t set_bytes = 0;

    for (int i = 0; i < graph_buffer_count(graph); i++)
        set_bytes += has_spares(graph, i) ? packed_bytes(graph, i) : 0;
    if (set_bytes == 0 || set_bytes >= wanted_bytes)
        return true;
    test_buffers->spares.rotating = rotating;
    test_buffers->spares.next = rotating ? 0 : -1;
    test_buffers->spares.count = rotating ? (int64_t)howmany(wanted_bytes, set_bytes) : PLACES;
    uint64_t bytes = set_bytes * (uint64_t)test_buffers->spares.count + 2 * GUARD_BYTES;
    test_buffers->spares.memory =
        allocate(test_buffers, "the buffers to rotate over need", bytes, error);
    if (!test_buffers->spares.memory)
        return !rotating;
    test_buffers->room_bytes -= bytes;

    char *next = test_buffers->spares.memory + GUARD_BYTES;
    for (int i = 0; i < graph_buffer_count(graph); i++) {
        if (!has_spares(graph, i))
            continue;
        struct fill fill = test_data_for(graph, i, next, DATA_RANDOM, test_buffers->seed);
        fill.count =
            (int64_t)packed_bytes(graph, i) * test_buffers->spares.count / fill.view.format.bytes;
        gpu_session_run(test_buffers->session, "fill_input", fill.count, &fill);
        next += fill.count * fill.view.format.bytes;
    }
    return true;
}

bool test_buffers_open(struct test_buffers *test_buffers, struct gpu_session *session,
                       const struct graph *graph, struct test_buffers_options options,
                       struct error *error)
{
    uint64_t total = 0;

    *test_buffers =
        (struct test_buffers){.session = session, .problem = graph, .seed = (uint64_t)clock_us()};
    if (options.scaled) {
        scaled_product_of(graph, &test_buffers->scaled);
        graph = &test_buffers->scaled.graph;
    }
    int count = graph_buffer_count(graph);
    for (int i = 0; i < count; i++) {
        test_buffers->zones[i].bytes = packed_bytes(graph, i) + 2 * GUARD_BYTES;
        total += test_buffers->zones[i].bytes;
    }
    if (find_room(test_buffers, options, error))
        test_buffers->arena = allocate(test_buffers, "the problem's tensors need", total, error);
    if (!test_buffers->arena)
        return false;
    test_buffers->room_bytes -= total;

    char *next = test_buffers->arena;
    for (int i = 0; i < count; i++) {
        test_buffers->zones[i].start = next;
        test_buffers->buffers[i] = next + GUARD_BYTES + misalignment(graph, i);
        test_buffers->passed[i] =
            graph->tensors[i].by_value ? &test_buffers->host_values[i] : test_buffers->buffers[i];
        next += test_buffers->zones[i].bytes;
    }
    gpu_session_set(session, test_buffers->arena, POISON, total);
    test_buffers_fill(test_buffers, DATA_RANDOM);
    bool wants_spares =
        options.rotating || (options.moving && !options.shared && !options.budget_bytes);
    return (!wants_spares || make_spares(test_buffers, options.rotating, error)) &&
           gpu_session_wait(session, error);
}

void test_buffers_close(struct test_buffers *test_buffers)
{
    if (!test_buffers->session)
        return;
    gpu_session_free(test_buffers->session, test_buffers->arena);
    gpu_session_free(test_buffers->session, test_buffers->spares.memory);
    gpu_session_free(test_buffers->session, test_buffers->workspace_zone);
    *test_buffers = (struct test_buffers){0};
}

bool test_buffers_reserve_workspace(struct test_buffers *test_buffers, uint64_t bytes,
                                    struct error *error)
{
    if (test_buffers->workspace_zone && bytes <= test_buffers->workspace_capacity)
        return true;
    gpu_session_free(test_buffers->session, test_buffers->workspace_zone);
    test_buffers->workspace_capacity =
        roundup(bytes + 1, test_buffers->room_bytes < GIB ? MIB : 32 * MIB);
    test_buffers->workspace_zone =
        allocate(test_buffers, "the workspace needs",
                 test_buffers->workspace_capacity + 2 * GUARD_BYTES, error);
    return test_buffers->workspace_zone;
}

void test_buffers_shrink(struct test_buffers *test_buffers)
{
    if (test_buffers->workspace_capacity <= KEPT_WORKSPACE_BYTES)
        return;
    gpu_session_free(test_buffers->session, test_buffers->workspace_zone);
    test_buffers->workspace_zone = NULL;
    test_buffers->workspace_capacity = 0;
}

struct operands test_buffers_operands(const struct test_buffers *test_buffers)
{
    bool is_sparse = graph_has_operation(test_buffers->graph, OP_SPARSE_GEMM);
    struct operands operands = {
        test_buffers->passed, test_buffers->workspace_zone + GUARD_BYTES,
        test_buffers->session->stream,
        .rows = is_sparse ? sparse_shape_of(test_buffers->graph).typical_rows : 0};

    if (test_buffers->data == DATA_SCALED)
        operands.scaling = (struct scaling){
            &test_buffers->scaled.alpha_bits, &test_buffers->scaled.beta_bits,
            test_buffers
                ->buffers[test_buffers->in_place ? MATMUL_C : test_buffers->scaled.c_index]};
    return operands;
}

bool test_buffers_move(struct test_buffers *test_buffers, int place)
{
    if (!test_buffers->spares.memory || test_buffers->spares.rotating)
        return false;
    test_buffers->spares.next = place;
    return true;
}

struct operands test_buffers_next_operands(struct test_buffers *test_buffers)
{
    struct operands operands = test_buffers_operands(test_buffers);

    if (!test_buffers->spares.memory || test_buffers->spares.next < 0)
        return operands;
    uint64_t set = (uint64_t)(test_buffers->spares.next % test_buffers->spares.count);
    test_buffers->spares.next += test_buffers->spares.rotating;
    char *copies = test_buffers->spares.memory + GUARD_BYTES;
    for (int i = 0; i < graph_buffer_count(test_buffers->graph); i++) {
        uint64_t bytes =
            has_spares(test_buffers->graph, i) ? packed_bytes(test_buffers->graph, i) : 0;
        test_buffers->spares.buffers[i] =
            bytes ? copies + set * bytes + misalignment(test_buffers->graph, i)
                  : test_buffers->passed[i];
        copies += (uint64_t)test_buffers->spares.count * bytes;
    }
    operands.buffers = test_buffers->spares.buffers;
    return operands;
}
