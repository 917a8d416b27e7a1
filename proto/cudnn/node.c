#include "proto/cudnn/node.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "proto/cudnn/captured.h"

#define FIRST_CAPACITY 384 /* enough for a tensor's attributes */

struct node {
    atomic_int holders;
    int type;
    size_t used_bytes;
    size_t capacity_bytes;
    char attributes[];
};

static size_t bytes_for(int64_t count)
{
    return sizeof(struct attribute) + (size_t)count * sizeof(union node_value);
}

struct node *node_new(int type)
{
    struct node *node = malloc(sizeof *node + FIRST_CAPACITY);

    if (node)
        *node = (struct node){1, type, 0, FIRST_CAPACITY};
    return node;
}

struct node *node_hold(struct node *node)
{
    if (node)
        node->holders++;
    return node;
}

int node_type(const struct node *node)
{
    return node ? node->type : -1;
}

const struct attribute *node_next(const struct node *node, const struct attribute *after)
{
    if (!node)
        return NULL;
    const char *next = after ? (const char *)after + bytes_for(after->count) : node->attributes;
    return next < node->attributes + node->used_bytes ? (const struct attribute *)next : NULL;
}

const struct attribute *node_find(const struct node *node, int32_t name)
{
    const struct attribute *attribute = node_next(node, NULL);

    while (attribute && attribute->name != name)
        attribute = node_next(node, attribute);
    return attribute;
}

static void release_parts(const struct attribute *attribute) /* NOLINT(misc-no-recursion) */
{
    for (int64_t i = 0; attribute->type == CAPTURED_LINK && i < attribute->count; i++)
        node_release(attribute->values[i].part);
}

void node_release(struct node *node) /* NOLINT(misc-no-recursion) */
{
    if (!node || --node->holders > 0)
        return;
    for (const struct attribute *each = NULL; (each = node_next(node, each));)
        release_parts(each);
    free(node);
}

static size_t offset_for(const struct node *node, int32_t name)
{
    size_t at = 0;

    for (const struct attribute *each = NULL; (each = node_next(node, each)) && each->name < name;)
        at += bytes_for(each->count);
    return at;
}

static void unset(struct node *node, int32_t name)
{
    const struct attribute *old = node_find(node, name);

    if (!old)
        return;
    size_t at = offset_for(node, name);
    size_t bytes = bytes_for(old->count);
    release_parts(old);
    node->used_bytes -= bytes;
    memmove(node->attributes + at, node->attributes + at + bytes, node->used_bytes - at);
}

bool node_set(struct node **node, int32_t name, int32_t type, int64_t count,
              const union node_value *values)
{
    if (!*node)
        return false;
    unset(*node, name);

    size_t needed_bytes = (*node)->used_bytes + bytes_for(count);
    if (needed_bytes > (*node)->capacity_bytes) {
        struct node *grown = realloc(*node, sizeof *grown + 2 * needed_bytes);
        if (!grown)
            return false;
        grown->capacity_bytes = 2 * needed_bytes;
        *node = grown;
    }
    size_t at = offset_for(*node, name);
    struct attribute *added = (struct attribute *)((*node)->attributes + at);
    memmove((char *)added + bytes_for(count), added, (*node)->used_bytes - at);
    *added = (struct attribute){name, type, count};
    memcpy(added->values, values, (size_t)count * sizeof *values);
    (*node)->used_bytes = needed_bytes;
    for (int64_t i = 0; type == CAPTURED_LINK && i < count; i++)
        values[i].part->holders++;
    return true;
}
