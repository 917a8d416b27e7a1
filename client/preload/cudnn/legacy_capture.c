#include "client/preload/cudnn/legacy_capture.h"

#include <string.h>

#include "proto/cudnn/cudnn_ports.h"
#include "proto/problem/type_match.h"
#include "proto/types/conv.h"

static void widen(const int *values, int count, int64_t *wide)
{
    for (int i = 0; i < count; i++)
        wide[i] = values[i];
}

static bool read_tensor(const struct vendor *vendor, cudnnTensorDescriptor_t described,
                        struct tensor *tensor)
{
    int dims[MAX_RANK];
    int strides[MAX_RANK];
    cudnnDataType_t type;

    if (vendor->cudnnGetTensorNdDescriptor(described, MAX_RANK, &type, &tensor->rank, dims,
                                           strides) ||
        tensor->rank > MAX_RANK)
        return false;
    widen(dims, tensor->rank, tensor->dims);
    widen(strides, tensor->rank, tensor->strides);
    return cudnn_read_dtype(type, DTYPES_FLOAT, &tensor->dtype);
}

static bool read_filter(const struct vendor *vendor, cudnnFilterDescriptor_t described,
                        struct tensor *w, bool *channels_last)
{
    cudnnTensorFormat_t format;
    int dims[MAX_RANK];
    cudnnDataType_t type;

    if (vendor->cudnnGetFilterNdDescriptor(described, MAX_RANK, &type, &format, &w->rank, dims) ||
        w->rank > MAX_RANK || format == CUDNN_TENSOR_NCHW_VECT_C ||
        !cudnn_read_dtype(type, DTYPES_FLOAT, &w->dtype))
        return false;
    widen(dims, w->rank, w->dims);
    *channels_last = format == CUDNN_TENSOR_NHWC;
    return true;
}

static bool read_settings(const struct vendor *vendor, cudnnConvolutionDescriptor_t described,
                          struct graph *graph)
{
    struct conv_attributes *conv = &graph->operations[0].conv;
    int values[3][MAX_SPATIAL];
    cudnnConvolutionMode_t mode;
    cudnnDataType_t type;
    int spatial;
    int groups;

    if (vendor->cudnnGetConvolutionNdDescriptor(described, MAX_SPATIAL, &spatial, values[0],
                                                values[1], values[2], &mode, &type) ||
        vendor->cudnnGetConvolutionGroupCount(described, &groups) || spatial > MAX_SPATIAL ||
        spatial != graph->tensors[CONV_X].rank - 2 || groups != conv_groups(graph))
        return false;
    widen(values[0], spatial, conv->pad);
    widen(values[1], spatial, conv->stride);
    widen(values[2], spatial, conv->dilation);
    conv->flip = mode == CUDNN_CONVOLUTION;
    return cudnn_read_dtype(type, DTYPES_FLOAT, &graph->operations[0].compute);
}

char *legacy_capture_line(const struct vendor *vendor, const struct legacy_problem *problem,
                          struct error *error)
{
    struct graph graph = {
        .tensor_count = 3, .operation_count = 1, .operations = {{.kind = problem->kind}}};
    struct problem_text named;
    char *line = NULL;
    bool channels_last;

    if (read_tensor(vendor, problem->x, &graph.tensors[CONV_X]) &&
        read_filter(vendor, problem->w, &graph.tensors[CONV_W], &channels_last) &&
        read_tensor(vendor, problem->y, &graph.tensors[CONV_Y]) &&
        read_settings(vendor, problem->conv, &graph) &&
        type_match_legacy(&graph, channels_last, &named))
        line = strdup(named.text);
    if (!line)
        error_set(error, STATUS_UNSUPPORTED,
                  "the legacy convolution has types or shapes that no problem has");
    return line;
}
