/* Reads a node's attributes, and knows whether that was all of them. The first failure sticks. */
#ifndef PROTO_CUDNN_ATTR_READER_H
#define PROTO_CUDNN_ATTR_READER_H

#include <stddef.h>

#include "proto/cudnn/node.h"

struct reader {
    const struct node *node;
    size_t read_count;
    bool failed;
};

/* NULL if it is absent, which is no failure. */
const struct attribute *reader_take(struct reader *reader, int32_t name);
const struct node *reader_node(struct reader *reader, int32_t name);

/* The attribute must be there. Fractions must be whole. Returns how many values it has. */
int reader_numbers(struct reader *reader, int32_t name, int capacity, int64_t *values);
int64_t reader_number(struct reader *reader, int32_t name);

/* These give `fallback` for an absent one. The second reads floats and doubles. */
int64_t reader_optional(struct reader *reader, int32_t name, int64_t fallback);
double reader_real(struct reader *reader, int32_t name, double fallback);

void reader_require(struct reader *reader, bool holds);

bool reader_took_all(const struct reader *reader);

#endif
