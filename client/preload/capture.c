#include "client/preload/capture.h"

#include "proto/captured.h"

/* A graph is operations, tensors and the tensors' ragged offsets. */
#define MAX_DEPTH 8

/* Programs differ in whether operations share a tensor's descriptor, so equal ones become one. */
static int64_t place_of(json_t *flat, json_t *descriptor)
{
    for (size_t i = 0; i < json_array_size(flat); i++) {
        if (json_equal(json_array_get(flat, i), descriptor)) {
            json_decref(descriptor);
            return (int64_t)i;
        }
    }
    return json_array_append_new(flat, descriptor) == 0 ? (int64_t)json_array_size(flat) - 1 : -1;
}

/* Adds the node to `flat`, after those that it holds. Returns its index, or -1. */
static int64_t flatten(json_t *flat, const json_t *node, int depth) /* NOLINT(misc-no-recursion) */
{
    json_t *descriptor = depth < MAX_DEPTH ? json_copy((json_t *)node) : NULL;
    bool ok = descriptor;

    for (size_t i = 1; ok && i < json_array_size(node); i++) {
        json_t *attribute = json_array_get(node, i);
        if (captured_number(attribute, 1) != CAPTURED_LINK)
            continue;
        attribute = json_copy(attribute);
        ok = json_array_set_new(descriptor, i, attribute) == 0;
        for (size_t at = 2; ok && at < json_array_size(attribute); at++) {
            int64_t place = flatten(flat, json_array_get(attribute, at), depth + 1);
            ok = place >= 0 && json_array_set_new(attribute, at, json_integer(place)) == 0;
        }
    }
    if (ok)
        return place_of(flat, descriptor);
    json_decref(descriptor);
    return -1;
}

char *capture_graph(const json_t *node, struct error *error)
{
    const json_t *dynamic =
        captured_attribute(node, CUDNN_ATTR_OPERATIONGRAPH_IS_DYNAMIC_SHAPE_ENABLED);

    if (!node || captured_number(dynamic, 2)) {
        error_set(error, STATUS_UNSUPPORTED, "the graph has %s",
                  node ? "dynamic shapes" : "an attribute that is a pointer or of an unknown type");
        return NULL;
    }
    char *line = capture_convolution(node);
    json_t *flat = line ? NULL : json_array();
    if (flat && flatten(flat, node, 0) >= 0)
        line = captured_format(flat);
    json_decref(flat);
    if (!line)
        error_set(error, STATUS_SHORTAGE, "out of memory");
    return line;
}
