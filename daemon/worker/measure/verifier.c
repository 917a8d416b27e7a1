#include "daemon/worker/measure/verifier.h"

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

static void queue_checksums(struct test_buffers *test_buffers)
{
    gpu_session_set(test_buffers->session, test_buffers->session->counters, 0,
                    COUNTER_COUNT * sizeof(uint64_t));
    for (int i = 0; i < graph_buffer_count(test_buffers->graph); i++) {
        enum counter counter =
            graph_is_output(test_buffers->graph, i) ? OUTPUT_CHECKSUM : INPUT_CHECKSUM;
        struct checksum_arguments arguments = {
            .words = (const void *)test_buffers->zones[i].start,
            .word_count = (int64_t)(test_buffers->zones[i].bytes / sizeof(uint64_t)),
            .total = &test_buffers->session->counters[counter],
        };
        gpu_session_run(test_buffers->session, "checksum", arguments.word_count, &arguments);
    }
}

static bool compute_reference(struct verifier *verifier, bool from_outputs, struct error *error)
{
    struct test_buffers *test_buffers = verifier->test_buffers;

    for (int i = 0; !is_transpose(test_buffers->graph) && i < test_buffers->graph->operation_count;
         i++) {
        const struct operation *operation = &test_buffers->graph->operations[i];
        if (reference_eval_is_due(test_buffers->graph, operation, from_outputs) &&
            !reference_on_gpu(test_buffers, operation, verifier->of[test_buffers->data].expected,
                              error))
            return false;
    }
    return true;
}

static bool sum_inputs(struct test_buffers *test_buffers, uint64_t *checksum, struct error *error)
{
    queue_checksums(test_buffers);
    gpu_session_read(test_buffers->session, checksum,
                     &test_buffers->session->counters[INPUT_CHECKSUM], sizeof *checksum);
    return gpu_session_wait(test_buffers->session, error);
}

bool verifier_check_inputs(struct verifier *verifier, struct error *error)
{
    uint64_t checksum;

    return sum_inputs(verifier->test_buffers, &checksum, error) &&
           (checksum == verifier->of[verifier->test_buffers->data].input_checksum ||
            fail(error, STATUS_FAILED, "a candidate wrote into or around an input buffer"));
}

/* Learns what the rig's present data should lead to. */
static bool study(struct verifier *verifier, struct error *error)
{
    struct test_buffers *test_buffers = verifier->test_buffers;
    struct knowledge *knowledge = &verifier->of[test_buffers->data];

    knowledge->known = true;
    knowledge->last.accuracy = WRONG;
    return sum_inputs(test_buffers, &knowledge->input_checksum, error) &&
           compute_reference(verifier, false, error);
}

bool verifier_open(struct verifier *verifier, struct test_buffers *test_buffers,
                   struct error *error)
{
    *verifier = (struct verifier){test_buffers, .actual = NEW_ARRAY(double, MAX_SAMPLES)};
    verifier->scratch =
        gpu_session_allocate(test_buffers->session, MAX_SAMPLES * sizeof(double), error);
    return verifier->scratch && study(verifier, error);
}

bool verifier_switch(struct verifier *verifier, enum test_data data, struct error *error)
{
    test_buffers_fill(verifier->test_buffers, data);
    return verifier->of[data].known || study(verifier, error);
}

void verifier_close(struct verifier *verifier)
{
    if (verifier->scratch)
        gpu_session_free(verifier->test_buffers->session, verifier->scratch);
    for (int data = 0; data < DATA_COUNT; data++)
        for (int i = 0; i < MAX_TENSORS; i++)
            expected_free(&verifier->of[data].expected[i]);
    free(verifier->actual);
    *verifier = (struct verifier){0};
}

void verifier_poison(struct verifier *verifier, uint64_t workspace_bytes)
{
    struct test_buffers *test_buffers = verifier->test_buffers;

    for (int i = 0; i < graph_buffer_count(test_buffers->graph); i++) {
        if (!graph_is_output(test_buffers->graph, i))
            continue;
        gpu_session_set(test_buffers->session, test_buffers->zones[i].start,
                        output_poison(test_buffers->graph, i), test_buffers->zones[i].bytes);
        test_buffers_fill_output(test_buffers, i);
    }
    gpu_session_set(test_buffers->session, test_buffers->workspace_zone, POISON,
                    workspace_bytes + 2 * GUARD_BYTES);
}

static void queue_guard_counts(struct test_buffers *test_buffers, uint64_t workspace_bytes)
{
    for (int i = 0; i < graph_buffer_count(test_buffers->graph); i++) {
        const struct zone *zone = &test_buffers->zones[i];
        char *first = test_buffers->buffers[i];
        char *end = first + tensor_span_bytes(&test_buffers->graph->tensors[i]);
        uint8_t poison = output_poison(test_buffers->graph, i);
        if (!graph_is_output(test_buffers->graph, i))
            continue;
        gpu_session_count_bytes(test_buffers->session, OUTPUT_GUARD_INTACT, zone->start, poison,
                                first - zone->start);
        gpu_session_count_bytes(test_buffers->session, OUTPUT_GUARD_INTACT, end, poison,
                                zone->start + zone->bytes - end);
    }
    gpu_session_count_bytes(test_buffers->session, WORKSPACE_GUARD_INTACT,
                            test_buffers->workspace_zone, POISON, GUARD_BYTES);
    gpu_session_count_bytes(test_buffers->session, WORKSPACE_GUARD_INTACT,
                            test_buffers->workspace_zone + GUARD_BYTES + workspace_bytes, POISON,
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

/* Looks at every element, sampled or not, for what no result can be. */
static void queue_output_scan(struct test_buffers *test_buffers, int index)
{
    const struct tensor *output = &test_buffers->graph->tensors[index];
    void *data = test_buffers->buffers[index];
    struct view span = view_of_span(output, data);
    struct view elements = tensor_has_gaps(output) ? view_of(output, data) : span;
    uint64_t all = number_all_bits(&span.format);
    uint64_t poison = UINT64_MAX / UINT8_MAX * output_poison(test_buffers->graph, index);

    if (span.format.mantissa_bits > 0)
        queue_count(test_buffers->session, NOT_FINITE, elements, span.format.nonfinite_mask,
                    poison);
    else if (span.format.bytes > 1 ||
             operation_is_pooling(graph_writer(test_buffers->graph, index)->kind))
        queue_count(test_buffers->session, NOT_FINITE, elements, all, poison);
    if (tensor_has_gaps(output)) {
        queue_count(test_buffers->session, POISON_IN_SPAN, span, all, poison);
        queue_count(test_buffers->session, POISON_IN_ELEMENTS, elements, all, poison);
    }
}

static void queue_bit_comparison(struct test_buffers *test_buffers)
{
    struct tensor source = transpose_source(test_buffers->graph);
    struct compare_arguments arguments = {
        view_of(&source, test_buffers->buffers[TRANSPOSE_X]),
        view_of_span(&test_buffers->graph->tensors[TRANSPOSE_Y],
                     test_buffers->buffers[TRANSPOSE_Y]),
        &test_buffers->session->counters[ORDINARY_CHANGED],
        &test_buffers->session->counters[SPECIAL_CHANGED],
        dtypes[source.dtype].bytes > (int)sizeof(uint64_t),
    };

    gpu_session_run(test_buffers->session, "compare", arguments.packed.dims[0], &arguments);
}

/* Says where the candidate wrote that it should not have, or returns NULL. */
static const char *find_stray_write(const struct verifier *verifier, const uint64_t *counters)
{
    const struct graph *graph = verifier->test_buffers->graph;
    uint64_t guard_bytes = 0;
    uint64_t gaps = 0;

    for (int i = 0; i < graph_buffer_count(graph); i++) {
        const struct tensor *output = &graph->tensors[i];
        int64_t span_bytes = tensor_span_bytes(output);
        if (!graph_is_output(graph, i))
            continue;
        guard_bytes += verifier->test_buffers->zones[i].bytes - (uint64_t)span_bytes;
        gaps += (uint64_t)(span_bytes / dtypes[output->dtype].bytes - tensor_elements(output));
    }
    if (counters[OUTPUT_GUARD_INTACT] != guard_bytes)
        return "outside the output buffer";
    if (counters[WORKSPACE_GUARD_INTACT] != 2 * GUARD_BYTES)
        return "outside its workspace";
    if (counters[INPUT_CHECKSUM] != verifier->of[verifier->test_buffers->data].input_checksum)
        return "into or around an input buffer";
    if (counters[POISON_IN_SPAN] - counters[POISON_IN_ELEMENTS] != gaps)
        return "into the gaps between the output's elements";
    return NULL;
}

/* Makes the verdict that of this output, if that is worse. */
static bool judge_output(struct verifier *verifier, int index, uint32_t notes,
                         struct verification *verification, struct error *error)
{
    struct test_buffers *test_buffers = verifier->test_buffers;
    const struct tensor *output = &test_buffers->graph->tensors[index];
    const struct expected *expected = &verifier->of[test_buffers->data].expected[index];
    struct rounding rounding = rounding_of(test_buffers->graph, index);
    struct gather_arguments arguments = {view_of(output, test_buffers->buffers[index]),
                                         expected->sampling, verifier->scratch};
    int64_t count = expected->sampling.sample_count;
    bool exact = test_buffers->data == DATA_EXACT;

    if (exact && !rounding.keeps_whole_numbers)
        return true;
    gpu_session_run(test_buffers->session, "gather", count, &arguments);
    gpu_session_read(test_buffers->session, verifier->actual, verifier->scratch,
                     count * sizeof(double));
    if (!gpu_session_wait(test_buffers->session, error))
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

static bool judge_samples(struct verifier *verifier, uint32_t notes,
                          struct verification *verification, struct error *error)
{
    const struct graph *graph = verifier->test_buffers->graph;

    if (verifier->test_buffers->data != DATA_EXACT && !compute_reference(verifier, true, error))
        return false;
    for (int i = 0; i < graph_buffer_count(graph); i++)
        if (verifier->of[verifier->test_buffers->data].expected[i].values &&
            !judge_output(verifier, i, notes, verification, error))
            return false;
    return true;
}

static void judge_counts(const struct verifier *verifier, const uint64_t *counters,
                         struct verification *verification)
{
    const char *stray = find_stray_write(verifier, counters);

    *verification = (struct verification){WRONG, .output_checksum = counters[OUTPUT_CHECKSUM],
                                          .wrote_astray = stray};
    struct text cause = text_on(verification->cause, sizeof verification->cause);
    if (stray) {
        text_add(&cause, "wrote %s", stray);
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

static bool read_counters(struct test_buffers *test_buffers, uint64_t *counters,
                          struct error *error)
{
    gpu_session_read(test_buffers->session, counters, test_buffers->session->counters,
                     COUNTER_COUNT * sizeof *counters);
    return gpu_session_wait(test_buffers->session, error);
}

bool verifier_judge(struct verifier *verifier, uint32_t notes, uint64_t workspace_bytes,
                    struct verification *verification, struct error *error)
{
    struct test_buffers *test_buffers = verifier->test_buffers;
    struct knowledge *knowledge = &verifier->of[test_buffers->data];
    uint64_t counters[COUNTER_COUNT];

    queue_checksums(test_buffers);
    queue_guard_counts(test_buffers, workspace_bytes);
    if (!read_counters(test_buffers, counters, error))
        return false;
    if (counters[OUTPUT_CHECKSUM] == knowledge->last.output_checksum &&
        notes == knowledge->last_notes && knowledge->last.accuracy != WRONG &&
        counters[INPUT_CHECKSUM] == knowledge->input_checksum &&
        counters[WORKSPACE_GUARD_INTACT] == 2 * GUARD_BYTES) {
        *verification = knowledge->last;
        return true;
    }
    if (is_transpose(test_buffers->graph))
        queue_bit_comparison(test_buffers);
    for (int i = 0;
         !is_transpose(test_buffers->graph) && i < graph_buffer_count(test_buffers->graph); i++)
        if (graph_is_output(test_buffers->graph, i))
            queue_output_scan(test_buffers, i);
    if (!read_counters(test_buffers, counters, error))
        return false;
    judge_counts(verifier, counters, verification);
    if (verification->accuracy == ACCURATE && !judge_samples(verifier, notes, verification, error))
        return false;
    knowledge->last = *verification;
    knowledge->last_notes = notes;
    return true;
}
