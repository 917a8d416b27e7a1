#include "client/formats/cudnn_record.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "client/formats/recent.h"

static const char *copy_text(struct cudnn_record *record, const char *text, size_t length)
{
    char *copy = record->text + record->text_bytes;

    if (length >= sizeof record->text - record->text_bytes) {
        record->is_too_long = true;
        return "";
    }
    memcpy(copy, text, length);
    copy[length] = '\0';
    record->text_bytes += length + 1;
    return copy;
}

static void append(struct cudnn_record *record, struct field field)
{
    record->is_too_long |= record->field_count + 1 == CUDNN_RECORD_MAX_FIELDS;
    if (record->is_too_long)
        return;
    record->fields[record->field_count++] = field;
    record->fields[record->field_count].depth = 0;
}

void cudnn_record_start(struct cudnn_record *record, size_t line, const char *function)
{
    record->line = line;
    record->process = record->thread = 0;
    record->is_too_long = false;
    record->field_count = record->text_bytes = 0;
    append(record, (struct field){0, copy_text(record, function, strlen(function)), "", ""});
}

/* A value without its semicolon was cut short, and reads as empty. */
void cudnn_record_add_field(struct cudnn_record *record, const char *text)
{
    size_t depth = strspn(text, " \t");
    const char *name = text + depth;
    const char *type = strstr(name, "type=");
    const char *value = type ? strstr(type, " val=") : NULL;
    const char *end = value ? strchr(value, ';') : NULL;
    struct field field = {(int)depth, copy_text(record, name, strcspn(name, ":")), "", ""};

    if (type)
        field.type = copy_text(record, type + 5, strcspn(type + 5, ":;"));
    if (end)
        field.value = copy_text(record, value + 5, (size_t)(end - value - 5));
    if (depth > 0)
        append(record, field);
}

void cudnn_record_set_thread(struct cudnn_record *record, const char *text)
{
    char process[32] = "";
    char thread[32] = "";

    sscanf(text, "Process=%31[^;]; Thread=%31[^;]", process, thread);
    record->process = recent_key(process, 0);
    record->thread = recent_key(thread, record->process);
}

const struct field *field_next(const struct field *parent, const struct field *after)
{
    if (!parent)
        return NULL;
    const struct field *next = (after ? after : parent) + 1;
    while (after && next->depth > after->depth)
        next++;
    return next->depth > parent->depth ? next : NULL;
}

const struct field *field_find(const struct field *parent, const char *name)
{
    const struct field *field = field_next(parent, NULL);

    while (field && strcmp(field->name, name) != 0)
        field = field_next(parent, field);
    return field;
}

bool field_is(const struct field *field, const char *type)
{
    return field && strcmp(field->type, type) == 0;
}

bool field_number(const struct field *field, int64_t *value)
{
    char *end;

    if (field_is(field, "bool")) {
        *value = strcmp(field->value, "true") == 0;
        return true;
    }
    if (!field)
        return false;
    const char *parenthesis = strrchr(field->value, '(');
    const char *digits = parenthesis ? parenthesis + 1 : field->value;
    *value = strtoll(digits, &end, 10);
    return end > digits && *end == (parenthesis ? ')' : '\0');
}

int field_numbers(const struct field *field, int capacity, int64_t *values)
{
    const char *at = field ? field->value : "";
    int count = 0;

    while (*at == (count ? ',' : '[') && count < capacity) {
        char *end;
        values[count++] = strtoll(at + 1, &end, 10);
        if (end == at + 1)
            return -1;
        at = end;
    }
    return *at == ']' ? count : -1;
}

uint64_t field_key(const struct field *field)
{
    uint64_t key = recent_key(field->type, 0);

    for (const struct field *each = field + 1; each->depth > field->depth; each++)
        key = recent_key(each->value, recent_key(each->name, key));
    return key;
}
