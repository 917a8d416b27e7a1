/* A node records the attributes that a program has set on one descriptor of a cuDNN graph. It holds
 * a reference to each node that it refers to, since the program may destroy those descriptors
 * first. A program makes many nodes for every new shape, so each is a single allocation.
 *
 * Nodes are counted references, and any thread may hold or release one. A node is changed only
 * while it has a single holder. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct node;

/* Numbers are encoded as proto/cudnn/captured.h describes. */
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

/* Returns a node for a cudnnBackendDescriptorType_t, with one holder, or NULL if out of memory. */
struct node *node_new(int type);

/* These add and drop a reference, and accept NULL. The last release frees the node. */
struct node *node_hold(struct node *node);
void node_release(struct node *node);

/* Sets an attribute in place of any with that name, and holds the nodes among its values. The node
 * may move, so nothing else may hold it yet. Returns false if the node is NULL or memory runs
 * out. */
bool node_set(struct node **node, int32_t name, int32_t type, int64_t count,
              const union node_value *values);

/* Returns the descriptor type, or -1 for NULL. */
int node_type(const struct node *node);

/* Returns the attribute that follows `after` in the order of their names, or the first if `after`
 * is NULL. Returns NULL at the end. A NULL node has no attributes. */
const struct attribute *node_next(const struct node *node, const struct attribute *after);

/* Returns the attribute with that name, or NULL. */
const struct attribute *node_find(const struct node *node, int32_t name);
