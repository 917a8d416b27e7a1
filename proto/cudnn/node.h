/* What a program has set on one descriptor of a graph. A node holds the nodes that it refers to,
 * whose descriptors the program may destroy. Every new shape pays for these, so each is one block.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct node;

/* Numbers are as in proto/cudnn/captured.h. */
union node_value {
    int64_t number;
    struct node *part; /* if the attribute's type is CAPTURED_LINK */
};

struct attribute {
    int32_t name;
    int32_t type;
    int64_t count;
    union node_value values[];
};

/* NULL if out of memory. */
struct node *node_new(int type);

/* Both take NULL. */
struct node *node_hold(struct node *node);
void node_release(struct node *node);

/* Replaces any attribute of that name, and holds the parts. The node may move, so nothing else may
 * hold it yet. False if it is NULL, or memory runs out. */
bool node_set(struct node **node, int32_t name, int32_t type, int64_t count,
              const union node_value *values);

/* A NULL node has the type -1 and no attributes. Attributes come in the order of their names, and
 * the first follows NULL. */
int node_type(const struct node *node);
const struct attribute *node_next(const struct node *node, const struct attribute *after);
const struct attribute *node_find(const struct node *node, int32_t name);
