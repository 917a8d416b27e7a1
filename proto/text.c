#include "proto/text.h"

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "proto/error.h"

#define DIGITS "0123456789"

struct text text_on(char *data, size_t size)
{
    data[0] = '\0';
    return (struct text){.data = data, .size = size};
}

void text_add(struct text *text, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text->data + text->length, text->size - text->length, format, arguments);
    va_end(arguments);
    text->length += strlen(text->data + text->length);
}

void text_add_count(struct text *text, uint64_t count, const char *one, const char *many)
{
    text_add(text, "%" PRIu64 " %s", count, count == 1 ? one : many);
}

void text_add_numbers(struct text *text, const int64_t *values, int count, char separator)
{
    for (int i = 0; i < count; i++) {
        if (i > 0)
            text_add(text, "%c", separator);
        text_add(text, "%" PRId64, values[i]);
    }
}

struct size_text text_size(uint64_t bytes)
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    struct size_text size;
    double value = (double)bytes;
    size_t unit = 0;

    for (; value >= 1024; unit++)
        value /= 1024;
    snprintf(size.text, sizeof size.text, "%.*f %s", unit > 0, value, units[unit]);
    return size;
}

bool text_read_number(const char *text, uint64_t max, uint64_t *value)
{
    if (!*text || text[strspn(text, DIGITS)])
        return false;
    errno = 0;
    *value = strtoull(text, NULL, 10);
    return errno == 0 && *value <= max;
}

bool text_read_size(const char *text, uint64_t *bytes)
{
    static const struct {
        const char *name;
        double bytes;
    } units[] = {
        {"", 1},       {"b", 1},        {"k", 0x1p10},   {"kib", 0x1p10}, {"kb", 1e3},
        {"m", 0x1p20}, {"mib", 0x1p20}, {"mb", 1e6},     {"g", 0x1p30},   {"gib", 0x1p30},
        {"gb", 1e9},   {"t", 0x1p40},   {"tib", 0x1p40}, {"tb", 1e12},
    };
    char *unit;
    double value = strtod(text, &unit);

    if (unit == text || unit != text + strspn(text, DIGITS "."))
        return false;
    unit += strspn(unit, " ");
    for (size_t i = 0; i < COUNT_OF(units); i++) {
        if (strcasecmp(unit, units[i].name) == 0 && value * units[i].bytes < 0x1p63) {
            *bytes = (uint64_t)(value * units[i].bytes);
            return true;
        }
    }
    return false;
}
