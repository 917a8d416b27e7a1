/* Reads a node's attributes, and knows whether that was all of them. The first failure sticks. */
#pragma once

#include <stddef.h>

#include "proto/cudnn/node.h"

struct attr_reader {
    const struct node *node;
    size_t read_count;
    bool failed;
};

/* NULL if it is absent, which is no failure. */
const struct attribute *attr_reader_take(struct attr_reader *reader, int32_t name);
const struct node *attr_reader_node(struct attr_reader *reader, int32_t name);

/* The attribute must be there. Fractions must be whole. Returns how many values it has. */
int attr_reader_numbers(struct attr_reader *reader, int32_t name, int capacity, int64_t *values);
int64_t attr_reader_number(struct attr_reader *reader, int32_t name);

/* These give `fallback` for an absent one. The second reads floats and doubles. */
int64_t attr_reader_optional(struct attr_reader *reader, int32_t name, int64_t fallback);
double attr_reader_real(struct attr_reader *reader, int32_t name, double fallback);

void attr_reader_require(struct attr_reader *reader, bool holds);

bool attr_reader_took_all(const struct attr_reader *reader);
