#include "daemon/base/channel.h"

#include <utlist.h>

#include "proto/base/limits.h"
#include "proto/base/memory.h"

#define READ_BYTES (16 * KIB)
#define MAX_UNSENT_BYTES (4 * MIB)

static uv_prepare_t before_polling;
static struct channel *unflushed; /* the channels that have output to write */

static void on_allocate(uv_handle_t *handle, size_t suggested, uv_buf_t *room);
static void on_read(uv_stream_t *stream, ssize_t bytes, const uv_buf_t *room);
static void take_frames(struct channel *channel);
static void flush_all(uv_prepare_t *handle);
static void flush(struct channel *channel);
static void on_written(uv_write_t *write, int status);

static uv_stream_t *stream_of(struct channel *channel)
{
    return (uv_stream_t *)&channel->pipe;
}

static bool is_closing(struct channel *channel)
{
    return uv_is_closing((uv_handle_t *)&channel->pipe);
}

static uv_buf_t content_of(const struct buffer *buffer)
{
    return (uv_buf_t){buffer->data ? (char *)buffer->data + buffer->start : NULL,
                      buffer->end - buffer->start};
}

static void free_if_empty(struct buffer *buffer)
{
    if (buffer->start == buffer->end)
        buffer_free(buffer);
}

size_t channel_count_unsent(const struct channel *channel)
{
    return content_of(&channel->output).len + content_of(&channel->in_flight).len;
}

static bool is_backed_up(const struct channel *channel)
{
    return channel_count_unsent(channel) > MAX_UNSENT_BYTES;
}

static void report_size(struct channel *channel)
{
    if (channel->kind->on_resized && !is_closing(channel))
        channel->kind->on_resized(channel, channel->input.capacity + channel->output.capacity +
                                               channel->in_flight.capacity);
}

void channel_init(struct channel *channel, const struct channel_kind *kind)
{
    if (!before_polling.loop) {
        uv_prepare_init(uv_default_loop(), &before_polling);
        uv_prepare_start(&before_polling, flush_all);
    }
    *channel = (struct channel){.kind = kind};
    uv_pipe_init(uv_default_loop(), &channel->pipe, 0);
}

/* ---- Reading: libuv calls on_allocate() and on_read(), which calls take_frames() ---- */

void channel_start(struct channel *channel)
{
    uv_read_start(stream_of(channel), on_allocate, on_read);
}

void channel_stop(struct channel *channel)
{
    uv_read_stop(stream_of(channel));
}

static void on_allocate(uv_handle_t *handle, size_t suggested, uv_buf_t *room)
{
    struct buffer *input = &CONTAINER_OF(handle, struct channel, pipe)->input;

    (void)suggested;
    if (!buffer_reserve(input, READ_BYTES))
        must(NULL);
    *room = (uv_buf_t){(char *)input->data + input->end, input->capacity - input->end};
}

static void on_read(uv_stream_t *stream, ssize_t bytes, const uv_buf_t *room)
{
    struct channel *channel = CONTAINER_OF(stream, struct channel, pipe);

    if (bytes < 0) {
        channel_end(channel, NULL);
        return;
    }
    channel->input.end += (size_t)bytes;
    take_frames(channel);
    if ((size_t)bytes < room->len && !channel->paused && !is_closing(channel) &&
        channel->kind->on_drained)
        channel->kind->on_drained(channel);
    report_size(channel);
}

static void take_frames(struct channel *channel)
{
    const struct channel_kind *kind = channel->kind;
    struct wire frame;
    struct error error;

    while (!is_closing(channel)) {
        if (is_backed_up(channel)) {
            channel->paused = true;
            channel_stop(channel);
            return;
        }
        if (!frame_take(&channel->input, kind->max_bytes, &frame, &error) ||
            (frame.at && !kind->on_frame(channel, frame, &error)))
            channel_end(channel, &error);
        if (!frame.at)
            break;
    }
    free_if_empty(&channel->input);
}

/* Reads again if the channel was paused and the peer has caught up. */
static void resume(struct channel *channel)
{
    if (!channel->paused || is_closing(channel) || is_backed_up(channel))
        return;
    channel->paused = false;
    channel_start(channel);
    take_frames(channel);
}

/* ---- Writing ----
 *
 * 1. channel_send() appends to the output, and queues the channel.
 * 2. flush_all() runs before the loop polls, and calls flush() for each queued channel.
 * 3. flush() writes what the pipe takes at once, and leaves the rest to libuv.
 * 4. on_written() follows when libuv has written that, and flushes what was sent meanwhile. */

void channel_send(struct channel *channel, const ProtobufCMessage *message)
{
    if (is_closing(channel))
        return;
    if (!frame_append(&channel->output, message))
        must(NULL);
    if (!channel->queued)
        DL_APPEND(unflushed, channel);
    channel->queued = true;
}

static void unqueue(struct channel *channel)
{
    if (channel->queued)
        DL_DELETE(unflushed, channel);
    channel->queued = false;
}

static void flush_all(uv_prepare_t *handle)
{
    (void)handle;
    while (unflushed) {
        struct channel *channel = unflushed;
        unqueue(channel);
        flush(channel);
        resume(channel);
        report_size(channel);
    }
}

static void flush(struct channel *channel)
{
    uv_buf_t bytes = content_of(&channel->output);

    if (bytes.len == 0 || channel->in_flight.data)
        return;
    int written = uv_try_write(stream_of(channel), &bytes, 1);
    if (written != UV_EAGAIN)
        channel->output.start += written < 0 ? bytes.len : (size_t)written;
    bytes = content_of(&channel->output);
    if (bytes.len > 0 &&
        uv_write(&channel->write, stream_of(channel), &bytes, 1, on_written) == 0) {
        channel->in_flight = channel->output;
        channel->output = (struct buffer){0};
    }
    free_if_empty(&channel->output);
}

/* A failed write needs no handling, because the next read finds that the peer is gone. */
static void on_written(uv_write_t *write, int status)
{
    struct channel *channel = CONTAINER_OF(write, struct channel, write);

    (void)status;
    buffer_free(&channel->in_flight);
    if (!is_closing(channel))
        flush(channel);
    resume(channel);
    report_size(channel);
}

/* ---- Closing ---- */

void channel_end(struct channel *channel, const struct error *error)
{
    channel->kind->on_end(channel, error);
    channel_close(channel);
}

static void on_closed(uv_handle_t *handle)
{
    struct channel *channel = CONTAINER_OF(handle, struct channel, pipe);

    buffer_free(&channel->input);
    buffer_free(&channel->output);
    channel->kind->on_closed(channel);
}

void channel_close(struct channel *channel)
{
    if (is_closing(channel))
        return;
    unqueue(channel);
    flush(channel);
    uv_close((uv_handle_t *)&channel->pipe, on_closed);
}
