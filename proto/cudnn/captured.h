/* This module reads and writes the text of the problem type `graph`, which can hold any cuDNN
 * graph. Such a captured graph is a JSON array of the descriptors that the program made:
 *
 *     graph [DESCRIPTOR, ...]
 *     DESCRIPTOR = [cudnnBackendDescriptorType_t, ATTRIBUTE, ...]
 *     ATTRIBUTE  = [cudnnBackendAttributeName_t, cudnnBackendAttributeType_t, VALUE, ...]
 *
 * Every value is a whole number: a float is its bits, a fraction is two values, and a descriptor is
 * the index of an earlier one. Attributes are in ascending order of their names. The last
 * descriptor is the operation graph. cuDNN's numbers are part of its ABI, so an operation needs no
 * support here to be captured and built again.
 *
 * The module keeps no state, and any thread may call it. */
#pragma once

#include <jansson.h>

#include "proto/base/error.h"
#include "proto/cudnn/node.h"

#define CAPTURED_TYPE "graph"
#define CAPTURED_MAX_VALUES 512

/* These are the few of cuDNN's numbers that the format itself depends on. CAPTURED_LINK is the type
 * of an attribute whose values are other descriptors. */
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

/* Returns the size of one value of an attribute type, or 0 if such values cannot be captured. */
size_t captured_value_bytes(int64_t attribute_type);

/* Says whether descriptors of this type describe a graph, as opposed to how it is run. */
bool captured_describes_graph(int64_t descriptor_type);

/* Returns where the JSON starts in a line of the type `graph`, or NULL for any other line. */
const char *captured_in_line(const char *line);

/* Parses and checks the JSON, up to any comment. Returns the array of descriptors, which the caller
 * releases with json_decref(), or NULL. */
json_t *captured_parse(const char *json, struct error *error);

/* Returns the operation graph as a node, which the caller releases, or NULL if out of memory. */
struct node *captured_to_node(const json_t *descriptors);

/* Returns the whole problem line, which the caller frees, or NULL if out of memory. */
char *captured_format(const json_t *descriptors);

/* Replaces the tensors' uids with numbers from 1, which makes the graph canonical. */
void captured_renumber(json_t *descriptors);

/* Returns element `index` of a descriptor or an attribute, or 0 if there is none. */
int64_t captured_number(const json_t *array, size_t index);

/* Returns the descriptor's attribute with that name, which is borrowed, or NULL. */
json_t *captured_attribute(const json_t *descriptor, int64_t name);
