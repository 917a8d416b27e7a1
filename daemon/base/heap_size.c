#include "daemon/base/heap_size.h"

#include <malloc.h>

/* malloc keeps a block's size in front of it. */
size_t heap_size_of_block(const void *block)
{
    return block ? malloc_usable_size((void *)block) + sizeof(size_t) : 0;
}

/* Measures what `values[index]` points to. A string's default value is not on the heap. */
/* NOLINTNEXTLINE(misc-no-recursion): as deep as the message */
static size_t size_of_value(const ProtobufCFieldDescriptor *field, const void *values, size_t index)
{
    if (field->type == PROTOBUF_C_TYPE_MESSAGE)
        return heap_size_of_message(((const ProtobufCMessage *const *)values)[index]);
    if (field->type == PROTOBUF_C_TYPE_STRING) {
        const char *text = ((const char *const *)values)[index];
        return text == field->default_value ? 0 : heap_size_of_block(text);
    }
    if (field->type == PROTOBUF_C_TYPE_BYTES)
        return heap_size_of_block(((const ProtobufCBinaryData *)values)[index].data);
    return 0;
}

/* NOLINTNEXTLINE(misc-no-recursion): as deep as the message */
static size_t size_of_field(const ProtobufCMessage *message, const ProtobufCFieldDescriptor *field)
{
    const void *member = (const char *)message + field->offset;
    const void *quantifier = (const char *)message + field->quantifier_offset;

    if ((field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF) && *(const uint32_t *)quantifier != field->id)
        return 0;
    if (field->label != PROTOBUF_C_LABEL_REPEATED)
        return size_of_value(field, member, 0);
    const void *values = *(const void *const *)member;
    size_t bytes = heap_size_of_block(values);
    for (size_t i = 0; values && i < *(const size_t *)quantifier; i++)
        bytes += size_of_value(field, values, i);
    return bytes;
}

/* NOLINTNEXTLINE(misc-no-recursion): as deep as the message */
size_t heap_size_of_message(const ProtobufCMessage *message)
{
    if (!message)
        return 0;
    size_t bytes = heap_size_of_block(message) + heap_size_of_block(message->unknown_fields);

    for (unsigned i = 0; i < message->descriptor->n_fields; i++)
        bytes += size_of_field(message, &message->descriptor->fields[i]);
    for (unsigned i = 0; i < message->n_unknown_fields; i++)
        bytes += heap_size_of_block(message->unknown_fields[i].data);
    return bytes;
}
