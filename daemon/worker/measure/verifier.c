#include "daemon/worker/measure/verifier.h"

#include <inttypes.h>
#include <math.h>

#include "daemon/worker/reference/views.h"
#include "proto/base/memory.h"
#include "proto/types/attention.h"
#include "proto/types/transpose.h"

/* Integer outputs get another poison, because all ones is -1, an ordinary result. */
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

static void queue_checksums(struct test_buffers *buffers)
{
    gpu_session_set(buffers->session, buffers->session->counters, 0,
                    COUNTER_COUNT * sizeof(uint64_t));
    for (int i = 0; i < graph_buffer_count(buffers->graph); i++) {
        enum counter counter =
            graph_is_output(buffers->graph, i) ? OUTPUT_CHECKSUM : INPUT_CHECKSUM;
        struct checksum_arguments arguments = {
            .words = (const void *)buffers->zones[i].start,
            .word_count = (int64_t)(buffers->zones[i].bytes / sizeof(uint64_t)),
            .total = &buffers->session->counters[counter],
        };
        gpu_session_run(buffers->session, "checksum", arguments.word_count, &arguments);
    }
}

/* This runs the reference on the GPU, in memory that counts against the buffers' budget. */
struct gpu_device {
    struct reference_device device; /* first, so that the two pointers convert */
    struct test_buffers *buffers;
    struct error *error;
};

static struct test_buffers *buffers_of(struct reference_device *device)
{
    return ((struct gpu_device *)device)->buffers;
}

static double *allocate(struct reference_device *device, int64_t count)
{
    struct test_buffers *buffers = buffers_of(device);
    uint64_t bytes = (uint64_t)count * sizeof(double);
    double *memory = test_buffers_allocate(buffers, "the reference needs", bytes,
                                           ((struct gpu_device *)device)->error);

    if (memory)
        gpu_session_set(buffers->session, memory, 0, bytes);
    return memory;
}

static void release(struct reference_device *device, double *memory, int64_t count)
{
    test_buffers_free(buffers_of(device), memory, (uint64_t)count * sizeof(double));
}

/* A copy to pageable memory has ended when the call returns. */
static void read_back(struct reference_device *device, double *host, const double *memory,
                      int64_t count)
{
    gpu_session_read(buffers_of(device)->session, host, memory, (uint64_t)count * sizeof(double));
}

static void sum(struct reference_device *device, const struct reference_arguments *arguments)
{
    struct gpu_session *session = buffers_of(device)->session;

    gpu_session_run(session, "sum_reference", INT64_MAX, arguments);
    if (arguments->scales)
        gpu_session_run(session, "scale_sums", arguments->sampling.sample_count, arguments);
}

static void pool(struct reference_device *device, const struct reference_arguments *arguments)
{
    gpu_session_run(buffers_of(device)->session, "pool_reference", arguments->sampling.sample_count,
                    arguments);
}

static void formula(struct reference_device *device, const struct formula_arguments *arguments)
{
    gpu_session_run(buffers_of(device)->session, "apply_formula", arguments->sampling.sample_count,
                    arguments);
}

static void attention(struct reference_device *device, const struct attention_arguments *arguments)
{
    gpu_session_run(buffers_of(device)->session, "sum_attention", INT64_MAX, arguments);
}

/* Computes the expected outputs that follow from the inputs alone or, with `from_outputs`, those
 * that depend on other outputs of the candidate. */
static bool compute_reference(struct verifier *verifier, bool from_outputs, struct error *error)
{
    struct test_buffers *buffers = verifier->buffers;
    const struct graph *graph = buffers->graph;
    struct expected *expected = verifier->of[buffers->data].expected;
    struct gpu_device gpu = {
        {allocate, release, read_back, sum, pool, formula, attention}, buffers, error};

    for (int i = 0; !is_transpose(graph) && i < graph->operation_count; i++) {
        const struct operation *operation = &graph->operations[i];
        if (reference_eval_is_due(graph, operation, from_outputs) &&
            (!reference_eval_run(&gpu.device, graph, buffers->addresses, operation, expected) ||
             !gpu_session_wait(buffers->session, error)))
            return false;
    }
    return true;
}

static bool sum_inputs(struct test_buffers *buffers, uint64_t *checksum, struct error *error)
{
    queue_checksums(buffers);
    gpu_session_read(buffers->session, checksum, &buffers->session->counters[INPUT_CHECKSUM],
                     sizeof *checksum);
    return gpu_session_wait(buffers->session, error);
}

bool verifier_check_inputs(struct verifier *verifier, struct error *error)
{
    uint64_t checksum;

    return sum_inputs(verifier->buffers, &checksum, error) &&
           (checksum == verifier->of[verifier->buffers->data].input_checksum ||
            fail(error, STATUS_FAILED, "a candidate wrote into or around an input buffer"));
}

/* Records the checksum of the present inputs, and computes their reference. */
static bool prepare_for_data(struct verifier *verifier, struct error *error)
{
    struct test_buffers *buffers = verifier->buffers;
    struct data_state *state = &verifier->of[buffers->data];

    state->is_prepared = true;
    state->last.accuracy = WRONG;
    return sum_inputs(buffers, &state->input_checksum, error) &&
           compute_reference(verifier, false, error);
}

bool verifier_open(struct verifier *verifier, struct test_buffers *buffers, struct error *error)
{
    *verifier = (struct verifier){buffers, .actual = NEW_ARRAY(double, MAX_SAMPLES)};
    verifier->scratch = gpu_session_allocate(buffers->session, MAX_SAMPLES * sizeof(double), error);
    return verifier->scratch && prepare_for_data(verifier, error);
}

bool verifier_switch(struct verifier *verifier, enum test_data data, struct error *error)
{
    test_buffers_fill(verifier->buffers, data);
    return verifier->of[data].is_prepared || prepare_for_data(verifier, error);
}

void verifier_close(struct verifier *verifier)
{
    if (verifier->scratch)
        gpu_session_free(verifier->buffers->session, verifier->scratch);
    for (int data = 0; data < DATA_COUNT; data++)
        for (int i = 0; i < MAX_TENSORS; i++)
            expected_free(&verifier->of[data].expected[i]);
    free(verifier->actual);
    *verifier = (struct verifier){0};
}

void verifier_poison(struct verifier *verifier, uint64_t workspace_bytes)
{
    struct test_buffers *buffers = verifier->buffers;

    for (int i = 0; i < graph_buffer_count(buffers->graph); i++) {
        if (!graph_is_output(buffers->graph, i))
            continue;
        gpu_session_set(buffers->session, buffers->zones[i].start, output_poison(buffers->graph, i),
                        buffers->zones[i].bytes);
        test_buffers_fill_output(buffers, i);
    }
    gpu_session_set(buffers->session, buffers->workspace_zone, POISON,
                    workspace_bytes + 2 * GUARD_BYTES);
}

static void queue_guard_counts(struct test_buffers *buffers, uint64_t workspace_bytes)
{
    for (int i = 0; i < graph_buffer_count(buffers->graph); i++) {
        const struct zone *zone = &buffers->zones[i];
        char *first = buffers->addresses[i];
        char *end = first + tensor_span_bytes(&buffers->graph->tensors[i]);
        uint8_t poison = output_poison(buffers->graph, i);
        if (!graph_is_output(buffers->graph, i))
            continue;
        gpu_session_count_bytes(buffers->session, OUTPUT_GUARD_INTACT, zone->start, poison,
                                first - zone->start);
        gpu_session_count_bytes(buffers->session, OUTPUT_GUARD_INTACT, end, poison,
                                zone->start + zone->bytes - end);
    }
    gpu_session_count_bytes(buffers->session, WORKSPACE_GUARD_INTACT, buffers->workspace_zone,
                            POISON, GUARD_BYTES);
    gpu_session_count_bytes(buffers->session, WORKSPACE_GUARD_INTACT,
                            buffers->workspace_zone + GUARD_BYTES + workspace_bytes, POISON,
                            GUARD_BYTES);
}

static void queue_count(struct gpu_session *session, enum counter counter, struct view view,
                        uint64_t mask, uint64_t pattern)
{
    struct count_arguments arguments = {view, 1, mask, pattern & mask, &session->counters[counter]};

    for (int d = 0; d < view.rank; d++)
        arguments.element_count *= view.dims[d];
    gpu_session_run(session, "count", arguments.element_count, &arguments);
}

/* Counts the output's elements, sampled or not, that are unwritten or not finite, and the poison
 * left in its gaps. */
static void queue_output_scan(struct test_buffers *buffers, int index)
{
    const struct tensor *output = &buffers->graph->tensors[index];
    void *data = buffers->addresses[index];
    struct view span = view_of_span(output, data);
    struct view elements = tensor_has_gaps(output) ? view_of(output, data) : span;
    uint64_t all = number_all_bits(&span.format);
    uint64_t poison = UINT64_MAX / UINT8_MAX * output_poison(buffers->graph, index);

    if (span.format.mantissa_bits > 0)
        queue_count(buffers->session, NOT_FINITE, elements, span.format.nonfinite_mask, poison);
    else if (span.format.bytes > 1 ||
             operation_is_pooling(graph_writer(buffers->graph, index)->kind))
        queue_count(buffers->session, NOT_FINITE, elements, all, poison);
    if (tensor_has_gaps(output)) {
        queue_count(buffers->session, POISON_IN_SPAN, span, all, poison);
        queue_count(buffers->session, POISON_IN_ELEMENTS, elements, all, poison);
    }
}

static void queue_bit_comparison(struct test_buffers *buffers)
{
    struct tensor source = transpose_source(buffers->graph);
    struct compare_arguments arguments = {
        view_of(&source, buffers->addresses[TRANSPOSE_X]),
        view_of_span(&buffers->graph->tensors[TRANSPOSE_Y], buffers->addresses[TRANSPOSE_Y]),
        &buffers->session->counters[ORDINARY_CHANGED],
        &buffers->session->counters[SPECIAL_CHANGED],
        dtypes[source.dtype].bytes > (int)sizeof(uint64_t),
    };

    gpu_session_run(buffers->session, "compare", arguments.packed.dims[0], &arguments);
}

/* Says where the candidate wrote that it should not have, or returns NULL. */
static const char *find_bad_write(const struct verifier *verifier, const uint64_t *counters)
{
    const struct graph *graph = verifier->buffers->graph;
    uint64_t guard_bytes = 0;
    uint64_t gaps = 0;

    for (int i = 0; i < graph_buffer_count(graph); i++) {
        const struct tensor *output = &graph->tensors[i];
        int64_t span_bytes = tensor_span_bytes(output);
        if (!graph_is_output(graph, i))
            continue;
        guard_bytes += verifier->buffers->zones[i].bytes - (uint64_t)span_bytes;
        gaps += (uint64_t)(span_bytes / dtypes[output->dtype].bytes - tensor_elements(output));
    }
    if (counters[OUTPUT_GUARD_INTACT] != guard_bytes)
        return "outside the output buffer";
    if (counters[WORKSPACE_GUARD_INTACT] != 2 * GUARD_BYTES)
        return "outside its workspace";
    if (counters[INPUT_CHECKSUM] != verifier->of[verifier->buffers->data].input_checksum)
        return "into or around an input buffer";
    if (counters[POISON_IN_SPAN] - counters[POISON_IN_ELEMENTS] != gaps)
        return "into the gaps between the output's elements";
    return NULL;
}

/* Compares one output with the reference, and updates `verification` if this output is worse. */
static bool check_output(struct verifier *verifier, int index, uint32_t notes,
                         struct verification *verification, struct error *error)
{
    struct test_buffers *buffers = verifier->buffers;
    const struct tensor *output = &buffers->graph->tensors[index];
    const struct expected *expected = &verifier->of[buffers->data].expected[index];
    struct rounding rounding = tolerance_rounding_of(buffers->graph, index);
    struct gather_arguments arguments = {view_of(output, buffers->addresses[index]),
                                         expected->sampling, verifier->scratch};
    int64_t count = expected->sampling.sample_count;
    bool exact = buffers->data == DATA_EXACT;

    if (exact && !rounding.keeps_whole_numbers)
        return true;
    gpu_session_run(buffers->session, "gather", count, &arguments);
    gpu_session_read(buffers->session, verifier->actual, verifier->scratch, count * sizeof(double));
    if (!gpu_session_wait(buffers->session, error))
        return false;

    struct comparison found =
        tolerance_compare(&rounding, notes, exact, expected, verifier->actual);
    verification->error = fmax(verification->error, found.error);
    if (found.accuracy <= verification->accuracy)
        return true;
    verification->accuracy = found.accuracy;
    snprintf(verification->cause, sizeof verification->cause,
             "%s%s: element %" PRId64 " of %s is %.6g, and the reference gives %.6g",
             found.accuracy == WRONG ? "wrong values" : "too imprecise",
             exact ? " on whole numbers" : "", sampling_index(expected->sampling, found.worst),
             output->name ? output->name : "an output", verifier->actual[found.worst],
             expected->values[found.worst]);
    return true;
}

static bool check_samples(struct verifier *verifier, uint32_t notes,
                          struct verification *verification, struct error *error)
{
    const struct graph *graph = verifier->buffers->graph;

    if (verifier->buffers->data != DATA_EXACT && !compute_reference(verifier, true, error))
        return false;
    for (int i = 0; i < graph_buffer_count(graph); i++)
        if (verifier->of[verifier->buffers->data].expected[i].values &&
            !check_output(verifier, i, notes, verification, error))
            return false;
    return true;
}

static void check_counts(const struct verifier *verifier, const uint64_t *counters,
                         struct verification *verification)
{
    const char *bad_write = find_bad_write(verifier, counters);

    *verification = (struct verification){WRONG, .output_checksum = counters[OUTPUT_CHECKSUM],
                                          .wrote_out_of_bounds = bad_write};
    struct text cause = text_on(verification->cause, sizeof verification->cause);
    if (bad_write) {
        text_add(&cause, "wrote %s", bad_write);
    } else if (counters[NOT_FINITE]) {
        text_add(&cause, "wrong values: %" PRIu64 " output elements are unwritten or not finite",
                 counters[NOT_FINITE]);
    } else if (counters[ORDINARY_CHANGED]) {
        text_add(&cause, "wrong values: %" PRIu64 " elements differ from the input's",
                 counters[ORDINARY_CHANGED]);
    } else if (counters[SPECIAL_CHANGED]) {
        verification->accuracy = IMPRECISE;
        text_add(&cause, "not bit for bit: it changes NaNs, subnormals or negative zeros");
    } else {
        verification->accuracy = ACCURATE;
    }
}

static bool read_counters(struct test_buffers *buffers, uint64_t *counters, struct error *error)
{
    gpu_session_read(buffers->session, counters, buffers->session->counters,
                     COUNTER_COUNT * sizeof *counters);
    return gpu_session_wait(buffers->session, error);
}

bool verifier_check_run(struct verifier *verifier, uint32_t notes, uint64_t workspace_bytes,
                        struct verification *verification, struct error *error)
{
    struct test_buffers *buffers = verifier->buffers;
    struct data_state *state = &verifier->of[buffers->data];
    uint64_t counters[COUNTER_COUNT];

    queue_checksums(buffers);
    queue_guard_counts(buffers, workspace_bytes);
    if (!read_counters(buffers, counters, error))
        return false;
    if (counters[OUTPUT_CHECKSUM] == state->last.output_checksum && notes == state->last_notes &&
        state->last.accuracy != WRONG && counters[INPUT_CHECKSUM] == state->input_checksum &&
        counters[WORKSPACE_GUARD_INTACT] == 2 * GUARD_BYTES) {
        *verification = state->last;
        return true;
    }
    if (is_transpose(buffers->graph))
        queue_bit_comparison(buffers);
    for (int i = 0; !is_transpose(buffers->graph) && i < graph_buffer_count(buffers->graph); i++)
        if (graph_is_output(buffers->graph, i) && !attention_is_scratch(buffers->graph, i))
            queue_output_scan(buffers, i);
    if (!read_counters(buffers, counters, error))
        return false;
    check_counts(verifier, counters, verification);
    if (verification->accuracy == ACCURATE && !check_samples(verifier, notes, verification, error))
        return false;
    state->last = *verification;
    state->last_notes = notes;
    return true;
}
