#include "client/formats/cudnn_select.h"

#include "proto/base/memory.h"
#include "proto/cudnn/captured.h"
#include "proto/cudnn/cudnn_ports.h"

static bool lacks_b(const struct node *operation)
{
    return node_find(operation, CUDNN_ATTR_OPERATION_POINTWISE_TDESC) &&
           !node_find(operation, CUDNN_ATTR_OPERATION_POINTWISE_BDESC);
}

bool select_is_incomplete(const struct node *graph)
{
    const struct attribute *operations = node_find(graph, CUDNN_ATTR_OPERATIONGRAPH_OPS);

    for (int64_t i = 0; operations && operations->type == CAPTURED_LINK && i < operations->count;
         i++)
        if (lacks_b(operations->values[i].part))
            return true;
    return false;
}

static struct node *copy_with(const struct node *node, int32_t name, int64_t count,
                              const union node_value *parts)
{
    struct node *copy = node_new(node_type(node));
    bool ok = true;

    for (const struct attribute *each = NULL; (each = node_next(node, each));)
        ok &= node_set(&copy, each->name, each->type, each->count, each->values);
    return must(ok && node_set(&copy, name, CAPTURED_LINK, count, parts) ? copy : NULL);
}

/* The picture has the operations in another order, and names tensors by their uids. */
static struct node *find_b(const struct node *operation, const json_t *pictured,
                           const struct replay *replay, uint64_t thread)
{
    const struct attribute *y = node_find(operation, CUDNN_ATTR_OPERATION_POINTWISE_YDESC);

    for (size_t i = 0; y && i < json_array_size(pictured); i++) {
        const char *output = "";
        const char *b = "";
        json_unpack(json_array_get(pictured, i), "{ss ss}", "Y", &output, "B", &b);
        if (replay_tensor(replay, thread, output) == y->values[0].part)
            return replay_tensor(replay, thread, b);
    }
    return NULL;
}

struct node *select_complete(struct node *graph, const struct replay *replay,
                             const struct record *picture)
{
    const struct field *field = field_find(picture->fields, "apiLog");
    json_t *json = json_loads(field ? field->value : "", 0, NULL);
    const json_t *pictured = json_object_get(json_object_get(json, "operationGraph"), "nodes");
    const struct attribute *given = node_find(graph, CUDNN_ATTR_OPERATIONGRAPH_OPS);
    union node_value operations[CAPTURED_MAX_VALUES];

    for (int64_t i = 0; i < given->count; i++) {
        struct node *operation = given->values[i].part;
        union node_value b = {.part = lacks_b(operation)
                                          ? find_b(operation, pictured, replay, picture->thread)
                                          : NULL};
        operations[i].part = b.part
                                 ? copy_with(operation, CUDNN_ATTR_OPERATION_POINTWISE_BDESC, 1, &b)
                                 : node_hold(operation);
    }
    struct node *complete = copy_with(graph, given->name, given->count, operations);
    for (int64_t i = 0; i < given->count; i++)
        node_release(operations[i].part);
    node_release(graph);
    json_decref(json);
    return complete;
}
