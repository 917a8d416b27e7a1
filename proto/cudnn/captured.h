/* Any cuDNN graph, as the descriptors that made it. This is the text of the type `graph`:
 *
 *     graph [DESCRIPTOR, ...]
 *     DESCRIPTOR = [cudnnBackendDescriptorType_t, ATTRIBUTE, ...]
 *     ATTRIBUTE  = [cudnnBackendAttributeName_t, cudnnBackendAttributeType_t, VALUE, ...]
 *
 * Every value is a whole number: a float is its bits, a fraction is two values, and a descriptor is
 * the index of an earlier one. The last descriptor is the operation graph. cuDNN's numbers are part
 * of its ABI, so an operation needs no support here to be captured and built again. */
#pragma once

#include <jansson.h>

#include "proto/base/error.h"
#include "proto/cudnn/node.h"

#define CAPTURED_TYPE "graph"
#define CAPTURED_MAX_VALUES 512

/* The few of cuDNN's numbers that the form itself depends on. */
enum {
    CAPTURED_OPERATION_GRAPH = 15, /* descriptors */
    CAPTURED_TENSOR = 17,
    CAPTURED_DATA_TYPE = 901, /* attributes */
    CAPTURED_DIMENSIONS = 902,
    CAPTURED_STRIDES = 903,
    CAPTURED_UID = 906,
    CAPTURED_FLOAT = 4, /* attribute types */
    CAPTURED_DOUBLE = 5,
    CAPTURED_LINK = 15,
    CAPTURED_FRACTION = 26,
};

/* The width of one value of an attribute type, or 0 if such values cannot be captured. */
size_t captured_value_bytes(int64_t attribute_type);

/* Whether descriptors of this type describe a graph, as opposed to how it is run. */
bool captured_describes_graph(int64_t descriptor_type);

/* The JSON of a line of this type, or NULL if the line is of another. */
const char *captured_in_line(const char *line);

/* Reads and checks the JSON, up to any comment. The caller releases the descriptors. */
json_t *captured_parse(const char *json, struct error *error);

/* The operation graph, which the caller releases. NULL if out of memory. */
struct node *captured_to_node(const json_t *descriptors);

/* The whole line, which the caller frees. NULL if out of memory. */
char *captured_format(const json_t *descriptors);

/* Numbers the tensors from 1, which makes the graph canonical. */
void captured_renumber(json_t *descriptors);

/* Element `index` of a descriptor or an attribute; 0 if there is none. */
int64_t captured_number(const json_t *array, size_t index);

/* NULL if the descriptor lacks it. */
json_t *captured_attribute(const json_t *descriptor, int64_t name);
