#include "proto/base/error.h"

#include <stdarg.h>
#include <stdio.h>

void error_set(struct error *error, Pretune__Status status, const char *format, ...)
{
    struct error made;
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(made.message, sizeof made.message, format, arguments);
    va_end(arguments);

    /* Messages quote input, and go into protobuf strings, JSON and terminals. */
    for (char *c = made.message; *c; c++)
        if ((unsigned char)*c < ' ' || (unsigned char)*c > '~')
            *c = '?';
    made.status = status;
    *error = made;
}
