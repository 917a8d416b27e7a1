#include "client/formats/cudnn_conv.h"

#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "proto/cudnn/cudnn_ports.h"
#include "proto/problem/type_match.h"
#include "proto/types/conv.h"

#define CUT_SHORT "the record lacks a part of its convolution, so it was cut short"
#define MISFIT "the convolution's sizes, strides and groups do not fit together"

/* What the graph API prints of a plain convolution. */
#define OPERATION_FIELDS " xDesc dxDesc wDesc dwDesc yDesc dyDesc convDesc alpha beta "
#define SETTINGS_FIELDS " computeType mode nbDims lowerPadA upperPadA strideA dilationA "
#define TENSOR_FIELDS                                                            \
    " type nbDims dimA strideA uid alignmentInBytes isVirtual isByVal isRagged " \
    "raggedOffsetMultiplier "

static const struct direction {
    const char *operation;
    const char *tensors[3];
} directions[] = {
    [OP_CONV_FORWARD] = {"CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR",
                         {"xDesc", "wDesc", "yDesc"}},
    [OP_CONV_BACKWARD_DATA] = {"CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR",
                               {"dxDesc", "wDesc", "dyDesc"}},
    [OP_CONV_BACKWARD_FILTER] = {"CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR",
                                 {"xDesc", "dwDesc", "dyDesc"}},
};

static bool number_in(const struct field *parent, const char *name, int64_t *value)
{
    return field_number(field_find(parent, name), value);
}

static bool numbers_in(const struct field *parent, const char *name, int count, int64_t *values)
{
    return field_numbers(field_find(parent, name), count, values) == count;
}

static bool read_dtype(const struct field *field, enum dtype *dtype, struct error *error)
{
    int64_t type;

    if (!field_number(field, &type))
        return fail(error, STATUS_INVALID, CUT_SHORT);
    return cudnn_read_dtype(type, DTYPES_FLOAT, dtype) ||
           fail(error, STATUS_UNSUPPORTED, "no convolution problem has %.80s", field->value);
}

/* The legacy API's filter has no strides. */
static bool read_tensor(const struct field *printed, const char *type_name, struct tensor *tensor,
                        struct error *error)
{
    tensor->rank = field_numbers(field_find(printed, "dimA"), 2 + MAX_SPATIAL, tensor->dims);
    if (tensor->rank < 3 || (!field_is(printed, "cudnnFilterDescriptor_t") &&
                             !numbers_in(printed, "strideA", tensor->rank, tensor->strides)))
        return fail(error, STATUS_INVALID, CUT_SHORT);
    for (int d = 0; d < tensor->rank; d++)
        if (tensor->dims[d] < 0 || tensor->dims[d] > MAX_DIMENSION || tensor->strides[d] < 0)
            return fail(error, STATUS_INVALID, MISFIT);
    return read_dtype(field_find(printed, type_name), &tensor->dtype, error);
}

static bool check_types(const struct graph *graph, struct error *error)
{
    const struct tensor *t = graph->tensors;
    enum dtype sums = t[CONV_X].dtype == DTYPE_F64 ? DTYPE_F64 : DTYPE_F32;

    if (t[CONV_X].dtype != t[CONV_W].dtype || t[CONV_X].dtype != t[CONV_Y].dtype)
        return fail(error, STATUS_UNSUPPORTED, "the convolution's tensors differ in their types");
    return graph->operations[0].compute == sums ||
           fail(error, STATUS_UNSUPPORTED, "the convolution sums in %s, and a problem's in %s",
                dtypes[graph->operations[0].compute].name, dtypes[sums].name);
}

static bool read_settings(const struct field *printed, const char *type_name, const char *pad_name,
                          struct graph *graph, struct error *error)
{
    struct operation *operation = &graph->operations[0];
    int spatial = graph->tensors[CONV_X].rank - 2;
    int64_t mode;

    if (!number_in(printed, "mode", &mode) ||
        !numbers_in(printed, pad_name, spatial, operation->conv.pad) ||
        !numbers_in(printed, "strideA", spatial, operation->conv.stride) ||
        !numbers_in(printed, "dilationA", spatial, operation->conv.dilation))
        return fail(error, STATUS_INVALID, CUT_SHORT);
    operation->conv.flip = mode == CUDNN_CONVOLUTION;
    return read_dtype(field_find(printed, type_name), &operation->compute, error) &&
           check_types(graph, error);
}

/* Finds the descriptors of x, w and y by their order, since the legacy functions name their
 * arguments differently. */
static void find_arguments(const struct field *call, enum operation_kind kind,
                           const struct field **tensors)
{
    int first = kind == OP_CONV_BACKWARD_DATA ? CONV_Y : CONV_X;

    for (const struct field *each = NULL; (each = field_next(call, each));) {
        if (field_is(each, "cudnnFilterDescriptor_t"))
            tensors[CONV_W] = each;
        else if (field_is(each, "cudnnTensorDescriptor_t"))
            tensors[tensors[first] ? CONV_X + CONV_Y - first : first] = each;
    }
}

bool cudnn_conv_legacy(const struct field *call, enum operation_kind kind,
                       struct problem_text *line, struct error *error)
{
    struct graph graph = {.tensor_count = 3, .operation_count = 1, .operations[0].kind = kind};
    const struct field *settings = field_find(call, "convDesc");
    const struct field *tensors[3] = {0};
    int64_t groups;
    int64_t layout;

    find_arguments(call, kind, tensors);
    for (int i = CONV_X; i <= CONV_Y; i++)
        if (!read_tensor(tensors[i], "dataType", &graph.tensors[i], error))
            return false;
    if (!read_settings(settings, "dataType", "padA", &graph, error))
        return false;
    if (!number_in(settings, "groupCount", &groups) ||
        !number_in(tensors[CONV_W], "format", &layout))
        return fail(error, STATUS_INVALID, CUT_SHORT);
    return (groups == conv_groups(&graph) && layout != CUDNN_TENSOR_NCHW_VECT_C &&
            type_match_legacy(&graph, layout == CUDNN_TENSOR_NHWC, line)) ||
           fail(error, STATUS_UNSUPPORTED, MISFIT);
}

static bool has_value(const struct field *parent, const char *name, const char *value)
{
    const struct field *field = field_find(parent, name);

    return field && strcmp(field->value, value) == 0;
}

/* `known` has a space before and after each name. */
static bool check_fields(const struct field *parent, const char *known, struct error *error)
{
    for (const struct field *each = NULL; (each = field_next(parent, each));) {
        char word[64];
        snprintf(word, sizeof word, " %.60s ", each->name);
        if (!strstr(known, word))
            return fail(error, STATUS_UNSUPPORTED, "no convolution problem has the field %.60s",
                        each->name);
    }
    return true;
}

static bool read_graph_tensor(const struct field *printed, struct tensor *tensor,
                              struct error *error)
{
    int64_t alignment;

    if (!read_tensor(printed, "type", tensor, error))
        return false;
    if (!number_in(printed, "uid", &tensor->uid) ||
        !number_in(printed, "alignmentInBytes", &alignment))
        return fail(error, STATUS_INVALID, CUT_SHORT);
    tensor->alignment_bytes = MIN(alignment, CUDNN_ALIGNMENT_CAP);
    if (has_value(printed, "isVirtual", "true") || has_value(printed, "isByVal", "true") ||
        has_value(printed, "isRagged", "true"))
        return fail(error, STATUS_UNSUPPORTED,
                    "a tensor of the convolution is virtual, ragged or a value");
    return check_fields(printed, TENSOR_FIELDS, error);
}

bool cudnn_conv_graph(const struct field *printed, struct problem_text *line, struct error *error)
{
    const struct field *operation = field_next(printed, NULL); /* its name differs by version */
    const struct field *settings = field_find(operation, "convDesc");
    struct graph graph = {.tensor_count = 3, .operation_count = 1};
    struct operation *conv = &graph.operations[0];

    while (conv->kind < COUNT_OF(directions) &&
           !field_is(operation, directions[conv->kind].operation))
        conv->kind++;
    if (conv->kind == COUNT_OF(directions) || field_next(printed, operation) ||
        !has_value(operation, "alpha", "1") || !has_value(operation, "beta", "0"))
        return fail(error, STATUS_UNSUPPORTED, "the log lacks the calls that made this graph");
    for (int i = CONV_X; i <= CONV_Y; i++)
        if (!read_graph_tensor(field_find(operation, directions[conv->kind].tensors[i]),
                               &graph.tensors[i], error))
            return false;
    if (!check_fields(operation, OPERATION_FIELDS, error) ||
        !check_fields(settings, SETTINGS_FIELDS, error) ||
        !read_settings(settings, "computeType", "lowerPadA", &graph, error))
        return false;
    return (numbers_in(settings, "upperPadA", graph.tensors[CONV_X].rank - 2,
                       conv->conv.post_pad) &&
            type_match_conv(CLASS_GRAPH, &graph, line)) ||
           fail(error, STATUS_UNSUPPORTED, MISFIT);
}
