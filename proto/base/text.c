#include "proto/base/text.h"

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "proto/base/error.h"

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
    for (int i = 0; i < count; i++)
        text_add(text, "%.*s%" PRId64, i > 0, &separator, values[i]);
}

static bool is_printable(uint32_t code)
{
    static const struct {
        uint32_t first, last;
    } unprintable[] = {
        {0, 0x1f},        {0x7f, 0x9f},     {0x2028, 0x202e},
        {0x2066, 0x2069}, {0xd800, 0xdfff}, {0x110000, UINT32_MAX},
    };

    for (size_t i = 0; i < COUNT_OF(unprintable); i++)
        if (code >= unprintable[i].first && code <= unprintable[i].last)
            return false;
    return true;
}

size_t text_printable_bytes(const char *text)
{
    static const uint32_t least_code[] = {0, 0, 0x80, 0x800, 0x10000}; /* by length */
    const unsigned char *bytes = (const unsigned char *)text;

    if (*bytes < 0xc0 || *bytes >= 0xf8)
        return *bytes >= ' ' && *bytes <= '~';
    size_t length = *bytes >= 0xf0 ? 4 : *bytes >= 0xe0 ? 3 : 2;
    uint32_t code = *bytes & 0x7fU >> length;
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (bytes[i] & 0x3fU);
    }
    return code >= least_code[length] && is_printable(code) ? length : 0;
}

void text_add_printable(struct text *text, const char *raw)
{
    while (*raw) {
        size_t length = text_printable_bytes(raw);
        if (length > 0)
            text_add(text, "%.*s", (int)length, raw);
        else
            text_add(text, "\\x%02x", (unsigned char)*raw);
        raw += length > 0 ? length : 1;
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
