#include "daemon/worker/measure/test_buffers.h"

#include <sys/param.h>

#include "daemon/worker/reference/views.h"
#include "proto/types/matmul.h"
#include "proto/types/sparse.h"
#include "proto/wire/stream.h"

#define ZONE_ALIGNMENT 256

/* Left for the libraries, which load kernels into GPU memory as they go. */
#define HEADROOM_BYTES (256 * MIB)

#define SMALL_LOAN_BYTES (2 * MIB) /* comes out of that */

#define KEPT_WORKSPACE_BYTES (256 * MIB)
#define PLACES 5
#define SPARE_CACHES 3 /* sets that rotate fill the L2 cache this often */

static bool read_free_memory(const struct rig *rig, size_t *available, size_t *total,
                             struct error *error)
{
    return CUDA_CALL(rig->bench->vendor, error, cuMemGetInfo, available, total);
}

static bool find_room(struct rig *rig, struct rig_options options, struct error *error)
{
    size_t available;
    size_t total;

    rig->room_bytes = options.budget_bytes ? options.budget_bytes : UINT64_MAX;
    rig->room_cause = "the daemon's --gpu-memory";
    if (options.shared && !read_free_memory(rig, &available, &total, error))
        return false;
    if (options.shared && available / 2 < rig->room_bytes) {
        rig->room_bytes = available / 2;
        rig->room_cause = "the other program on the GPU";
    }
    return true;
}

static void *allocate(struct rig *rig, const char *what, uint64_t bytes, struct error *error)
{
    size_t available;
    size_t total;

    if (!read_free_memory(rig, &available, &total, error))
        return NULL;
    if (bytes + HEADROOM_BYTES > available)
        error_set(error, STATUS_SHORTAGE, "%s %s, and the GPU has %s free of %s", what,
                  text_size(bytes).text, text_size(available).text, text_size(total).text);
    else if (bytes > rig->room_bytes)
        error_set(error, STATUS_SHORTAGE, "%s %s, and %s leaves %s for tuning", what,
                  text_size(bytes).text, rig->room_cause, text_size(rig->room_bytes).text);
    else
        return bench_allocate(rig->bench, bytes, error);
    return NULL;
}

void *rig_borrow(struct rig *rig, const char *what, uint64_t bytes, struct error *error)
{
    void *memory = bytes <= SMALL_LOAN_BYTES ? bench_allocate(rig->bench, bytes, error)
                                             : allocate(rig, what, bytes, error);

    rig->room_bytes -= memory && bytes > SMALL_LOAN_BYTES ? bytes : 0;
    return memory;
}

void rig_return(struct rig *rig, void *memory, uint64_t bytes)
{
    bench_wait_quietly(rig->bench);
    bench_free(rig->bench, memory);
    rig->room_bytes += bytes > SMALL_LOAN_BYTES ? bytes : 0;
}

/* The gaps between the elements stay poisoned. */
static void fill_with_c(struct rig *rig, int index)
{
    const struct tensor *tensor = &rig->graph->tensors[index];
    struct fill fill =
        test_data_for(rig->graph, rig->scaled.c_index, rig->buffers[index], rig->data, rig->seed);

    if (tensor_has_gaps(tensor)) {
        fill.view = view_of(tensor, rig->buffers[index]);
        fill.count = tensor_elements(tensor);
    }
    bench_run(rig->bench, "fill_input", fill.count, &fill);
}

static void fill_input(struct rig *rig, int index)
{
    const struct tensor *tensor = &rig->graph->tensors[index];
    struct fill fill = test_data_for(rig->graph, index, rig->buffers[index], rig->data, rig->seed);

    bench_run(rig->bench, "fill_input", fill.count, &fill);
    if (tensor->by_value)
        bench_read(rig->bench, rig->passed[index], rig->buffers[index],
                   (uint64_t)tensor_span_bytes(tensor));
}

void rig_fill(struct rig *rig, enum test_data data)
{
    rig->data = data;
    rig->graph = data == DATA_SCALED ? &rig->scaled.graph : rig->problem;
    for (int i = 0; i < graph_buffer_count(rig->problem); i++)
        if (graph_is_input(rig->graph, i))
            fill_input(rig, i);
    if (data == DATA_SCALED)
        fill_with_c(rig, rig->scaled.c_index);
}

void rig_fill_output(struct rig *rig, int index)
{
    if (graph_is_input(rig->graph, index))
        fill_input(rig, index);
    else if (rig->data == DATA_SCALED && rig->in_place)
        fill_with_c(rig, index);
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
static bool make_spares(struct rig *rig, bool rotating, struct error *error)
{
    const struct graph *graph = rig->graph;
    uint64_t wanted_bytes = SPARE_CACHES * rig->bench->gpu->device.l2_bytes;
    uint64_t set_bytes = 0;

    for (int i = 0; i < graph_buffer_count(graph); i++)
        set_bytes += has_spares(graph, i) ? packed_bytes(graph, i) : 0;
    if (set_bytes == 0 || set_bytes >= wanted_bytes)
        return true;
    rig->spares.rotating = rotating;
    rig->spares.next = rotating ? 0 : -1;
    rig->spares.count = rotating ? (int64_t)howmany(wanted_bytes, set_bytes) : PLACES;
    uint64_t bytes = set_bytes * (uint64_t)rig->spares.count + 2 * GUARD_BYTES;
    rig->spares.memory = allocate(rig, "the buffers to rotate over need", bytes, error);
    if (!rig->spares.memory)
        return !rotating;
    rig->room_bytes -= bytes;

    char *next = rig->spares.memory + GUARD_BYTES;
    for (int i = 0; i < graph_buffer_count(graph); i++) {
        if (!has_spares(graph, i))
            continue;
        struct fill fill = test_data_for(graph, i, next, DATA_RANDOM, rig->seed);
        fill.count = (int64_t)packed_bytes(graph, i) * rig->spares.count / fill.view.format.bytes;
        bench_run(rig->bench, "fill_input", fill.count, &fill);
        next += fill.count * fill.view.format.bytes;
    }
    return true;
}

bool rig_open(struct rig *rig, struct bench *bench, const struct graph *graph,
              struct rig_options options, struct error *error)
{
    uint64_t total = 0;

    *rig = (struct rig){.bench = bench, .problem = graph, .seed = (uint64_t)clock_us()};
    if (options.scaled) {
        scaled_product_of(graph, &rig->scaled);
        graph = &rig->scaled.graph;
    }
    int count = graph_buffer_count(graph);
    for (int i = 0; i < count; i++) {
        rig->zones[i].bytes = packed_bytes(graph, i) + 2 * GUARD_BYTES;
        total += rig->zones[i].bytes;
    }
    if (find_room(rig, options, error))
        rig->arena = allocate(rig, "the problem's tensors need", total, error);
    if (!rig->arena)
        return false;
    rig->room_bytes -= total;

    char *next = rig->arena;
    for (int i = 0; i < count; i++) {
        rig->zones[i].start = next;
        rig->buffers[i] = next + GUARD_BYTES + misalignment(graph, i);
        rig->passed[i] = graph->tensors[i].by_value ? &rig->host_values[i] : rig->buffers[i];
        next += rig->zones[i].bytes;
    }
    bench_set(bench, rig->arena, POISON, total);
    rig_fill(rig, DATA_RANDOM);
    bool wants_spares =
        options.rotating || (options.moving && !options.shared && !options.budget_bytes);
    return (!wants_spares || make_spares(rig, options.rotating, error)) && bench_wait(bench, error);
}

void rig_close(struct rig *rig)
{
    if (!rig->bench)
        return;
    bench_free(rig->bench, rig->arena);
    bench_free(rig->bench, rig->spares.memory);
    bench_free(rig->bench, rig->workspace_zone);
    *rig = (struct rig){0};
}

bool rig_reserve_workspace(struct rig *rig, uint64_t bytes, struct error *error)
{
    if (rig->workspace_zone && bytes <= rig->workspace_capacity)
        return true;
    bench_free(rig->bench, rig->workspace_zone);
    rig->workspace_capacity = roundup(bytes + 1, rig->room_bytes < GIB ? MIB : 32 * MIB);
    rig->workspace_zone =
        allocate(rig, "the workspace needs", rig->workspace_capacity + 2 * GUARD_BYTES, error);
    return rig->workspace_zone;
}

void rig_shrink(struct rig *rig)
{
    if (rig->workspace_capacity <= KEPT_WORKSPACE_BYTES)
        return;
    bench_free(rig->bench, rig->workspace_zone);
    rig->workspace_zone = NULL;
    rig->workspace_capacity = 0;
}

struct operands rig_operands(const struct rig *rig)
{
    bool is_sparse = graph_has_operation(rig->graph, OP_SPARSE_GEMM);
    struct operands operands = {rig->passed, rig->workspace_zone + GUARD_BYTES, rig->bench->stream,
                                .rows = is_sparse ? sparse_shape_of(rig->graph).typical_rows : 0};

    if (rig->data == DATA_SCALED)
        operands.scaling =
            (struct scaling){&rig->scaled.alpha_bits, &rig->scaled.beta_bits,
                             rig->buffers[rig->in_place ? MATMUL_C : rig->scaled.c_index]};
    return operands;
}

bool rig_move(struct rig *rig, int place)
{
    if (!rig->spares.memory || rig->spares.rotating)
        return false;
    rig->spares.next = place;
    return true;
}

struct operands rig_next_operands(struct rig *rig)
{
    struct operands operands = rig_operands(rig);

    if (!rig->spares.memory || rig->spares.next < 0)
        return operands;
    uint64_t set = (uint64_t)(rig->spares.next % rig->spares.count);
    rig->spares.next += rig->spares.rotating;
    char *copies = rig->spares.memory + GUARD_BYTES;
    for (int i = 0; i < graph_buffer_count(rig->graph); i++) {
        uint64_t bytes = has_spares(rig->graph, i) ? packed_bytes(rig->graph, i) : 0;
        rig->spares.buffers[i] =
            bytes ? copies + set * bytes + misalignment(rig->graph, i) : rig->passed[i];
        copies += (uint64_t)rig->spares.count * bytes;
    }
    operands.buffers = rig->spares.buffers;
    return operands;
}
