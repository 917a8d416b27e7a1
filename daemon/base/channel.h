/* A channel is the daemon's end of a connection to a client or to a worker. It cuts the bytes that
 * arrive on a libuv pipe into frames, and sends messages as frames.
 *
 * Sending never blocks: the output is buffered, and written before the loop polls again. While more
 * than 4 MiB are unsent, the channel takes no frames, so a peer that does not read its answers
 * cannot cause more of them.
 *
 * A channel owns its pipe and its buffers. Its owner embeds it in a struct that has to live until
 * on_closed(). All functions and callbacks run on the loop. */
#pragma once

#include <stddef.h>
#include <uv.h>

#include "proto/wire/frame.h"

struct channel;

/* The limit and the callbacks of all channels to one kind of peer. */
struct channel_kind {
    size_t max_bytes; /* of a frame that arrives */
    /* A frame has arrived, which the callback only borrows. A failure ends the channel. */
    bool (*on_frame)(struct channel *channel, struct wire frame, struct error *error);
    /* Nothing more will arrive. `error` says what was wrong with the input, and is NULL if the peer
     * just left. The channel closes afterwards. */
    void (*on_end)(struct channel *channel, const struct error *error);
    /* The pipe is closed, and the owner may free the channel. */
    void (*on_closed)(struct channel *channel);
    /* Optional. Everything that has arrived so far has been handled. */
    void (*on_drained)(struct channel *channel);
    /* Optional. The size of the buffers may have changed. The callback may end any channel. */
    void (*on_resized)(struct channel *channel, size_t buffer_bytes);
};

struct channel {
    uv_pipe_t pipe;
    const struct channel_kind *kind;
    struct buffer input;
    struct buffer output;
    struct buffer in_flight; /* output that libuv is writing */
    uv_write_t write;
    bool paused; /* the peer reads too slowly, so its requests wait */
    bool queued; /* it is in the list of channels that have output to write */
    struct channel *prev, *next;
};

/* Initializes the pipe. The owner then connects `channel->pipe`, and calls channel_start(). */
void channel_init(struct channel *channel, const struct channel_kind *kind);

/* These start and stop reading. The owner may stop it only from on_drained(). */
void channel_start(struct channel *channel);
void channel_stop(struct channel *channel);

/* Packs the message into the output, unless the channel is closing. It calls no callback. All that
 * is sent in one iteration of the loop leaves in one write. */
void channel_send(struct channel *channel, const ProtobufCMessage *message);

/* Returns the number of bytes that have been sent but not yet written to the pipe. */
size_t channel_count_unsent(const struct channel *channel);

/* Calls on_end() with the error, which may be NULL, and closes the channel. */
void channel_end(struct channel *channel, const struct error *error);

/* Writes as much output as the pipe takes at once, and closes it without a call of on_end().
 * on_closed() follows later. Closing twice is harmless. */
void channel_close(struct channel *channel);
