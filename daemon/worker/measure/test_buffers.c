#include "daemon/worker/measure/test_buffers.h"

#include <sys/param.h>

#include "daemon/worker/reference/views.h"
#include "proto/base/clock.h"
#include "proto/types/matmul.h"
#include "proto/types/sparse.h"

#define ZONE_ALIGNMENT 256

/* Left for the libraries, which load kernels into GPU memory as they go. */
#define HEADROOM_BYTES (256 * MIB)

#define SMALL_TEMPORARY_BYTES (2 * MIB) /* an allocation this small comes out of the headroom */

#define LARGE_WORKSPACE_BYTES (256 * MIB)
#define MOVING_SETS 5
#define SPARE_CACHES 3 /* sets that rotate fill the L2 cache this often */

static bool find_room(struct test_buffers *buffers, struct test_buffers_options options,
                      struct error *error)
{
    size_t available;
    size_t total;

    buffers->room_bytes = options.budget_bytes ? options.budget_bytes : UINT64_MAX;
    buffers->room_cause = "the daemon's --gpu-memory";
    if (options.shared &&
        !CUDA_CALL(buffers->session->vendor, error, cuMemGetInfo, &available, &total))
        return false;
    if (options.shared && available / 2 < buffers->room_bytes) {
        buffers->room_bytes = available / 2;
        buffers->room_cause = "the other program on the GPU";
    }
    return true;
}

static void *allocate(struct test_buffers *buffers, const char *what, uint64_t bytes,
                      struct error *error)
{
    size_t available;
    size_t total;

    if (!CUDA_CALL(buffers->session->vendor, error, cuMemGetInfo, &available, &total))
        return NULL;
    if (bytes + HEADROOM_BYTES > available)
        error_set(error, STATUS_SHORTAGE, "%s %s, and the GPU has %s free of %s", what,
                  text_size(bytes).text, text_size(available).text, text_size(total).text);
    else if (bytes > buffers->room_bytes)
        error_set(error, STATUS_SHORTAGE, "%s %s, and %s leaves %s for tuning", what,
                  text_size(bytes).text, buffers->room_cause, text_size(buffers->room_bytes).text);
    else
        return gpu_session_allocate(buffers->session, bytes, error);
    return NULL;
}

void *test_buffers_allocate(struct test_buffers *buffers, const char *what, uint64_t bytes,
                            struct error *error)
{
    void *memory = bytes <= SMALL_TEMPORARY_BYTES
                       ? gpu_session_allocate(buffers->session, bytes, error)
                       : allocate(buffers, what, bytes, error);

    buffers->room_bytes -= memory && bytes > SMALL_TEMPORARY_BYTES ? bytes : 0;
    return memory;
}

void test_buffers_free(struct test_buffers *buffers, void *memory, uint64_t bytes)
{
    gpu_session_wait_quietly(buffers->session);
    gpu_session_free(buffers->session, memory);
    buffers->room_bytes += bytes > SMALL_TEMPORARY_BYTES ? bytes : 0;
}

/* Fills a buffer with the values of the scaled product's C. The gaps between its elements stay
 * poisoned. */
static void fill_with_c(struct test_buffers *buffers, int index)
{
    const struct tensor *tensor = &buffers->graph->tensors[index];
    struct fill fill = test_data_for(buffers->graph, buffers->scaled.c_index,
                                     buffers->addresses[index], buffers->data, buffers->seed);

    if (tensor_has_gaps(tensor)) {
        fill.view = view_of(tensor, buffers->addresses[index]);
        fill.count = tensor_elements(tensor);
    }
    gpu_session_run(buffers->session, "fill_input", fill.count, &fill);
}

static void fill_input(struct test_buffers *buffers, int index)
{
    const struct tensor *tensor = &buffers->graph->tensors[index];
    struct fill fill = test_data_for(buffers->graph, index, buffers->addresses[index],
                                     buffers->data, buffers->seed);

    gpu_session_run(buffers->session, "fill_input", fill.count, &fill);
    if (tensor->by_value)
        gpu_session_read(buffers->session, buffers->passed[index], buffers->addresses[index],
                         (uint64_t)tensor_span_bytes(tensor));
}

void test_buffers_fill(struct test_buffers *buffers, enum test_data data)
{
    buffers->data = data;
    buffers->graph = data == DATA_SCALED ? &buffers->scaled.graph : buffers->problem;
    for (int i = 0; i < graph_buffer_count(buffers->problem); i++)
        if (graph_is_input(buffers->graph, i))
            fill_input(buffers, i);
    if (data != DATA_SCALED)
        return;
    fill_with_c(buffers, buffers->scaled.c_index);
    for (int i = 1; i <= buffers->scaled.scale_count; i++)
        fill_input(buffers, buffers->scaled.c_index + i);
}

void test_buffers_fill_output(struct test_buffers *buffers, int index)
{
    if (graph_is_input(buffers->graph, index))
        fill_input(buffers, index);
    else if (buffers->data == DATA_SCALED && buffers->in_place)
        fill_with_c(buffers, index);
}

static uint64_t misalignment(const struct graph *graph, int index)
{
    int64_t alignment = graph->tensors[index].alignment_bytes;

    return alignment >= graph->full_alignment_bytes ? 0 : (uint64_t)alignment;
}

/* Says whether each spare set has its own copy of the tensor. All sets share the indices and the
 * tensors that are passed by value. */
static bool has_spares(const struct graph *graph, int index)
{
    return !graph->tensors[index].by_value && !test_data_is_index(graph, index);
}

static uint64_t packed_bytes(const struct graph *graph, int index)
{
    return roundup(misalignment(graph, index) + (uint64_t)tensor_span_bytes(&graph->tensors[index]),
                   ZONE_ALIGNMENT);
}

/* Allocates and fills the spare sets, with all copies of one tensor together. A problem much larger
 * than the L2 cache gets none. Only sets that rotate are required, so only their shortage fails. */
static bool make_spares(struct test_buffers *buffers, bool rotating, struct error *error)
{
    const struct graph *graph = buffers->graph;
    uint64_t target_bytes = SPARE_CACHES * buffers->session->gpu->device.l2_bytes;
    uint64_t set_bytes = 0;

    for (int i = 0; i < graph_buffer_count(graph); i++)
        set_bytes += has_spares(graph, i) ? packed_bytes(graph, i) : 0;
    if (set_bytes == 0 || set_bytes >= target_bytes)
        return true;
    buffers->spares.rotating = rotating;
    buffers->spares.next = rotating ? 0 : -1;
    buffers->spares.count = rotating ? (int64_t)howmany(target_bytes, set_bytes) : MOVING_SETS;
    uint64_t bytes = set_bytes * (uint64_t)buffers->spares.count + 2 * GUARD_BYTES;
    buffers->spares.memory = allocate(buffers, "the buffers to rotate over need", bytes, error);
    if (!buffers->spares.memory)
        return !rotating;
    buffers->room_bytes -= bytes;

    char *next = buffers->spares.memory + GUARD_BYTES;
    for (int i = 0; i < graph_buffer_count(graph); i++) {
        if (!has_spares(graph, i))
            continue;
        struct fill fill = test_data_for(graph, i, next, DATA_RANDOM, buffers->seed);
        fill.count =
            (int64_t)packed_bytes(graph, i) * buffers->spares.count / fill.view.format.bytes;
        gpu_session_run(buffers->session, "fill_input", fill.count, &fill);
        next += fill.count * fill.view.format.bytes;
    }
    return true;
}

bool test_buffers_open(struct test_buffers *buffers, struct gpu_session *session,
                       const struct graph *graph, struct test_buffers_options options,
                       struct error *error)
{
    uint64_t total = 0;

    *buffers =
        (struct test_buffers){.session = session, .problem = graph, .seed = (uint64_t)clock_us()};
    if (options.scaled) {
        scaled_product_of(graph, &buffers->scaled);
        graph = &buffers->scaled.graph;
    }
    int count = graph_buffer_count(graph);
    for (int i = 0; i < count; i++) {
        buffers->zones[i].bytes = packed_bytes(graph, i) + 2 * GUARD_BYTES;
        total += buffers->zones[i].bytes;
    }
    if (find_room(buffers, options, error))
        buffers->arena = allocate(buffers, "the problem's tensors need", total, error);
    if (!buffers->arena)
        return false;
    buffers->room_bytes -= total;

    char *next = buffers->arena;
    for (int i = 0; i < count; i++) {
        buffers->zones[i].start = next;
        buffers->addresses[i] = next + GUARD_BYTES + misalignment(graph, i);
        buffers->passed[i] =
            graph->tensors[i].by_value ? &buffers->host_values[i] : buffers->addresses[i];
        next += buffers->zones[i].bytes;
    }
    gpu_session_set(session, buffers->arena, POISON, total);
    test_buffers_fill(buffers, DATA_RANDOM);
    bool uses_spares =
        options.rotating || (options.moving && !options.shared && !options.budget_bytes);
    return (!uses_spares || make_spares(buffers, options.rotating, error)) &&
           gpu_session_wait(session, error);
}

void test_buffers_close(struct test_buffers *buffers)
{
    if (!buffers->session)
        return;
    gpu_session_free(buffers->session, buffers->arena);
    gpu_session_free(buffers->session, buffers->spares.memory);
    gpu_session_free(buffers->session, buffers->workspace_zone);
    *buffers = (struct test_buffers){0};
}

bool test_buffers_reserve_workspace(struct test_buffers *buffers, uint64_t bytes,
                                    struct error *error)
{
    if (buffers->workspace_zone && bytes <= buffers->workspace_capacity)
        return true;
    gpu_session_free(buffers->session, buffers->workspace_zone);
    buffers->workspace_capacity = roundup(bytes + 1, buffers->room_bytes < GIB ? MIB : 32 * MIB);
    buffers->workspace_zone = allocate(buffers, "the workspace needs",
                                       buffers->workspace_capacity + 2 * GUARD_BYTES, error);
    return buffers->workspace_zone;
}

void test_buffers_shrink(struct test_buffers *buffers)
{
    if (buffers->workspace_capacity <= LARGE_WORKSPACE_BYTES)
        return;
    gpu_session_free(buffers->session, buffers->workspace_zone);
    buffers->workspace_zone = NULL;
    buffers->workspace_capacity = 0;
}

struct operands test_buffers_operands(const struct test_buffers *buffers)
{
    bool is_sparse = graph_has_operation(buffers->graph, OP_SPARSE_GEMM);
    struct operands operands = {
        buffers->passed, buffers->workspace_zone + GUARD_BYTES, buffers->session->stream,
        .rows = is_sparse ? sparse_shape_of(buffers->graph).typical_rows : 0};

    if (buffers->data == DATA_SCALED)
        operands.scaling = (struct scaling){
            &buffers->scaled.alpha_bits, &buffers->scaled.beta_bits,
            .c = buffers->addresses[buffers->in_place ? MATMUL_C : buffers->scaled.c_index]};
    if (buffers->data == DATA_SCALED && buffers->scaled.scale_count > 0) {
        operands.scaling.a_scale = buffers->addresses[buffers->scaled.c_index + 1];
        operands.scaling.b_scale = buffers->addresses[buffers->scaled.c_index + 2];
    }
    return operands;
}

bool test_buffers_move(struct test_buffers *buffers, int set)
{
    if (!buffers->spares.memory || buffers->spares.rotating)
        return false;
    buffers->spares.next = set;
    return true;
}

struct operands test_buffers_next_operands(struct test_buffers *buffers)
{
    struct operands operands = test_buffers_operands(buffers);

    if (!buffers->spares.memory || buffers->spares.next < 0)
        return operands;
    uint64_t set = (uint64_t)(buffers->spares.next % buffers->spares.count);
    buffers->spares.next += buffers->spares.rotating;
    char *copies = buffers->spares.memory + GUARD_BYTES;
    for (int i = 0; i < graph_buffer_count(buffers->graph); i++) {
        uint64_t bytes = has_spares(buffers->graph, i) ? packed_bytes(buffers->graph, i) : 0;
        buffers->spares.addresses[i] =
            bytes ? copies + set * bytes + misalignment(buffers->graph, i) : buffers->passed[i];
        copies += (uint64_t)buffers->spares.count * bytes;
    }
    operands.buffers = buffers->spares.addresses;
    return operands;
}
