/* These functions and macros allocate memory, and abort the process if there is none. They are for
 * the executables only: the libraries run inside other people's programs, and must report the
 * failure. The caller frees every result with free(). */
#pragma once

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "proto/base/text.h"

/* Returns its argument, and aborts if that is NULL. */
static inline void *must(void *allocated)
{
    if (!allocated) {
        fputs("pretune: out of memory\n", stderr);
        abort();
    }
    return allocated;
}

/* These return zeroed memory. An array has one spare element, so `count` may be 0. */
#define NEW_ARRAY(type, count) ((type *)must(calloc((count) + 1, sizeof(type))))
#define NEW(type) ((type *)must(calloc(1, sizeof(type))))

/* Grows an array of `count` elements by one, and evaluates to the new element. */
#define APPEND(array, count)                                                             \
    (*((array) = must(reallocarray((array), (count) + 1, sizeof(__typeof__(*(array))))), \
       &(array)[(count)++]))

static inline char *must_strdup(const char *text)
{
    return must(strdup(text));
}

/* Returns a copy that is safe to show on a terminal, as text_add_printable() makes it. */
static inline char *must_printable(const char *raw)
{
    size_t size = 4 * strlen(raw) + 1;
    struct text text = text_on(must(malloc(size)), size);

    text_add_printable(&text, raw);
    return text.data;
}

__attribute__((format(printf, 1, 2))) static inline char *must_format(const char *format, ...)
{
    va_list arguments;
    char *text;

    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    return must(length < 0 ? NULL : text);
}
