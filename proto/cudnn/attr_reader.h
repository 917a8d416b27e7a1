/* A reader takes attributes from one node and counts them, so that it can tell at the end whether
 * the node has any that its caller does not understand. Each attribute must be read at most once.
 *
 * A failure is remembered in `failed`, so a caller reads everything and then asks
 * attr_reader_took_all() once. The node is borrowed, and may be NULL. */
#pragma once

#include <stddef.h>

#include "proto/cudnn/node.h"

struct attr_reader {
    const struct node *node;
    size_t read_count;
    bool failed;
};

/* Returns the attribute, or NULL if it is absent, which is not a failure. */
const struct attribute *attr_reader_take(struct attr_reader *reader, int32_t name);

/* Returns the one descriptor that the attribute refers to, or NULL. It is a failure if the
 * attribute holds anything else, but not if it is absent. */
const struct node *attr_reader_node(struct attr_reader *reader, int32_t name);

/* Reads at most `capacity` integers, and returns how many there are. The attribute must be present,
 * and fractions must have a denominator of 1. */
int attr_reader_numbers(struct attr_reader *reader, int32_t name, int capacity, int64_t *values);

/* Reads one integer, which must be present. Returns 0 if it is not. */
int64_t attr_reader_number(struct attr_reader *reader, int32_t name);

/* Reads one integer, or returns `fallback` if the attribute is absent. */
int64_t attr_reader_optional(struct attr_reader *reader, int32_t name, int64_t fallback);

/* Reads one float or double, or returns `fallback` if the attribute is absent. */
double attr_reader_real(struct attr_reader *reader, int32_t name, double fallback);

/* These record a failure if the attribute is present with another value. */
void attr_reader_expect(struct attr_reader *reader, int32_t name, int64_t value);
void attr_reader_expect_real(struct attr_reader *reader, int32_t name, double value);

/* Records a failure unless `holds` is true. */
void attr_reader_require(struct attr_reader *reader, bool holds);

/* Says whether there is a node, nothing has failed, and every attribute has been read. */
bool attr_reader_took_all(const struct attr_reader *reader);
