#include "proto/wire/stream.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <unistd.h>

#include "proto/base/clock.h"
#include "proto/base/limits.h"
#include "proto/wire/message.h"

#define READ_BYTES (64 * KIB)
#define POLLING_US 60
#define WAITS_AFTER_VAIN_POLLING 32

static bool await(int fd, short events, int64_t deadline_ms, struct error *error)
{
    struct pollfd watched = {.fd = fd, .events = events};

    for (;;) {
        int64_t left_ms = deadline_ms - clock_ms();
        if (left_ms < 0)
            return fail(error, STATUS_TIMEOUT, "the daemon did not answer in time");
        int ready = poll(&watched, 1, (int)MIN(left_ms, INT_MAX - 1) + 1);
        if (ready > 0)
            return true;
        if (ready < 0 && errno != EINTR)
            return fail(error, STATUS_FAILED, "cannot wait for the daemon: %m");
    }
}

bool stream_send(struct stream *stream, const ProtobufCMessage *message, int64_t deadline_ms,
                 struct error *error)
{
    struct buffer output = {0};
    bool ok = frame_append(&output, message) || fail(error, STATUS_SHORTAGE, "out of memory");

    while (ok && output.start < output.end) {
        ssize_t sent = send(stream->fd, output.data + output.start, output.end - output.start,
                            MSG_NOSIGNAL | MSG_DONTWAIT);
        if (sent >= 0)
            output.start += (size_t)sent;
        else if (errno == EAGAIN || errno == EINTR)
            ok = await(stream->fd, POLLOUT, deadline_ms, error);
        else
            ok = fail(error, STATUS_NO_DAEMON, "the connection to the daemon broke: %m");
    }
    buffer_free(&output);
    return ok;
}

/* Appends what has arrived to the input, and returns what recv() does. */
static ssize_t take_bytes(struct stream *stream)
{
    struct buffer *input = &stream->input;
    ssize_t got =
        recv(stream->fd, input->data + input->end, input->capacity - input->end, MSG_DONTWAIT);

    input->end += (size_t)MAX(got, 0);
    return got;
}

/* Spins on the socket for up to POLLING_US, and returns whether bytes came. A hit is answered
 * sooner than a thread can go to sleep and wake. Polling in vain only takes time from the peer, so
 * after that the next waits sleep at once. */
static bool poll_briefly(struct stream *stream)
{
    if (stream->waits_without_polling > 0) {
        stream->waits_without_polling--;
        return false;
    }
    for (double until_us = clock_us() + POLLING_US; clock_us() < until_us;)
        if (take_bytes(stream) > 0)
            return true;
    stream->waits_without_polling = WAITS_AFTER_VAIN_POLLING;
    return false;
}

static bool read_more(struct stream *stream, int64_t deadline_ms, struct error *error)
{
    if (!buffer_reserve(&stream->input, READ_BYTES))
        return fail(error, STATUS_SHORTAGE, "out of memory");
    if (poll_briefly(stream))
        return true;
    if (!await(stream->fd, POLLIN, deadline_ms, error))
        return false;
    ssize_t got = take_bytes(stream);
    return got > 0 || (got < 0 && (errno == EAGAIN || errno == EINTR)) ||
           fail(error, STATUS_NO_DAEMON, "the daemon closed the connection");
}

void *stream_receive(struct stream *stream, const ProtobufCMessageDescriptor *type,
                     int64_t deadline_ms, struct error *error)
{
    struct wire body;
    bool ok;

    while ((ok = frame_take(&stream->input, MAX_RESPONSE_BYTES, &body, error)) && !body.at)
        if (!read_more(stream, deadline_ms, error))
            return NULL;
    void *message = ok ? message_unpack(type, body, SIZE_MAX, error) : NULL;
    if (!message)
        error_set(error, STATUS_FAILED, NOT_OUR_PROTOCOL "%s", error->message);
    return message;
}

void stream_close(struct stream *stream)
{
    if (stream->fd >= 0)
        close(stream->fd);
    stream->fd = -1;
    buffer_free(&stream->input);
}
