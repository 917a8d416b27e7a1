#include "client/formats/frontend_tensors.h"

#include <stdio.h>
#include <sys/param.h>

static bool has_uid(const json_t *tensor)
{
    return json_is_integer(json_object_get(tensor, "uid")) &&
           !json_is_false(json_object_get(tensor, "uid_assigned"));
}

static const char *reference_text(const json_t *reference, char (*digits)[24])
{
    snprintf(*digits, sizeof *digits, "%" JSON_INTEGER_FORMAT, json_integer_value(reference));
    return json_is_integer(reference) ? *digits : json_string_value(reference);
}

/* Returns the graph's tensors as an object, by the names that nodes use for them. Older frontends
 * write that. Newer ones write an array, and refer to its items by uid. */
static json_t *tensors_by_reference(json_t *graph)
{
    json_t *given = json_object_get(graph, "tensors");
    json_t *tensor;
    char digits[24];
    size_t i;

    if (!json_is_array(given))
        return given;
    json_t *tensors = json_object();
    json_array_foreach (given, i, tensor)
        json_object_set(tensors, reference_text(json_object_get(tensor, "uid"), &digits), tensor);
    json_object_set_new(graph, "tensors", tensors);
    return tensors;
}

bool frontend_tensors_fill(json_t *graph)
{
    json_t *tensors = tensors_by_reference(graph);
    json_t *taken = json_object();
    json_int_t next = 1;
    size_t open = 0;
    const char *name;
    json_t *tensor;
    char digits[24];

    json_object_foreach (tensors, name, tensor)
        if (has_uid(tensor))
            json_object_set(taken, reference_text(json_object_get(tensor, "uid"), &digits), tensor);
    json_object_foreach (tensors, name, tensor) {
        const char *fallback = json_is_true(json_object_get(tensor, "is_virtual"))
                                   ? "intermediate_data_type"
                                   : "io_data_type";
        if (!json_is_string(json_object_get(tensor, "data_type")))
            json_object_set(tensor, "data_type",
                            json_object_get(json_object_get(graph, "context"), fallback));
        open += !has_uid(tensor);
        for (bool needs_uid = json_is_object(tensor) && !has_uid(tensor); needs_uid;) {
            json_object_set_new(tensor, "uid", json_integer(next++));
            needs_uid =
                json_object_get(taken, reference_text(json_object_get(tensor, "uid"), &digits));
        }
    }
    json_decref(taken);
    return open <= 1;
}

json_t *frontend_tensors_at(const json_t *graph, const json_t *node, const char *side,
                            const char *port)
{
    const json_t *reference = json_object_get(json_object_get(node, side), port);
    char digits[24];

    return json_object_get(json_object_get(graph, "tensors"), reference_text(reference, &digits));
}

int frontend_tensors_numbers(const json_t *object, const char *name, int64_t max, int64_t *values)
{
    const json_t *array = json_object_get(object, name);
    size_t count = json_array_size(array);

    for (size_t i = 0; i < count; i++) {
        const json_t *number = json_array_get(array, i);
        if (i == MAX_RANK || !json_is_integer(number) || json_integer_value(number) < 0 ||
            json_integer_value(number) > max)
            return 0;
        values[i] = json_integer_value(number);
    }
    return (int)count;
}

static struct tensor shape_of(const json_t *tensor)
{
    struct tensor shape = {0};

    shape.rank = frontend_tensors_numbers(tensor, "dim", MAX_DIMENSION, shape.dims);
    frontend_tensors_numbers(tensor, "stride", MAX_TENSOR_BYTES, shape.strides);
    return shape;
}

static void set_numbers(json_t *tensor, const char *name, const int64_t *values, int count)
{
    json_t *array = json_array();

    for (int i = 0; i < count; i++)
        json_array_append_new(array, json_integer(values[i]));
    json_object_set_new(tensor, name, array);
}

static bool is_scalar(const json_t *tensor)
{
    const json_t *value = json_object_get(tensor, "pass_by_value");

    return value && !json_is_null(value);
}

/* Turns the spatial sizes in `y` from the input's into the output's. `taps` is the filter's spatial
 * sizes, or the pooling window. */
static void slide(const json_t *node, const int64_t *taps, struct tensor *y)
{
    int64_t dilation[MAX_RANK] = {1, 1, 1};
    int64_t stride[MAX_RANK] = {0};
    int64_t before[MAX_RANK] = {0};
    int64_t after[MAX_RANK] = {0};

    frontend_tensors_numbers(node, "dilation", MAX_CONV_PARAMETER, dilation);
    frontend_tensors_numbers(node, "stride", MAX_CONV_PARAMETER, stride);
    frontend_tensors_numbers(node, "pre_padding", MAX_CONV_PARAMETER, before);
    frontend_tensors_numbers(node, "post_padding", MAX_CONV_PARAMETER, after);
    for (int d = 0; d < y->rank - 2; d++) {
        int64_t room = before[d] + y->dims[d + 2] + after[d] - (taps[d] - 1) * dilation[d] - 1;
        y->dims[d + 2] = room >= 0 && stride[d] > 0 ? room / stride[d] + 1 : -1;
    }
}

/* Returns the sizes of the node's output. Those of a convolution's gradient cannot be inferred, so
 * it has rank 0. */
static struct tensor infer_sizes(const json_t *node, enum operation_kind kind,
                                 const struct tensor *inputs, int count)
{
    struct tensor y = inputs[0];
    int64_t window[MAX_RANK] = {0};

    if (kind == OP_CONV_FORWARD) {
        y.dims[1] = inputs[1].dims[0];
        slide(node, &inputs[1].dims[2], &y);
    } else if (operation_is_conv(kind)) {
        y.rank = 0;
    } else if (kind == OP_POOL_FORWARD) {
        frontend_tensors_numbers(node, "window", MAX_CONV_PARAMETER, window);
        slide(node, window, &y);
    } else if (kind == OP_MATMUL) {
        for (int d = 0; d < y.rank; d++)
            y.dims[d] = d == y.rank - 1   ? inputs[1].dims[d]
                        : d == y.rank - 2 ? y.dims[d]
                                          : MAX(y.dims[d], inputs[1].dims[d]);
    } else {
        for (int d = 0; d < y.rank; d++)
            for (int i = 0; i < count; i++)
                y.dims[d] =
                    operation_is_pointwise(kind) || d == 1 ? MAX(y.dims[d], inputs[i].dims[d]) : 1;
    }
    return y;
}

/* A pointwise result is laid out as its last input of that size, or else as its first. */
static void infer_strides(enum operation_kind kind, const struct tensor *inputs, int count,
                          struct tensor *y)
{
    bool is_pointwise = operation_is_pointwise(kind);

    tensor_packed_strides(
        y, is_pointwise ? inputs[0].strides[1] < inputs[0].strides[y->rank - 1] : kind != OP_MATMUL,
        y->strides);
    for (int i = 0; is_pointwise && i < count; i++)
        if (tensor_same_dims(&inputs[i], y))
            *y = inputs[i];
}

/* Reads the inputs' shapes, and returns how many there are. A scalar is given the rank of the
 * node's other inputs. */
static int read_inputs(const json_t *graph, const json_t *node, const char *const *ports,
                       struct tensor *inputs)
{
    static const int64_t ones[MAX_RANK] = {1, 1, 1, 1, 1, 1, 1, 1};
    json_t *tensors[MAX_INPUTS];
    int count = 0;
    int rank = 1;

    for (; ports[count] &&
           (tensors[count] = frontend_tensors_at(graph, node, "inputs", ports[count]));
         count++)
        if (!is_scalar(tensors[count]))
            rank = shape_of(tensors[count]).rank;
    for (int i = 0; i < count; i++) {
        if (is_scalar(tensors[i])) {
            set_numbers(tensors[i], "dim", ones, rank);
            set_numbers(tensors[i], "stride", ones, rank);
        }
        inputs[i] = shape_of(tensors[i]);
    }
    return count;
}

void frontend_tensors_infer_outputs(const json_t *graph, json_t *node, enum operation_kind kind,
                                    const char *const *inputs)
{
    struct tensor shapes[MAX_INPUTS] = {0};
    int count = read_inputs(graph, node, inputs, shapes);
    struct tensor inferred = infer_sizes(node, kind, shapes, count);
    struct error ignored;
    const char *port;
    json_t *reference;

    json_object_foreach (json_object_get(node, "outputs"), port, reference) {
        json_t *tensor = frontend_tensors_at(graph, node, "outputs", port);
        if (json_array_size(json_object_get(tensor, "dim")) == 0)
            set_numbers(tensor, "dim", inferred.dims, inferred.rank);
        struct tensor y = shape_of(tensor);
        if (json_array_size(json_object_get(tensor, "stride")) == 0 && y.rank > 1 &&
            tensor_check_size(&y, &ignored)) {
            infer_strides(kind, shapes, count, &y);
            set_numbers(tensor, "stride", y.strides, y.rank);
        }
    }
}
