#include "proto/cudnn/captured.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "proto/base/limits.h"
#include "proto/base/text.h"

#define BLANKS " \t\r\n\v\f"
#define BIT(n) (UINT64_C(1) << (n))
#define LAST_ATTRIBUTE_TYPE 33 /* of cuDNN 9.29; the size of a later one is not known */

size_t captured_value_bytes(int64_t attribute_type)
{
    switch (attribute_type) {
    case 0:  /* a handle */
    case 6:  /* a pointer */
    case 24: /* text */
        return 0;
    case 2:
        return sizeof(bool);
    case 3: /* int64_t */
    case CAPTURED_DOUBLE:
    case CAPTURED_FRACTION:
        return sizeof(int64_t);
    case CAPTURED_LINK:
        return sizeof(void *);
    default: /* float, int32_t and the enums */
        return attribute_type > 0 && attribute_type <= LAST_ATTRIBUTE_TYPE ? sizeof(int32_t) : 0;
    }
}

bool captured_describes_graph(int64_t descriptor_type)
{
    /* Engines to layout infos, variant packs, kernel caches and device profiles. */
    static const uint64_t others = (BIT(10) - BIT(2)) | BIT(16) | BIT(34) | BIT(38);

    return descriptor_type >= 0 && !(descriptor_type < 64 && (others & BIT(descriptor_type)));
}

int64_t captured_number(const json_t *array, size_t index)
{
    return json_integer_value(json_array_get(array, index));
}

json_t *captured_attribute(const json_t *descriptor, int64_t name)
{
    for (size_t i = 1; i < json_array_size(descriptor); i++)
        if (captured_number(json_array_get(descriptor, i), 0) == name)
            return json_array_get(descriptor, i);
    return NULL;
}

const char *captured_in_line(const char *line)
{
    line += strspn(line, BLANKS);
    if (strncasecmp(line, CAPTURED_TYPE, strlen(CAPTURED_TYPE)) != 0)
        return NULL;
    line += strlen(CAPTURED_TYPE);
    return strchr(BLANKS "[", *line) ? line : NULL;
}

static bool is_int32(const json_t *value)
{
    return json_is_integer(value) && json_integer_value(value) >= INT32_MIN &&
           json_integer_value(value) <= INT32_MAX;
}

/* Returns what is wrong with an attribute of descriptor number `owner`, or NULL. */
static const char *flaw_of_attribute(const json_t *attribute, size_t owner)
{
    int64_t type = captured_number(attribute, 1);
    size_t bytes = captured_value_bytes(type);
    size_t size = json_array_size(attribute);

    if (size < 3 || size > 2 + CAPTURED_MAX_VALUES || !is_int32(json_array_get(attribute, 0)))
        return "an attribute is not [name, type, value, ...]";
    if (bytes == 0)
        return "an attribute's type is a pointer, text or unknown";
    if (type == CAPTURED_FRACTION && size % 2)
        return "a fraction lacks its denominator";
    for (size_t i = 2; i < size; i++) {
        const json_t *value = json_array_get(attribute, i);
        if (bytes < sizeof(int64_t) ? !is_int32(value) : !json_is_integer(value))
            return "a value is not a whole number of its type";
        if (type == CAPTURED_LINK && (uint64_t)json_integer_value(value) >= owner)
            return "it refers to a descriptor that does not come before it";
    }
    return NULL;
}

static const char *flaw_of_descriptor(const json_t *descriptors, size_t index)
{
    const json_t *descriptor = json_array_get(descriptors, index);
    int64_t type = captured_number(descriptor, 0);

    if (!is_int32(json_array_get(descriptor, 0)) || !captured_describes_graph(type))
        return "it is not [type, attribute, ...] for a part of a graph";
    if ((type == CAPTURED_OPERATION_GRAPH) != (index + 1 == json_array_size(descriptors)))
        return "the operation graph must come last, and only there";
    for (size_t i = 1; i < json_array_size(descriptor); i++) {
        const json_t *attribute = json_array_get(descriptor, i);
        const char *flaw = flaw_of_attribute(attribute, index);
        if (flaw)
            return flaw;
        if (i > 1 &&
            captured_number(attribute, 0) <= captured_number(json_array_get(descriptor, i - 1), 0))
            return "its attributes are not in ascending order of their names";
    }
    return NULL;
}

static bool check(const json_t *descriptors, struct error *error)
{
    if (json_array_size(descriptors) == 0)
        return fail(error, STATUS_INVALID, "a graph is a JSON array of descriptors");
    for (size_t i = 0; i < json_array_size(descriptors); i++) {
        const char *flaw = flaw_of_descriptor(descriptors, i);
        if (flaw)
            return fail(error, STATUS_INVALID, "descriptor %zu of the graph: %s", i, flaw);
    }
    return true;
}

json_t *captured_parse(const char *json, struct error *error)
{
    size_t length = strcspn(json, "#");
    json_error_t flaw;

    if (strlen(CAPTURED_TYPE) + length > MAX_GRAPH_BYTES) {
        error_set(error, STATUS_INVALID, "the graph is longer than the limit of %s",
                  text_size(MAX_GRAPH_BYTES).text);
        return NULL;
    }
    json_t *descriptors = json_loadb(json, length, 0, &flaw);
    if (!descriptors)
        error_set(error, STATUS_INVALID,
                  "a graph is one line of JSON, as pretune run --record writes it: %s", flaw.text);
    else if (check(descriptors, error))
        return descriptors;
    json_decref(descriptors);
    return NULL;
}

static struct node *make_node(const json_t *descriptor, struct node *const *earlier)
{
    struct node *node = node_new((int)captured_number(descriptor, 0));
    union node_value values[CAPTURED_MAX_VALUES];
    bool ok = node;

    for (size_t i = 1; ok && i < json_array_size(descriptor); i++) {
        const json_t *attribute = json_array_get(descriptor, i);
        int32_t type = (int32_t)captured_number(attribute, 1);
        size_t count = json_array_size(attribute) - 2;
        for (size_t at = 0; at < count; at++) {
            values[at].number = captured_number(attribute, 2 + at);
            if (type == CAPTURED_LINK)
                values[at].part = earlier[values[at].number];
        }
        ok = node_set(&node, (int32_t)captured_number(attribute, 0), type, (int64_t)count, values);
    }
    if (ok)
        return node;
    node_release(node);
    return NULL;
}

struct node *captured_to_node(const json_t *descriptors)
{
    size_t count = json_array_size(descriptors);
    struct node **nodes = calloc(count + 1, sizeof(struct node *));
    size_t made = 0;

    while (nodes && made < count &&
           (nodes[made] = make_node(json_array_get(descriptors, made), nodes)))
        made++;
    struct node *last = made > 0 && made == count ? nodes[--made] : NULL;
    while (made > 0)
        node_release(nodes[--made]);
    free(nodes);
    return last;
}

char *captured_format(const json_t *descriptors)
{
    char *json = json_dumps(descriptors, JSON_COMPACT);
    char *line = NULL;

    if (json && asprintf(&line, CAPTURED_TYPE " %s", json) < 0)
        line = NULL;
    free(json);
    return line;
}

void captured_renumber(json_t *descriptors)
{
    json_t *numbers = json_object();
    json_t *descriptor;
    size_t index;

    json_array_foreach (descriptors, index, descriptor) {
        json_t *uid = json_array_get(captured_attribute(descriptor, CAPTURED_UID), 2);
        char name[24];
        if (!uid || captured_number(descriptor, 0) != CAPTURED_TENSOR)
            continue;
        snprintf(name, sizeof name, "%" JSON_INTEGER_FORMAT, json_integer_value(uid));
        if (!json_object_get(numbers, name))
            json_object_set_new(numbers, name,
                                json_integer((json_int_t)json_object_size(numbers) + 1));
        json_integer_set(uid, json_integer_value(json_object_get(numbers, name)));
    }
    json_decref(numbers);
}
