/* This module is how functions say why they have failed. An error is a status and a sentence that
 * names the thing, the cause and the way out. It lives in the caller's memory, and needs no
 * freeing.
 *
 * By convention, a function that takes a `struct error *` sets it whenever it returns false or
 * NULL. */
#pragma once

#include <stdbool.h>

#include "proto/pretune.pb-c.h"

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))
#define CONTAINER_OF(pointer, type, field) \
    ((type *)(void *)((char *)(pointer)-offsetof(type, field)))

#define STATUS_OK PRETUNE__STATUS__OK
#define STATUS_MISS PRETUNE__STATUS__MISS
#define STATUS_PENDING PRETUNE__STATUS__PENDING
#define STATUS_TIMEOUT PRETUNE__STATUS__TIMEOUT
#define STATUS_INVALID PRETUNE__STATUS__INVALID
#define STATUS_UNSUPPORTED PRETUNE__STATUS__UNSUPPORTED
#define STATUS_SHORTAGE PRETUNE__STATUS__SHORTAGE
#define STATUS_DENIED PRETUNE__STATUS__DENIED
#define STATUS_FAILED PRETUNE__STATUS__FAILED
#define STATUS_NO_DAEMON PRETUNE__STATUS__NO_DAEMON
#define STATUS_BAD_VERSION PRETUNE__STATUS__BAD_VERSION

struct error {
    Pretune__Status status;
    char message[768];
};

/* Formats the message, and replaces each byte that is not printable ASCII with '?'. The arguments
 * may include error->message itself. */
void error_set(struct error *error, Pretune__Status status, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* Sets the error and evaluates to false, for `return fail(error, STATUS_INVALID, "...")`. */
#define fail(...) (error_set(__VA_ARGS__), false)
