/* From a captured graph to a cuDNN operation graph, by making its descriptors again. */
#include <assert.h>
#include <string.h>

#include "client/gpu/runtime/descriptors.h"
#include "proto/cudnn/captured.h"

#define SAME(ours, theirs) static_assert((int)(ours) == (int)(theirs), #ours)
SAME(CAPTURED_OPERATION_GRAPH, CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
SAME(CAPTURED_TENSOR, CUDNN_BACKEND_TENSOR_DESCRIPTOR);
SAME(CAPTURED_DATA_TYPE, CUDNN_ATTR_TENSOR_DATA_TYPE);
SAME(CAPTURED_DIMENSIONS, CUDNN_ATTR_TENSOR_DIMENSIONS);
SAME(CAPTURED_STRIDES, CUDNN_ATTR_TENSOR_STRIDES);
SAME(CAPTURED_FLOAT, CUDNN_TYPE_FLOAT);
SAME(CAPTURED_DOUBLE, CUDNN_TYPE_DOUBLE);
SAME(CAPTURED_UID, CUDNN_ATTR_TENSOR_UNIQUE_ID);
SAME(CAPTURED_LINK, CUDNN_TYPE_BACKEND_DESCRIPTOR);
SAME(CAPTURED_FRACTION, CUDNN_TYPE_FRACTION);

/* The graph's descriptors are made->owned[first...]. CUDA's hosts are little-endian, so a narrower
 * value is the start of an int64_t. */
static void set_attribute(struct descriptors *made, size_t first, descriptor target,
                          const json_t *attribute)
{
    int64_t type = captured_number(attribute, 1);
    size_t bytes = captured_value_bytes(type);
    size_t count = json_array_size(attribute) - 2;
    int64_t values[CAPTURED_MAX_VALUES] = {0};

    for (size_t i = 0; i < count; i++) {
        int64_t value = captured_number(attribute, 2 + i);
        const void *source = &value;
        if (type == CAPTURED_LINK)
            source = &made->owned[first + (size_t)value];
        memcpy((char *)values + i * bytes, source, bytes);
    }
    descriptor_set(made, target, (cudnnBackendAttributeName_t)captured_number(attribute, 0),
                   (cudnnBackendAttributeType_t)type,
                   (int64_t)(type == CAPTURED_FRACTION ? count / 2 : count), values);
}

descriptor descriptor_of_captured(struct descriptors *made, const char *json)
{
    json_t *nodes = made->failed ? NULL : captured_parse(json, made->error);
    size_t first = made->count;
    descriptor last = NULL;

    made->failed = !nodes;
    for (size_t i = 0; !made->failed && i < json_array_size(nodes); i++) {
        const json_t *node = json_array_get(nodes, i);
        last = descriptor_new(made, (cudnnBackendDescriptorType_t)captured_number(node, 0));
        for (size_t at = 1; !made->failed && at < json_array_size(node); at++)
            set_attribute(made, first, last, json_array_get(node, at));
        if (i + 1 == json_array_size(nodes))
            descriptor_set_handle(made, last, CUDNN_ATTR_OPERATIONGRAPH_HANDLE);
        descriptor_finalize(made, last, "describing the graph to cuDNN");
    }
    json_decref(nodes);
    return made->failed ? NULL : last;
}
