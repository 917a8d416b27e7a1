#include "daemon/worker/verify.h"

#include <inttypes.h>
#include <math.h>
#include <sys/param.h>

#include "daemon/worker/views.h"
#include "proto/memory.h"
#include "proto/transpose.h"

/* The reference multiplies about this many terms, within the bounds on the number of samples. */
#define REFERENCE_TERMS (INT64_C(1) << 28)
#define MIN_SAMPLES 256
/* A few terms lost from a long sum show in few outputs, so those may cost four times as much. */
#define LONG_SUM_SAMPLES 1024
#define MAX_SAMPLES 65536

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

static uint8_t output_poison(const struct graph *graph)
{
    return dtypes[graph_output(graph)->dtype].mantissa_bits || is_transpose(graph) ? POISON
                                                                                   : INTEGER_POISON;
}

static struct expected *expected_now(struct verifier *verifier)
{
    return &verifier->of[verifier->rig->data].expected;
}

static void queue_checksums(struct rig *rig)
{
    bench_set(rig->bench, rig->bench->counters, 0, COUNTER_COUNT * sizeof(uint64_t));
    for (int i = 0; i < graph_buffer_count(rig->graph); i++) {
        enum counter counter =
            i == graph_output_index(rig->graph) ? OUTPUT_CHECKSUM : INPUT_CHECKSUM;
        struct checksum_arguments arguments = {
            .words = (const void *)rig->zones[i].start,
            .word_count = (int64_t)(rig->zones[i].bytes / sizeof(uint64_t)),
            .total = &rig->bench->counters[counter],
        };
        bench_run(rig->bench, "checksum", arguments.word_count, &arguments);
    }
}

/* Queues reading a view's sampled elements into verifier->actual. */
static void queue_gather(struct verifier *verifier, struct view view)
{
    struct gather_arguments arguments = {view, verifier->sampling, verifier->scratch};
    int64_t count = verifier->sampling.sample_count;

    bench_run(verifier->rig->bench, "gather", count, &arguments);
    bench_read(verifier->rig->bench, verifier->actual, verifier->scratch, count * sizeof(double));
}

static bool sum_first_operation(struct verifier *verifier, struct error *error)
{
    struct rig *rig = verifier->rig;
    struct expected *expected = expected_now(verifier);
    int64_t count = verifier->sampling.sample_count;
    uint64_t bytes = count * sizeof(double);
    struct reference_arguments arguments = {
        reference_of(rig->graph, rig->buffers),
        verifier->sampling,
        .sums = verifier->scratch,
        .squares = verifier->scratch + count,
    };

    bench_set(rig->bench, verifier->scratch, 0, 2 * bytes);
    bench_run(rig->bench, "sum_reference", INT64_MAX, &arguments);
    bench_read(rig->bench, expected->values, arguments.sums, bytes);
    bench_read(rig->bench, verifier->actual, arguments.squares, bytes);
    if (!bench_wait(rig->bench, error))
        return false;
    for (int64_t i = 0; i < count; i++)
        expected->scale = fmax(expected->scale, sqrt(verifier->actual[i]));
    return true;
}

static bool apply_pointwise(struct verifier *verifier, const struct operation *operation,
                            struct error *error)
{
    struct rig *rig = verifier->rig;
    struct expected *expected = expected_now(verifier);
    int other = operation->inputs[1];

    if (operation->input_count > 1) {
        queue_gather(verifier, view_broadcast(&rig->graph->tensors[other], rig->buffers[other],
                                              graph_output(rig->graph)));
        if (!bench_wait(rig->bench, error))
            return false;
        for (int64_t i = 0; i < expected->count; i++)
            expected->scale = fmax(expected->scale, fabs(verifier->actual[i]));
    }
    for (int64_t i = 0; i < expected->count; i++)
        expected->values[i] =
            reference_pointwise(operation->kind, expected->values[i], verifier->actual[i]);
    return true;
}

static bool compute_reference(struct verifier *verifier, struct error *error)
{
    const struct graph *graph = verifier->rig->graph;
    int64_t count = verifier->sampling.sample_count;

    *expected_now(verifier) = (struct expected){count, NEW_ARRAY(double, count),
                                                .exact = verifier->rig->data == DATA_EXACT};
    if (!sum_first_operation(verifier, error))
        return false;
    for (int i = 1; i < graph->operation_count; i++)
        if (!apply_pointwise(verifier, &graph->operations[i], error))
            return false;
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
           (is_transpose(rig->graph) || compute_reference(verifier, error));
}

struct sampling verifier_sampling(const struct graph *graph)
{
    int64_t elements = tensor_elements(graph_output(graph));
    int64_t affordable = REFERENCE_TERMS / graph_term_count(graph);
    int64_t wanted = MAX(affordable, MIN(4 * affordable, LONG_SUM_SAMPLES));

    return (struct sampling){MIN(elements, MIN(MAX(wanted, MIN_SAMPLES), MAX_SAMPLES)), elements};
}

bool verifier_open(struct verifier *verifier, struct rig *rig, struct error *error)
{
    struct sampling sampling = verifier_sampling(rig->graph);
    int64_t count = sampling.sample_count;

    *verifier = (struct verifier){rig, sampling, .actual = NEW_ARRAY(double, count)};
    verifier->scratch = bench_allocate(rig->bench, 2 * count * sizeof(double), error);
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
        free(verifier->of[data].expected.values);
    free(verifier->actual);
    *verifier = (struct verifier){0};
}

void verifier_poison(struct verifier *verifier, uint64_t workspace_bytes)
{
    struct rig *rig = verifier->rig;
    const struct zone *output = &rig->zones[graph_output_index(rig->graph)];

    bench_set(rig->bench, output->start, output_poison(rig->graph), output->bytes);
    bench_set(rig->bench, rig->workspace_zone, POISON, workspace_bytes + 2 * GUARD_BYTES);
}

static void queue_guard_counts(struct rig *rig, uint64_t workspace_bytes)
{
    int index = graph_output_index(rig->graph);
    const struct zone *zone = &rig->zones[index];
    char *first = rig->buffers[index];
    char *end = first + tensor_span_bytes(graph_output(rig->graph));
    uint8_t poison = output_poison(rig->graph);

    bench_count_bytes(rig->bench, OUTPUT_GUARD_INTACT, zone->start, poison, first - zone->start);
    bench_count_bytes(rig->bench, OUTPUT_GUARD_INTACT, end, poison,
                      zone->start + zone->bytes - end);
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
static void queue_output_scan(struct rig *rig)
{
    const struct tensor *output = graph_output(rig->graph);
    void *data = rig->buffers[graph_output_index(rig->graph)];
    struct view span = view_of_span(output, data);
    struct view elements = tensor_has_gaps(output) ? view_of(output, data) : span;
    uint64_t all = number_all_bits(&span.format);
    uint64_t poison = UINT64_MAX / UINT8_MAX * output_poison(rig->graph);

    if (span.format.mantissa_bits > 0)
        queue_count(rig->bench, NOT_FINITE, elements, span.format.nonfinite_mask, poison);
    else if (span.format.bytes > 1)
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
    const struct tensor *output = graph_output(graph);
    uint64_t span_bytes = (uint64_t)tensor_span_bytes(output);
    uint64_t gaps = span_bytes / dtypes[output->dtype].bytes - (uint64_t)tensor_elements(output);

    if (counters[OUTPUT_GUARD_INTACT] !=
        verifier->rig->zones[graph_output_index(graph)].bytes - span_bytes)
        return "outside the output buffer";
    if (counters[WORKSPACE_GUARD_INTACT] != 2 * GUARD_BYTES)
        return "outside its workspace";
    if (counters[INPUT_CHECKSUM] != verifier->of[verifier->rig->data].input_checksum)
        return "into or around an input buffer";
    if (counters[POISON_IN_SPAN] - counters[POISON_IN_ELEMENTS] != gaps)
        return "into the gaps between the output's elements";
    return NULL;
}

static void judge_samples(const struct verifier *verifier, uint32_t notes, struct verdict *verdict,
                          struct text *cause)
{
    const struct expected *expected = &verifier->of[verifier->rig->data].expected;
    struct comparison comparison =
        tolerance_compare(verifier->rig->graph, notes, expected, verifier->actual);

    verdict->accuracy = comparison.accuracy;
    verdict->error = comparison.error;
    text_add(cause, "%s%s: output element %" PRId64 " is %.6g, and the reference gives %.6g",
             comparison.accuracy == WRONG ? "wrong values" : "too imprecise",
             expected->exact ? " on whole numbers" : "",
             sampling_index(verifier->sampling, comparison.worst),
             verifier->actual[comparison.worst], expected->values[comparison.worst]);
}

static void judge(const struct verifier *verifier, const uint64_t *counters, uint32_t notes,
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
    } else if (is_transpose(verifier->rig->graph)) {
        verdict->accuracy = ACCURATE;
    } else {
        judge_samples(verifier, notes, verdict, &cause);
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
    if (is_transpose(rig->graph)) {
        queue_bit_comparison(rig);
    } else {
        queue_output_scan(rig);
        queue_gather(verifier, view_of(graph_output(rig->graph),
                                       rig->buffers[graph_output_index(rig->graph)]));
    }
    if (!read_counters(rig, counters, error))
        return false;
    judge(verifier, counters, notes, verdict);
    knowledge->last = *verdict;
    knowledge->last_notes = notes;
    return true;
}
