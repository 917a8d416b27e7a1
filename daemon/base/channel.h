/* Frames over a libuv pipe, to a client or a worker. */
#pragma once

#include <stddef.h>
#include <uv.h>

#include "proto/wire/frame.h"

#define CONTAINER_OF(pointer, type, field) \
    ((type *)(void *)((char *)(pointer)-offsetof(type, field)))

struct channel;

struct channel_kind {
    size_t max_bytes;
    /* The frame is only borrowed. A failure ends the channel. */
    bool (*on_frame)(struct channel *channel, struct wire frame, struct error *error);
    /* Nothing more will arrive. `error` says what was wrong with the input, and is NULL if the peer
     * just left. The channel closes afterwards. */
    void (*on_end)(struct channel *channel, const struct error *error);
    /* Only now may the channel's memory go. */
    void (*on_closed)(struct channel *channel);
    /* All that has arrived is handled. May be NULL. */
    void (*on_drained)(struct channel *channel);
    /* Its buffers may have grown or shrunk. This may end any channel. May be NULL. */
    void (*on_resized)(struct channel *channel, size_t buffer_bytes);
};

struct channel {
    uv_pipe_t pipe;
    const struct channel_kind *kind;
    struct buffer input;
    struct buffer output;
    struct buffer in_flight;
    uv_write_t write;
    bool paused; /* the peer reads too slowly, so its requests wait */
    bool queued;
    struct channel *prev, *next;
};

/* Connect channel->pipe between these two. */
void channel_init(struct channel *channel, const struct channel_kind *kind);
void channel_start(struct channel *channel);

/* For on_drained(): reads nothing until channel_start(). */
void channel_stop(struct channel *channel);

/* What is sent in one turn of the loop leaves in one write. It never calls back. */
void channel_send(struct channel *channel, const ProtobufCMessage *message);

size_t channel_count_unsent(const struct channel *channel);

/* Calls on_end(), and closes. */
void channel_end(struct channel *channel, const struct error *error);

/* Sends what the socket takes at once. Closing twice is harmless. */
void channel_close(struct channel *channel);
