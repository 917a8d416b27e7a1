/* The log never gives the address of the descriptor that a call is for, but it prints all that the
 * descriptor holds. So a thread is assumed to fill one descriptor of each type at a time. When an
 * attribute is set to another descriptor (a link), that descriptor is identified as the part that
 * is new the next time that its owner is printed. */
#include "client/formats/cudnn_replay.h"

#include <cudnn_graph.h>
#include <float.h>

#include "proto/base/memory.h"
#include "proto/cudnn/captured.h"
#include "proto/types/words.h"

#define MAX_UNFINISHED 4096
#define MAX_FINISHED 8192
#define MAX_PORTS 64
#define LOGGED_DIGITS 6

#define TENSOR "CUDNN_BACKEND_TENSOR_DESCRIPTOR"

#define CUT_SHORT "a record of the graph was cut short"
#define MISSING "the log lacks the calls that made this graph"
#define INTERLEAVED \
    "the program fills several descriptors of a type at once, which the log mixes up"

/* If `flaw` is not NULL, it says why the node cannot be trusted. */
struct descriptor {
    struct node *node;
    const char *flaw;
};

/* A descriptor whose attributes are still being set. */
struct unfinished {
    struct descriptor descriptor;
    int type;
    bool has_displaced; /* it has replaced another that was not finalized */
    struct {
        int32_t name;
        int64_t count; /* 0 unless a link is yet to be found */
        uint64_t type; /* of what it links to, or 0 for a list of operations */
        size_t old_count;
        uint64_t old_ports[MAX_PORTS];
    } link;
};

/* Frees a struct descriptor, or a struct unfinished, which starts with one. */
static void release(void *descriptor)
{
    node_release(((struct descriptor *)descriptor)->node);
    free(descriptor);
}

struct cudnn_replay cudnn_replay_new(void)
{
    return (struct cudnn_replay){{MAX_UNFINISHED, release, NULL}, {MAX_FINISHED, release, NULL}};
}

void cudnn_replay_free(struct cudnn_replay *replay)
{
    recent_free(&replay->unfinished);
    recent_free(&replay->finished);
}

static void restart(struct unfinished *current)
{
    current->descriptor = (struct descriptor){must(node_new(current->type)), NULL};
    current->link.count = 0;
}

static void set_flaw(struct unfinished *current, const char *flaw)
{
    if (!current->descriptor.flaw)
        current->descriptor.flaw = flaw;
}

void cudnn_replay_create(struct cudnn_replay *replay, const struct cudnn_record *record)
{
    const struct field *field = field_find(record->fields, "descriptorType");
    char name[128];
    int64_t type;

    if (!field_number(field, &type) || !captured_describes_graph(type) ||
        sscanf(field->value, "%127s", name) != 1)
        return;
    uint64_t key = recent_key(name, record->thread);
    struct unfinished *current = recent_get(&replay->unfinished, key);
    if (!current) {
        current = NEW(struct unfinished);
        recent_put(&replay->unfinished, key, current);
    }
    current->has_displaced = node_next(current->descriptor.node, NULL);
    node_release(current->descriptor.node);
    current->type = (int)type;
    restart(current);
}

/* Says whether the field prints a descriptor that has been set. The log prints unset tensors too,
 * with a uid of -1. */
static bool is_part(const struct field *field)
{
    int64_t uid = 0;

    if (field_is(field, TENSOR))
        field_number(field_find(field, "uid"), &uid);
    return uid != -1 && strncmp(field->type, "CUDNN_BACKEND_", strlen("CUDNN_BACKEND_")) == 0;
}

static uint64_t key_of_port(const struct field *part)
{
    return recent_key(part->name, 0);
}

static bool is_linked_now(const struct unfinished *current, const struct field *part)
{
    if (!is_part(part) || (current->link.type && recent_key(part->type, 0) != current->link.type))
        return false;
    for (size_t i = 0; i < current->link.old_count; i++)
        if (current->link.old_ports[i] == key_of_port(part))
            return false;
    return true;
}

/* Notes which tensors the descriptor has so far, so that find_link() can tell the new one. */
static void await_link(struct unfinished *current, const struct field *call, int32_t name,
                       int64_t count)
{
    const struct field *printed = field_find(call, "descriptor");
    const struct field *first = field_find(call, "[0]");

    current->link.name = name;
    current->link.count = count;
    current->link.type =
        first && name != CUDNN_ATTR_OPERATIONGRAPH_OPS ? recent_key(first->type, 0) : 0;
    current->link.old_count = 0;
    for (const struct field *each = NULL; (each = field_next(printed, each));)
        if (field_is(each, TENSOR) && is_part(each) && current->link.old_count < MAX_PORTS)
            current->link.old_ports[current->link.old_count++] = key_of_port(each);
}

static struct node *find_part(const struct cudnn_replay *replay, uint64_t process,
                              struct unfinished *current, const struct field *part)
{
    const struct descriptor *descriptor = recent_get(&replay->finished, field_key(part) ^ process);

    set_flaw(current, descriptor ? descriptor->flaw : MISSING);
    return descriptor ? descriptor->node : NULL;
}

static void set(struct unfinished *current, int32_t name, int32_t type, int64_t count,
                const union node_value *values)
{
    if (!current->descriptor.flaw &&
        !node_set(&current->descriptor.node, name, type, count, values))
        must(NULL);
}

static void find_link(const struct cudnn_replay *replay, uint64_t process,
                      struct unfinished *current, const struct field *printed)
{
    union node_value values[CAPTURED_MAX_VALUES];
    int64_t count = 0;

    for (const struct field *part = NULL; (part = field_next(printed, part));)
        if (is_linked_now(current, part) && count < CAPTURED_MAX_VALUES)
            values[count++].part = find_part(replay, process, current, part);
    if (count != current->link.count)
        set_flaw(current, count < current->link.count ? CUDNN_REPLAY_UNPRINTED : INTERLEAVED);
    set(current, current->link.name, CAPTURED_LINK, count, values);
}

/* Sets all links of a pointwise operation when it is finalized. Which of them are printed depends
 * on the mode, which the program may set last. */
static void link_pointwise(const struct cudnn_replay *replay, uint64_t process,
                           struct unfinished *current, const struct field *printed)
{
    static const struct spelling ports[] = {
        {"pwDesc", CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR},
        {"xDesc", CUDNN_ATTR_OPERATION_POINTWISE_XDESC},
        {"bDesc", CUDNN_ATTR_OPERATION_POINTWISE_BDESC},
        {"tDesc", CUDNN_ATTR_OPERATION_POINTWISE_TDESC},
        {"yDesc", CUDNN_ATTR_OPERATION_POINTWISE_YDESC},
        {"dxDesc", CUDNN_ATTR_OPERATION_POINTWISE_DXDESC},
        {"dyDesc", CUDNN_ATTR_OPERATION_POINTWISE_DYDESC},
    };

    for (size_t i = 0; i < COUNT_OF(ports); i++) {
        const struct field *part = field_find(printed, ports[i].name);
        if (part && is_part(part))
            set(current, ports[i].value, CAPTURED_LINK, 1,
                &(union node_value){.part = find_part(replay, process, current, part)});
    }
}

/* Returns the unfinished descriptor that the record prints, or NULL. It first sets any link that
 * was awaited. */
static struct unfinished *find_unfinished(const struct cudnn_replay *replay,
                                          const struct cudnn_record *record,
                                          const struct field *printed)
{
    struct unfinished *current =
        printed ? recent_get(&replay->unfinished, recent_key(printed->type, record->thread)) : NULL;

    if (current && current->link.count > 0) {
        find_link(replay, record->process, current, printed);
        current->link.count = 0;
    }
    return current;
}

/* Reads a float or a double as its bits. Returns false if the log may have rounded it. The largest
 * number of each type is recognised, since it is a ReLU's upper clip. */
static bool read_real(const char *text, int64_t type, int64_t *bits)
{
    char shorter[32];
    double wide = strcmp(text, "3.40282e+38") == 0    ? FLT_MAX
                  : strcmp(text, "1.79769e+308") == 0 ? DBL_MAX
                                                      : strtod(text, NULL);
    float narrow = (float)wide;
    int32_t narrow_bits;

    memcpy(bits, &wide, sizeof wide);
    memcpy(&narrow_bits, &narrow, sizeof narrow);
    if (type == CAPTURED_FLOAT)
        *bits = narrow_bits;
    snprintf(shorter, sizeof shorter, "%.*g", LOGGED_DIGITS - 1, wide);
    return wide == FLT_MAX || wide == DBL_MAX || strtod(shorter, NULL) == wide;
}

/* Reads one value, or two for a fraction. Returns NULL, or the flaw if it cannot. */
static const char *read_value(const struct field *field, int64_t type, union node_value *values)
{
    if (!field || !*field->value)
        return CUT_SHORT;
    if (type == CAPTURED_FLOAT || type == CAPTURED_DOUBLE)
        return read_real(field->value, type, &values->number)
                   ? NULL
                   : "the log rounds a constant of the graph; pretune run --record keeps it";
    if (type == CAPTURED_FRACTION && strchr(field->value, ':')) {
        values[0].number = strtoll(strchr(field->value, ':') + 1, NULL, 10);
        values[1].number = strtoll(strrchr(field->value, ':') + 1, NULL, 10);
        return NULL;
    }
    return field_number(field, &values->number) ? NULL : "the log has no number for an attribute";
}

static void set_values(struct unfinished *current, const struct field *call, int32_t name,
                       int64_t type, int64_t count)
{
    union node_value values[2 * CAPTURED_MAX_VALUES] = {0};
    const struct field *field = field_find(call, "elementCount");
    int64_t width = type == CAPTURED_FRACTION ? 2 : 1;

    for (int64_t i = 0; i < count && !current->descriptor.flaw; i++) {
        field = field_next(call, field);
        set_flaw(current, read_value(field, type, &values[i * width]));
    }
    set(current, name, (int32_t)type, count * width, values);
}

void cudnn_replay_set(struct cudnn_replay *replay, const struct cudnn_record *record)
{
    const struct field *call = record->fields;
    struct unfinished *current = find_unfinished(replay, record, field_find(call, "descriptor"));
    int64_t name;
    int64_t type;
    int64_t count;

    if (!current || current->descriptor.flaw)
        return;
    if (!field_number(field_find(call, "attributeName"), &name) ||
        !field_number(field_find(call, "attributeType"), &type) ||
        !field_number(field_find(call, "elementCount"), &count))
        set_flaw(current, CUT_SHORT);
    else if (name == CUDNN_ATTR_OPERATIONGRAPH_HANDLE || count == 0)
        return;
    else if (captured_value_bytes(type) == 0 || count < 0 || count > CAPTURED_MAX_VALUES)
        set_flaw(current, "the graph has an attribute that is a pointer or of an unknown type");
    else if (node_find(current->descriptor.node, (int32_t)name))
        set_flaw(current, INTERLEAVED);
    else if (type != CAPTURED_LINK)
        set_values(current, call, (int32_t)name, type, count);
    else if (current->type != CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR)
        await_link(current, call, (int32_t)name, count);
}

static void remember(struct cudnn_replay *replay, uint64_t key, struct descriptor descriptor)
{
    struct descriptor *copy = NEW(struct descriptor);

    *copy = (struct descriptor){node_hold(descriptor.node), descriptor.flaw};
    recent_put(&replay->finished, key, copy);
}

struct node *cudnn_replay_finalize(struct cudnn_replay *replay, const struct cudnn_record *record,
                                   struct error *error)
{
    const struct field *printed = field_find(record->fields, "descriptor");
    const struct field *uid = field_find(printed, "uid");
    struct unfinished *current = find_unfinished(replay, record, printed);

    if (!current) {
        error_set(error, STATUS_UNSUPPORTED, "%s", record->thread ? MISSING : CUT_SHORT);
        return NULL;
    }
    if (current->type == CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR)
        link_pointwise(replay, record->process, current, printed);
    if (!node_next(current->descriptor.node, NULL))
        set_flaw(current, INTERLEAVED);
    struct descriptor descriptor = current->descriptor;
    restart(current);
    set_flaw(current, current->has_displaced ? INTERLEAVED : NULL);
    remember(replay, field_key(printed) ^ record->process, descriptor);
    if (uid)
        remember(replay, recent_key(uid->value, record->thread), descriptor);
    if (!descriptor.flaw)
        return descriptor.node;
    error_set(error, STATUS_UNSUPPORTED, "%s", descriptor.flaw);
    node_release(descriptor.node);
    return NULL;
}

/* Returns the thread's latest tensor with that uid, which is borrowed, or NULL. */
static struct node *find_tensor(const struct cudnn_replay *replay, uint64_t thread, const char *uid)
{
    const struct descriptor *descriptor = recent_get(&replay->finished, recent_key(uid, thread));

    return descriptor && !descriptor->flaw ? descriptor->node : NULL;
}

static bool lacks_b(const struct node *operation)
{
    return node_find(operation, CUDNN_ATTR_OPERATION_POINTWISE_TDESC) &&
           !node_find(operation, CUDNN_ATTR_OPERATION_POINTWISE_BDESC);
}

bool cudnn_replay_is_incomplete(const struct node *graph)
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

/* Returns the operation's tensor B, or NULL. The JSON has the operations in another order, and
 * names tensors by their uids, so the operation is found by its output. */
static struct node *find_b(const struct node *operation, const json_t *json_nodes,
                           const struct cudnn_replay *replay, uint64_t thread)
{
    const struct attribute *y = node_find(operation, CUDNN_ATTR_OPERATION_POINTWISE_YDESC);

    for (size_t i = 0; y && i < json_array_size(json_nodes); i++) {
        const char *output = "";
        const char *b = "";
        json_unpack(json_array_get(json_nodes, i), "{ss ss}", "Y", &output, "B", &b);
        if (find_tensor(replay, thread, output) == y->values[0].part)
            return find_tensor(replay, thread, b);
    }
    return NULL;
}

struct node *cudnn_replay_complete(struct node *graph, const struct cudnn_replay *replay,
                                   const struct cudnn_record *visualization)
{
    const struct field *field = field_find(visualization->fields, "apiLog");
    json_t *json = json_loads(field ? field->value : "", 0, NULL);
    const json_t *json_nodes = json_object_get(json_object_get(json, "operationGraph"), "nodes");
    const struct attribute *given = node_find(graph, CUDNN_ATTR_OPERATIONGRAPH_OPS);
    union node_value operations[CAPTURED_MAX_VALUES];

    for (int64_t i = 0; i < given->count; i++) {
        struct node *operation = given->values[i].part;
        union node_value b = {.part = lacks_b(operation) ? find_b(operation, json_nodes, replay,
                                                                  visualization->thread)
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
