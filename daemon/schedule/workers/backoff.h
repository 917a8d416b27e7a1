/* Pauses between the starts of a worker that keeps failing to start. Requests meanwhile get its
 * last error at once. */
#pragma once

#include "proto/base/error.h"

/* All zeros at first. */
struct backoff {
    unsigned failures; /* in a row */
    unsigned era;
    int64_t until_ms;
    struct error last;
};

bool backoff_allows(const struct backoff *backoff, struct error *error);

/* `failure` is NULL after a start that went well. */
void backoff_note(struct backoff *backoff, const struct error *failure);

/* That of the workers of one GPU with one set of libraries. It lives as long as the daemon. */
struct backoff *backoff_of(const void *gpu_queue, const void *libraries);

/* Ends every pause, for when the cause may have been mended. */
void backoff_forget_all(void);
