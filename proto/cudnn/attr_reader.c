#include "proto/cudnn/attr_reader.h"

#include <string.h>

#include "proto/cudnn/captured.h"

const struct attribute *attr_reader_take(struct attr_reader *reader, int32_t name)
{
    const struct attribute *attribute = node_find(reader->node, name);

    reader->read_count += attribute != NULL;
    return attribute;
}

void attr_reader_require(struct attr_reader *reader, bool holds)
{
    reader->failed |= !holds;
}

const struct node *attr_reader_node(struct attr_reader *reader, int32_t name)
{
    const struct attribute *attribute = attr_reader_take(reader, name);
    bool is_link = attribute && attribute->type == CAPTURED_LINK && attribute->count == 1;

    attr_reader_require(reader, !attribute || is_link);
    return is_link ? attribute->values[0].part : NULL;
}

int attr_reader_numbers(struct attr_reader *reader, int32_t name, int capacity, int64_t *values)
{
    const struct attribute *attribute = attr_reader_take(reader, name);
    int64_t width = attribute && attribute->type == CAPTURED_FRACTION ? 2 : 1;

    if (!attribute || attribute->type == CAPTURED_LINK || attribute->count > capacity * width) {
        reader->failed = true;
        return 0;
    }
    for (int64_t i = 0; i < attribute->count / width; i++) {
        values[i] = attribute->values[i * width].number;
        attr_reader_require(reader, width == 1 || attribute->values[i * width + 1].number == 1);
    }
    return (int)(attribute->count / width);
}

int64_t attr_reader_number(struct attr_reader *reader, int32_t name)
{
    int64_t value = 0;

    attr_reader_numbers(reader, name, 1, &value);
    return value;
}

int64_t attr_reader_optional(struct attr_reader *reader, int32_t name, int64_t fallback)
{
    return node_find(reader->node, name) ? attr_reader_number(reader, name) : fallback;
}

double attr_reader_real(struct attr_reader *reader, int32_t name, double fallback)
{
    const struct attribute *attribute = node_find(reader->node, name);
    double wide;
    float narrow;

    if (!attribute)
        return fallback;
    int64_t bits = attr_reader_number(reader, name);
    memcpy(&wide, &bits, sizeof wide);
    memcpy(&narrow, &bits, sizeof narrow);
    attr_reader_require(reader,
                        attribute->type == CAPTURED_FLOAT || attribute->type == CAPTURED_DOUBLE);
    return attribute->type == CAPTURED_FLOAT ? narrow : wide;
}

void attr_reader_expect(struct attr_reader *reader, int32_t name, int64_t value)
{
    attr_reader_require(reader, attr_reader_optional(reader, name, value) == value);
}

void attr_reader_expect_real(struct attr_reader *reader, int32_t name, double value)
{
    attr_reader_require(reader, attr_reader_real(reader, name, value) == value);
}

bool attr_reader_took_all(const struct attr_reader *reader)
{
    size_t count = 0;

    for (const struct attribute *each = NULL; (each = node_next(reader->node, each));)
        count++;
    return reader->node && !reader->failed && reader->read_count == count;
}
