#include "proto/stream.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

#include "proto/limits.h"

#define READ_BYTES (64 * KIB)
#define SPIN_US 60
#define MAX_SPIN_PAUSE 511

double clock_us(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e6 + (double)now.tv_nsec / 1e3;
}

int64_t clock_ms(void)
{
    return (int64_t)(clock_us() / 1e3);
}

int64_t clock_coarse_ms(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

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

/* As recv(), without waiting. */
static ssize_t take_bytes(struct stream *stream)
{
    struct buffer *input = &stream->input;
    ssize_t got =
        recv(stream->fd, input->data + input->end, input->capacity - input->end, MSG_DONTWAIT);

    input->end += (size_t)MAX(got, 0);
    return got;
}

/* Each spin in vain multiplies the number of waits that go without one by eight, so that a busy
 * machine pays next to nothing. */
static bool spin(struct stream *stream)
{
    if (!stream->spins || stream->spins_skipped++ < stream->spin_pause)
        return false;
    double until_us = clock_us() + SPIN_US;
    bool has_bytes = false;
    bool is_in_time = true;
    while (!has_bytes && is_in_time) {
        has_bytes = take_bytes(stream) > 0;
        is_in_time = clock_us() < until_us;
    }
    stream->spins_skipped = 0;
    stream->spin_pause =
        is_in_time ? stream->spin_pause / 8 : MIN(8 * stream->spin_pause + 7, MAX_SPIN_PAUSE);
    return has_bytes;
}

static bool read_more(struct stream *stream, int64_t deadline_ms, struct error *error)
{
    if (!buffer_reserve(&stream->input, READ_BYTES))
        return fail(error, STATUS_SHORTAGE, "out of memory");
    if (spin(stream))
        return true;
    if (!await(stream->fd, POLLIN, deadline_ms, error))
        return false;
    ssize_t got = take_bytes(stream);
    return got > 0 || (got < 0 && (errno == EAGAIN || errno == EINTR)) ||
           fail(error, STATUS_NO_DAEMON, "the daemon closed the connection");
}

bool stream_receive_frame(struct stream *stream, int64_t deadline_ms, struct wire *body,
                          struct error *error)
{
    do {
        if (!frame_take(&stream->input, MAX_RESPONSE_BYTES, body, error))
            return fail(error, STATUS_FAILED, NOT_OUR_PROTOCOL "%s", error->message);
    } while (!body->at && read_more(stream, deadline_ms, error));
    return body->at;
}

void *stream_receive(struct stream *stream, const ProtobufCMessageDescriptor *type,
                     int64_t deadline_ms, struct error *error)
{
    struct wire body;

    if (!stream_receive_frame(stream, deadline_ms, &body, error))
        return NULL;
    void *message = message_unpack(type, body, SIZE_MAX, error);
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
