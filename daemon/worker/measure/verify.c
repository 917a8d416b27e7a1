#include "daemon/worker/measure/verify.h"

#include <inttypes.h>
#include <math.h>

#include "daemon/worker/measure/reference_on_gpu.h"
#include "daemon/worker/reference/views.h"
#include "proto/base/memory.h"
#include "proto/types/transpose.h"

/* All ones is an ordinary result of integer arithmetic, and this is not. */
#define INTEGER_POISON 0x80

enum counter {
    INPUT_CHECKSUM,
    OUTPUT_CHECKSUM,
    OUTPUT_GUARD_INTACT,
    WORKSPACE_GUARD_INTACT,
    NOT_FINITE,
    POISON_IN_SPAN,
    POISON_IN_ELEMENTS,
    ORDINARY_CHANGED,
    SPECIAL_CHANGED,
    COUNTER_COUNT
};

static bool is_transpose(const struct graph *graph)
{
    return graph->operations[0].kind == OP_PERMUTE;
}

static uint8_t output_poison(const struct graph *graph, int index)
{
    return dtypes[graph->tensors[index].dtype].mantissa_bits || is_transpose(graph)
               ? POISON
               : INTEGER_POISON;
}

static void queue_checksums(struct rig *rig)
{
    bench_set(rig->bench, rig->bench->counters, 0, COUNTER_COUNT * sizeof(uint64_t));
    for (int i = 0; i < graph_buffer_count(rig->graph); i++) {
        enum counter counter = graph_is_output(rig->graph, i) ? OUTPUT_CHECKSUM : INPUT_CHECKSUM;
        struct checksum_arguments arguments = {
            .words = (const void *)rig->zones[i].start,
            .word_count = (int64_t)(rig->zones[i].bytes / sizeof(uint64_t)),
            .total = &rig->bench->counters[counter],
        };
        bench_run(rig->bench, "checksum", arguments.word_count, &arguments);
    }
}

static bool compute_reference(struct verifier *verifier, bool from_outputs, struct error *error)
{
    struct rig *rig = verifier->rig;

    for (int i = 0; !is_transpose(rig->graph) && i < rig->graph->operation_count; i++) {
        const struct operation *operation = &rig->graph->operations[i];
        if (calculation_is_due(rig->graph, operation, from_outputs) &&
            !calculate_on_gpu(rig, operation, verifier->of[rig->data].expected, error))
            return false;
    }
    return true;
}

static bool sum_inputs(struct rig *rig, uint64_t *checksum, struct error *error)
{
    queue_checksums(rig);
    bench_read(rig->bench, checksum, &rig->bench->counters[INPUT_CHECKSUM], sizeof *checksum);
    return bench_wait(rig->bench, error);
}

bool verifier_check_inputs(struct verifier *verifier, struct error *error)
{
    uint64_t checksum;

    return sum_inputs(verifier->rig, &checksum, error) &&
           (checksum == verifier->of[verifier->rig->data].input_checksum ||
            fail(error, STATUS_FAILED, "a candidate wrote into or around an input buffer"));
}

/* Learns what the rig's present data should lead to. */
static bool study(struct verifier *verifier, struct error *error)
{
    struct rig *rig = verifier->rig;
    struct knowledge *knowledge = &verifier->of[rig->data];

    knowledge->known = true;
    knowledge->last.accuracy = WRONG;
    return sum_inputs(rig, &knowledge->input_checksum, error) &&
           compute_reference(verifier, false, error);
}

bool verifier_open(struct verifier *verifier, struct rig *rig, struct error *error)
{
    *verifier = (struct verifier){rig, .actual = NEW_ARRAY(double, MAX_SAMPLES)};
    verifier->scratch = bench_allocate(rig->bench, MAX_SAMPLES * sizeof(double), error);
    return verifier->scratch && study(verifier, error);
}

bool verifier_switch(struct verifier *verifier, enum test_data data, struct error *error)
{
    rig_fill(verifier->rig, data);
    return verifier->of[data].known || study(verifier, error);
}

void verifier_close(struct verifier *verifier)
{
    if (verifier->scratch)
        bench_free(verifier->rig->bench, verifier->scratch);
    for (int data = 0; data < DATA_COUNT; data++)
        for (int i = 0; i < MAX_TENSORS; i++)
            expected_free(&verifier->of[data].expected[i]);
    free(verifier->actual);
    *verifier = (struct verifier){0};
}

void verifier_poison(struct verifier *verifier, uint64_t workspace_bytes)
{
    struct rig *rig = verifier->rig;

    for (int i = 0; i < graph_buffer_count(rig->graph); i++) {
        if (!graph_is_output(rig->graph, i))
            continue;
        bench_set(rig->bench, rig->zones[i].start, output_poison(rig->graph, i),
                  rig->zones[i].bytes);
        rig_fill_output(rig, i);
    }
    bench_set(rig->bench, rig->workspace_zone, POISON, workspace_bytes + 2 * GUARD_BYTES);
}

static void queue_guard_counts(struct rig *rig, uint64_t workspace_bytes)
{
    for (int i = 0; i < graph_buffer_count(rig->graph); i++) {
        const struct zone *zone = &rig->zones[i];
        char *first = rig->buffers[i];
        char *end = first + tensor_span_bytes(&rig->graph->tensors[i]);
        uint8_t poison = output_poison(rig->graph, i);
        if (!graph_is_output(rig->graph, i))
            continue;
        bench_count_bytes(rig->bench, OUTPUT_GUARD_INTACT, zone->start, poison,
                          first - zone->start);
        bench_count_bytes(rig->bench, OUTPUT_GUARD_INTACT, end, poison,
                          zone->start + zone->bytes - end);
    }
    bench_count_bytes(rig->bench, WORKSPACE_GUARD_INTACT, rig->workspace_zone, POISON, GUARD_BYTES);
    bench_count_bytes(rig->bench, WORKSPACE_GUARD_INTACT,
                      rig->workspace_zone + GUARD_BYTES + workspace_bytes, POISON, GUARD_BYTES);
}

static void queue_count(struct bench *bench, enum counter counter, struct view view, uint64_t mask,
                        uint64_t pattern)
{
    struct count_arguments arguments = {view, 1, mask, pattern & mask, &bench->counters[counter]};

    for (int d = 0; d < view.rank; d++)
        arguments.element_count *= view.dims[d];
    bench_run(bench, "count", arguments.element_count, &arguments);
}

/* Looks at every element, sampled or not, for what no result can be. */
static void queue_output_scan(struct rig *rig, int index)
{
    const struct tensor *output = &rig->graph->tensors[index];
    void *data = rig->buffers[index];
    struct view span = view_of_span(output, data);
    struct view elements = tensor_has_gaps(output) ? view_of(output, data) : span;
    uint64_t all = number_all_bits(&span.format);
    uint64_t poison = UINT64_MAX / UINT8_MAX * output_poison(rig->graph, index);

    if (span.format.mantissa_bits > 0)
        queue_count(rig->bench, NOT_FINITE, elements, span.format.nonfinite_mask, poison);
    else if (span.format.bytes > 1 || operation_is_pooling(graph_writer(rig->graph, index)->kind))
        queue_count(rig->bench, NOT_FINITE, elements, all, poison);
    if (tensor_has_gaps(output)) {
        queue_count(rig->bench, POISON_IN_SPAN, span, all, poison);
        queue_count(rig->bench, POISON_IN_ELEMENTS, elements, all, poison);
    }
}

static void queue_bit_comparison(struct rig *rig)
{
    struct tensor source = transpose_source(rig->graph);
    struct compare_arguments arguments = {
        view_of(&source, rig->buffers[TRANSPOSE_X]),
        view_of_span(&rig->graph->tensors[TRANSPOSE_Y], rig->buffers[TRANSPOSE_Y]),
        &rig->bench->counters[ORDINARY_CHANGED],
        &rig->bench->counters[SPECIAL_CHANGED],
        dtypes[source.dtype].bytes > (int)sizeof(uint64_t),
    };

    bench_run(rig->bench, "compare", arguments.packed.dims[0], &arguments);
}

/* Says where the candidate wrote that it should not have, or returns NULL. */
static const char *find_stray_write(const struct verifier *verifier, const uint64_t *counters)
{
    const struct graph *graph = verifier->rig->graph;
    uint64_t guard_bytes = 0;
    uint64_t gaps = 0;

    for (int i = 0; i < graph_buffer_count(graph); i++) {
        const struct tensor *output = &graph->tensors[i];
        int64_t span_bytes = tensor_span_bytes(output);
        if (!graph_is_output(graph, i))
            continue;
        guard_bytes += verifier->rig->zones[i].bytes - (uint64_t)span_bytes;
        gaps += (uint64_t)(span_bytes / dtypes[output->dtype].bytes - tensor_elements(output));
    }
    if (counters[OUTPUT_GUARD_INTACT] != guard_bytes)
        return "outside the output buffer";
    if (counters[WORKSPACE_GUARD_INTACT] != 2 * GUARD_BYTES)
        return "outside its workspace";
    if (counters[INPUT_CHECKSUM] != verifier->of[verifier->rig->data].input_checksum)
        return "into or around an input buffer";
    if (counters[POISON_IN_SPAN] - counters[POISON_IN_ELEMENTS] != gaps)
        return "into the gaps between the output's elements";
    return NULL;
}

/* Makes the verdict that of this output, if that is worse. */
static bool judge_output(struct verifier *verifier, int index, uint32_t notes,
                         struct verdict *verdict, struct error *error)
{
    struct rig *rig = verifier->rig;
    const struct tensor *output = &rig->graph->tensors[index];
    const struct expected *expected = &verifier->of[rig->data].expected[index];
    struct rounding rounding = rounding_of(rig->graph, index);
    struct gather_arguments arguments = {view_of(output, rig->buffers[index]), expected->sampling,
                                         verifier->scratch};
    int64_t count = expected->sampling.sample_count;
    bool exact = rig->data == DATA_EXACT;

    if (exact && !rounding.keeps_whole_numbers)
        return true;
    bench_run(rig->bench, "gather", count, &arguments);
    bench_read(rig->bench, verifier->actual, verifier->scratch, count * sizeof(double));
    if (!bench_wait(rig->bench, error))
        return false;

    struct comparison found =
        tolerance_compare(&rounding, notes, exact, expected, verifier->actual);
    verdict->error = fmax(verdict->error, found.error);
    if (found.accuracy <= verdict->accuracy)
        return true;
    verdict->accuracy = found.accuracy;
    snprintf(verdict->cause, sizeof verdict->cause,
             "%s%s: element %" PRId64 " of %s is %.6g, and the reference gives %.6g",
             found.accuracy == WRONG ? "wrong values" : "too imprecise",
             exact ? " on whole numbers" : "", sampling_index(expected->sampling, found.worst),
             output->name ? output->name : "an output", verifier->actual[found.worst],
             expected->values[found.worst]);
    return true;
}

static bool judge_samples(struct verifier *verifier, uint32_t notes, struct verdict *verdict,
                          struct error *error)
{
    const struct graph *graph = verifier->rig->graph;

    if (verifier->rig->data != DATA_EXACT && !compute_reference(verifier, true, error))
        return false;
    for (int i = 0; i < graph_buffer_count(graph); i++)
        if (verifier->of[verifier->rig->data].expected[i].values &&
            !judge_output(verifier, i, notes, verdict, error))
            return false;
    return true;
}

static void judge_counts(const struct verifier *verifier, const uint64_t *counters,
                         struct verdict *verdict)
{
    const char *stray = find_stray_write(verifier, counters);

    *verdict = (struct verdict){WRONG, .output_checksum = counters[OUTPUT_CHECKSUM],
                                .wrote_astray = stray};
    struct text cause = text_on(verdict->cause, sizeof verdict->cause);
    if (stray) {
        text_add(&cause, "wrote %s", stray);
    } else if (counters[NOT_FINITE]) {
        text_add(&cause, "wrong values: %" PRIu64 " output elements are unwritten or not finite",
                 counters[NOT_FINITE]);
    } else if (counters[ORDINARY_CHANGED]) {
        text_add(&cause, "wrong values: %" PRIu64 " elements differ from the input's",
                 counters[ORDINARY_CHANGED]);
    } else if (counters[SPECIAL_CHANGED]) {
        verdict->accuracy = IMPRECISE;
        text_add(&cause, "not bit for bit: it changes NaNs, subnormals or negative zeros");
    } else {
        verdict->accuracy = ACCURATE;
    }
}

static bool read_counters(struct rig *rig, uint64_t *counters, struct error *error)
{
    bench_read(rig->bench, counters, rig->bench->counters, COUNTER_COUNT * sizeof *counters);
    return bench_wait(rig->bench, error);
}

bool verifier_judge(struct verifier *verifier, uint32_t notes, uint64_t workspace_bytes,
                    struct verdict *verdict, struct error *error)
{
    struct rig *rig = verifier->rig;
    struct knowledge *knowledge = &verifier->of[rig->data];
    uint64_t counters[COUNTER_COUNT];

    queue_checksums(rig);
    queue_guard_counts(rig, workspace_bytes);
    if (!read_counters(rig, counters, error))
        return false;
    if (counters[OUTPUT_CHECKSUM] == knowledge->last.output_checksum &&
        notes == knowledge->last_notes && knowledge->last.accuracy != WRONG &&
        counters[INPUT_CHECKSUM] == knowledge->input_checksum &&
        counters[WORKSPACE_GUARD_INTACT] == 2 * GUARD_BYTES) {
        *verdict = knowledge->last;
        return true;
    }
    if (is_transpose(rig->graph))
        queue_bit_comparison(rig);
    for (int i = 0; !is_transpose(rig->graph) && i < graph_buffer_count(rig->graph); i++)
        if (graph_is_output(rig->graph, i))
            queue_output_scan(rig, i);
    if (!read_counters(rig, counters, error))
        return false;
    judge_counts(verifier, counters, verdict);
    if (verdict->accuracy == ACCURATE && !judge_samples(verifier, notes, verdict, error))
        return false;
    knowledge->last = *verdict;
    knowledge->last_notes = notes;
    return true;
}
