#include "proto/problem/capture.h"

#include <cudnn_graph.h>
#include <string.h>

#include "proto/cudnn/captured.h"
#include "proto/cudnn/cudnn_read.h"
#include "proto/problem/attention_match.h"
#include "proto/problem/type_match.h"

/* A real graph is only a few levels deep: operations, tensors, and the tensors' ragged offsets. */
#define MAX_DEPTH 8

/* CUDNN_ATTR_OPERATIONGRAPH_IS_OVERRIDE_SHAPE_ENABLED, which cuDNN has from 9.21. */
#define IS_OVERRIDE_SHAPE_ENABLED 805

/* Takes the descriptor over, and returns its index in `flat`, or -1. Programs differ in whether
 * operations share a tensor's descriptor, so equal descriptors become one. */
static int64_t add_descriptor(json_t *flat, json_t *descriptor)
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
/* NOLINTNEXTLINE(misc-no-recursion) */
static int64_t flatten(json_t *flat, const struct node *node, int depth)
{
    json_t *descriptor = depth < MAX_DEPTH ? json_pack("[i]", node_type(node)) : NULL;
    bool ok = descriptor;

    for (const struct attribute *each = NULL; ok && (each = node_next(node, each));) {
        bool links = each->type == CAPTURED_LINK;
        json_t *attribute = json_pack("[ii]", each->name, each->type);
        ok = json_array_append_new(descriptor, attribute) == 0;
        for (int64_t i = 0; ok && i < each->count; i++) {
            union node_value value = each->values[i];
            int64_t number = links ? flatten(flat, value.part, depth + 1) : value.number;
            ok = !(links && number < 0) &&
                 json_array_append_new(attribute, json_integer(number)) == 0;
        }
    }
    if (ok)
        return add_descriptor(flat, descriptor);
    json_decref(descriptor);
    return -1;
}

static bool is_on(const struct node *node, int32_t name)
{
    const struct attribute *attribute = node_find(node, name);

    return attribute && attribute->values[0].number;
}

/* An operation names the tensors of its inner graph by uids that are plain numbers, so the uids of
 * such a graph cannot be made canonical. */
static bool has_inner_graph(const struct node *node, int depth) /* NOLINT(misc-no-recursion) */
{
    for (const struct attribute *each = NULL; depth < MAX_DEPTH && (each = node_next(node, each));)
        for (int64_t i = 0; each->type == CAPTURED_LINK && i < each->count; i++)
            if (node_type(each->values[i].part) == CAPTURED_OPERATION_GRAPH ||
                has_inner_graph(each->values[i].part, depth + 1))
                return true;
    return false;
}

/* Returns what the graph has that no line can hold, or NULL. */
static const char *obstacle_in(const struct node *node)
{
    if (!node)
        return "an attribute that is a pointer or of an unknown type";
    if (is_on(node, CUDNN_ATTR_OPERATIONGRAPH_IS_DYNAMIC_SHAPE_ENABLED))
        return "dynamic shapes";
    if (is_on(node, IS_OVERRIDE_SHAPE_ENABLED))
        return "shapes that each launch may override";
    return has_inner_graph(node, 0) ? "an operation that holds another graph" : NULL;
}

char *capture_graph(const struct node *node, struct error *error)
{
    const char *obstacle = obstacle_in(node);
    struct problem_text named;
    struct graph graph;

    if (obstacle) {
        error_set(error, STATUS_UNSUPPORTED, "the graph has %s", obstacle);
        return NULL;
    }
    bool is_named =
        attention_match(node, &named) || (cudnn_read(node, &graph) && type_match(&graph, &named));
    char *line = is_named ? strdup(named.text) : NULL;
    json_t *flat = line ? NULL : json_array();
    if (flat && flatten(flat, node, 0) >= 0)
        line = captured_format(flat);
    json_decref(flat);
    if (!line)
        error_set(error, STATUS_SHORTAGE, "out of memory");
    return line;
}
