/* A response whose body is still packed. */
#ifndef CLIENT_LIB_REPLY_H
#define CLIENT_LIB_REPLY_H

#include "proto/base/error.h"
#include "proto/wire/wire.h"

/* It points into the frame, which lasts until its connection receives again or is given up. */
struct packed_reply {
    struct wire frame;
    uint64_t id;
    uint32_t position;
    Pretune__Status status;
    struct wire message;
    struct wire answer;
};

bool reply_read(struct wire frame, struct packed_reply *reply, struct error *error);

/* False, with the daemon's own words, unless its status is OK. */
bool reply_check(const struct packed_reply *reply, struct error *error);

/* The caller frees it. */
Pretune__Response *reply_unpack(const struct packed_reply *reply, struct error *error);

#endif
