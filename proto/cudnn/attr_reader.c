#include "proto/cudnn/attr_reader.h"

#include <string.h>

#include "proto/cudnn/captured.h"

const struct attribute *reader_take(struct reader *reader, int32_t name)
{
    const struct attribute *attribute = node_find(reader->node, name);

    reader->read_count += attribute != NULL;
    return attribute;
}

void reader_require(struct reader *reader, bool holds)
{
    reader->failed |= !holds;
}

const struct node *reader_node(struct reader *reader, int32_t name)
{
    const struct attribute *attribute = reader_take(reader, name);
    bool is_link = attribute && attribute->type == CAPTURED_LINK && attribute->count == 1;

    reader_require(reader, !attribute || is_link);
    return is_link ? attribute->values[0].part : NULL;
}

int reader_numbers(struct reader *reader, int32_t name, int capacity, int64_t *values)
{
    const struct attribute *attribute = reader_take(reader, name);
    int64_t width = attribute && attribute->type == CAPTURED_FRACTION ? 2 : 1;

    if (!attribute || attribute->type == CAPTURED_LINK || attribute->count > capacity * width) {
        reader->failed = true;
        return 0;
    }
    for (int64_t i = 0; i < attribute->count / width; i++) {
        values[i] = attribute->values[i * width].number;
        reader_require(reader, width == 1 || attribute->values[i * width + 1].number == 1);
    }
    return (int)(attribute->count / width);
}

int64_t reader_number(struct reader *reader, int32_t name)
{
    int64_t value = 0;

    reader_numbers(reader, name, 1, &value);
    return value;
}

int64_t reader_optional(struct reader *reader, int32_t name, int64_t fallback)
{
    return node_find(reader->node, name) ? reader_number(reader, name) : fallback;
}

double reader_real(struct reader *reader, int32_t name, double fallback)
{
    const struct attribute *attribute = node_find(reader->node, name);
    double wide;
    float narrow;

    if (!attribute)
        return fallback;
    int64_t bits = reader_number(reader, name);
    memcpy(&wide, &bits, sizeof wide);
    memcpy(&narrow, &bits, sizeof narrow);
    reader_require(reader, attribute->type == CAPTURED_FLOAT || attribute->type == CAPTURED_DOUBLE);
    return attribute->type == CAPTURED_FLOAT ? narrow : wide;
}

bool reader_took_all(const struct reader *reader)
{
    size_t count = 0;

    for (const struct attribute *each = NULL; (each = node_next(reader->node, each));)
        count++;
    return reader->node && !reader->failed && reader->read_count == count;
}
