#include "daemon/worker/rig.h"

#include <math.h>
#include <sys/param.h>

#include "daemon/worker/views.h"
#include "proto/stream.h"

#define ZONE_ALIGNMENT 256
#define FULL_ALIGNMENT 32

/* Sums of this many signs stay far below 256, up to which bf16 holds whole numbers. */
#define EXACT_TERMS 1024.0

/* Left for the libraries, which load kernels into GPU memory as they go. */
#define HEADROOM_BYTES (256 * MIB)

static void *allocate(struct rig *rig, const char *what, uint64_t bytes, struct error *error)
{
    size_t available;
    size_t total;

    if (!CUDA_CALL(rig->bench->vendor, error, cuMemGetInfo, &available, &total))
        return NULL;
    if (bytes + HEADROOM_BYTES <= available)
        return bench_allocate(rig->bench, bytes, error);
    error_set(error, STATUS_SHORTAGE, "%s %s, and the GPU has %s free of %s", what,
              text_size(bytes).text, text_size(available).text, text_size(total).text);
    return NULL;
}

/* Chosen so that outputs are near 1, where no type overflows and GELU differs from ReLU. */
static double amplitude_of(const struct graph *graph, int index)
{
    const struct operation *first = &graph->operations[0];
    enum dtype output = graph_output(graph)->dtype;
    double output_scale = output == DTYPE_I8 ? 30 : output == DTYPE_I32 ? 1e6 : 1;
    double factor = sqrt(3 * output_scale / sqrt((double)graph_term_count(graph)));

    if (index != first->inputs[0] && index != first->inputs[1])
        return output_scale;
    return graph->tensors[index].dtype == DTYPE_I8 ? fmin(fmax(factor, 1), INT8_MAX) : factor;
}

static void fill_input(struct rig *rig, int index)
{
    const struct graph *graph = rig->graph;
    struct fill_arguments arguments = {
        .row = view_of_span(&graph->tensors[index], rig->buffers[index]),
        .kind = FILL_BITS,
        .seed = number_hash(rig->seed + (uint64_t)index),
    };

    if (rig->data == DATA_EXACT) {
        arguments.kind = FILL_SIGNS;
        arguments.parameter = sqrt(EXACT_TERMS / (double)graph_term_count(graph));
    } else if (graph->operations[0].kind != OP_PERMUTE) {
        arguments.kind = FILL_UNIFORM;
        arguments.parameter = amplitude_of(graph, index);
    }
    bench_run(rig->bench, "fill", arguments.row.dims[0], &arguments);
}

void rig_fill(struct rig *rig, enum test_data data)
{
    rig->data = data;
    for (int i = 0; i < graph_buffer_count(rig->graph); i++)
        if (i != graph_output_index(rig->graph))
            fill_input(rig, i);
}

/* cuDNN's alignment is capped at 32, which stands for whatever an allocator gives. */
static uint64_t misalignment(const struct graph *graph, int index)
{
    int64_t alignment = graph->tensors[index].alignment_bytes;
    enum operation_kind kind = graph->operations[0].kind;
    bool capped_low = kind != OP_MATMUL && kind != OP_PERMUTE;

    return capped_low && alignment == FULL_ALIGNMENT ? 0 : (uint64_t)alignment % ZONE_ALIGNMENT;
}

bool rig_open(struct rig *rig, struct bench *bench, const struct graph *graph, struct error *error)
{
    int count = graph_buffer_count(graph);
    uint64_t total = 0;

    *rig = (struct rig){.bench = bench, .graph = graph, .seed = (uint64_t)clock_us()};
    for (int i = 0; i < count; i++) {
        uint64_t used = misalignment(graph, i) + (uint64_t)tensor_span_bytes(&graph->tensors[i]);
        rig->zones[i].bytes = roundup(used, ZONE_ALIGNMENT) + 2 * GUARD_BYTES;
        total += rig->zones[i].bytes;
    }
    rig->arena = allocate(rig, "the problem's tensors need", total, error);
    if (!rig->arena)
        return false;

    char *next = rig->arena;
    for (int i = 0; i < count; i++) {
        rig->zones[i].start = next;
        rig->buffers[i] = next + GUARD_BYTES + misalignment(graph, i);
        next += rig->zones[i].bytes;
    }
    bench_set(bench, rig->arena, POISON, total);
    rig_fill(rig, DATA_RANDOM);
    return bench_wait(bench, error);
}

void rig_close(struct rig *rig)
{
    if (!rig->bench)
        return;
    bench_free(rig->bench, rig->arena);
    bench_free(rig->bench, rig->workspace_zone);
    *rig = (struct rig){0};
}

bool rig_reserve_workspace(struct rig *rig, uint64_t bytes, struct error *error)
{
    if (rig->workspace_zone && bytes <= rig->workspace_capacity)
        return true;
    bench_free(rig->bench, rig->workspace_zone);
    rig->workspace_capacity = roundup(bytes + 1, 32 * MIB);
    rig->workspace_zone =
        allocate(rig, "the workspace needs", rig->workspace_capacity + 2 * GUARD_BYTES, error);
    return rig->workspace_zone;
}

struct operands rig_operands(const struct rig *rig)
{
    return (struct operands){rig->buffers, rig->workspace_zone + GUARD_BYTES, rig->bench->stream};
}
