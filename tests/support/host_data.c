#include "tests/support/host_data.h"

#include "daemon/worker/reference/views.h"
#include "proto/base/memory.h"

static double *allocate(struct reference_device *device, int64_t count)
{
    (void)device;
    return NEW_ARRAY(double, count);
}

static void release(struct reference_device *device, double *memory, int64_t count)
{
    (void)device;
    (void)count;
    free(memory);
}

static void read_back(struct reference_device *device, double *host, const double *memory,
                      int64_t count)
{
    (void)device;
    memcpy(host, memory, (size_t)count * sizeof *host);
}

static void sum(struct reference_device *device, const struct reference_arguments *a)
{
    int64_t count = a->sampling.sample_count;

    (void)device;
    for (int64_t i = 0; i < count; i++) {
        struct coordinates at =
            reference_coordinates(&a->reference, sampling_index(a->sampling, i));
        double squares = 0;
        for (int64_t term = 0; term < a->reference.term_count; term++) {
            double product = reference_term(&a->reference, &at, term);
            a->values[i] += product;
            squares += product * product;
        }
        if (a->scales)
            a->scales[count] = fmax(a->scales[count], sqrt(squares));
    }
}

static void pool(struct reference_device *device, const struct reference_arguments *a)
{
    (void)device;
    for (int64_t i = 0; i < a->sampling.sample_count; i++)
        a->values[i] = reference_pool_largest(&a->reference, sampling_index(a->sampling, i),
                                              a->scales ? &a->scales[i] : NULL);
}

static void formula(struct reference_device *device, const struct formula_arguments *a)
{
    (void)device;
    for (int64_t i = 0; i < a->sampling.sample_count; i++)
        a->values[i] = formula_at(&a->formula, i, sampling_index(a->sampling, i),
                                  a->scales ? &a->scales[i] : NULL);
}

static void attention(struct reference_device *device, const struct attention_arguments *a)
{
    (void)device;
    for (int64_t i = 0; i < a->sampling.sample_count; i++)
        a->values[i] = attention_result(
            &a->reference, attention_sum_of(&a->reference, sampling_index(a->sampling, i), 0, 1),
            &a->scales[i]);
}

static struct reference_device host = {allocate, release, read_back, sum, pool, formula, attention};

struct host_data host_data_new(const struct graph *graph, enum test_data kind, uint64_t seed)
{
    struct host_data data = {.graph = graph};

    for (int i = 0; i < graph_buffer_count(graph); i++) {
        size_t bytes = (size_t)tensor_span_bytes(&graph->tensors[i]);
        data.buffers[i] = memset(NEW_ARRAY(char, bytes), UINT8_MAX, bytes);
        if (!graph_is_input(graph, i))
            continue;
        struct fill fill = test_data_for(graph, i, data.buffers[i], kind, seed);
        for (int64_t at = 0; at < fill.count; at++)
            fill_element(&fill, at);
    }
    return data;
}

void host_data_free(struct host_data *data)
{
    for (int i = 0; i < MAX_TENSORS; i++) {
        free(data->buffers[i]);
        expected_free(&data->expected[i]);
    }
}

void host_data_expect(struct host_data *data, bool from_outputs)
{
    const struct graph *graph = data->graph;

    for (int i = 0; i < graph->operation_count; i++)
        if (reference_eval_is_due(graph, &graph->operations[i], from_outputs))
            reference_eval_run(&host, graph, data->buffers, &graph->operations[i], data->expected);
}

static struct view view_at(const struct host_data *data, int index)
{
    return view_of(&data->graph->tensors[index], data->buffers[index]);
}

void host_data_evaluate(struct host_data *data)
{
    for (int from_outputs = 0; from_outputs < 2; from_outputs++) {
        host_data_expect(data, from_outputs);
        for (int i = 0; i < MAX_TENSORS; i++) {
            const struct expected *expected = &data->expected[i];
            struct view view = view_at(data, i);
            for (int64_t at = 0; at < expected->sampling.sample_count; at++)
                view_set_bits(&view, view_offset(&view, sampling_index(expected->sampling, at)),
                              number_encode(&view.format, expected->values[at]));
        }
    }
}

static struct comparison compare_output(const struct host_data *data, int index, uint32_t notes)
{
    const struct expected *expected = &data->expected[index];
    struct rounding rounding = tolerance_rounding_of(data->graph, index);
    struct view view = view_at(data, index);
    double *actual = NEW_ARRAY(double, expected->sampling.sample_count);

    for (int64_t at = 0; at < expected->sampling.sample_count; at++) {
        uint64_t bits =
            view_bits(&view, view_offset(&view, sampling_index(expected->sampling, at)));
        actual[at] = number_is_finite(&view.format, bits) ? number_decode(&view.format, bits) : NAN;
    }
    struct comparison comparison = tolerance_compare(&rounding, notes, false, expected, actual);
    free(actual);
    return comparison;
}

struct comparison host_data_compare(const struct host_data *data, uint32_t notes)
{
    struct comparison worst = {WRONG, -1, 0};

    for (int i = 0; i < graph_buffer_count(data->graph); i++) {
        if (!graph_is_output(data->graph, i))
            continue;
        struct comparison found = compare_output(data, i, notes);
        if (worst.error < 0 || found.accuracy > worst.accuracy ||
            (found.accuracy == worst.accuracy && found.error > worst.error))
            worst = found;
    }
    return worst;
}

double host_data_at(const struct host_data *data, const char *name, int64_t index)
{
    for (int i = 0; i < graph_buffer_count(data->graph); i++) {
        struct view view = view_at(data, i);
        if (strcmp(data->graph->tensors[i].name, name) == 0)
            return view_value(&view, view_offset(&view, index));
    }
    return NAN;
}
