#include "proto/wire/stream.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

#include "proto/base/clock.h"
#include "proto/base/limits.h"

#define READ_BYTES (64 * KIB)
#define SPIN_US 60
#define NAP_US 10000
#define LONGEST_NAP_US 25000 /* the kernel rounds a nap up to its ticks */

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

void stream_make_eager(struct stream *stream)
{
    struct timeval nap = {.tv_usec = NAP_US};

    stream->is_eager = setsockopt(stream->fd, SOL_SOCKET, SO_RCVTIMEO, &nap, sizeof nap) == 0;
}

/* As recv(). */
static ssize_t take_bytes(struct stream *stream, int flags)
{
    struct buffer *input = &stream->input;
    ssize_t got = recv(stream->fd, input->data + input->end, input->capacity - input->end, flags);

    input->end += (size_t)MAX(got, 0);
    return got;
}

static bool spin(struct stream *stream, double until_us)
{
    bool has_bytes = false;
    bool is_in_time = true;

    /* A peer that shares our core often answers before we look, which says nothing for spinning. */
    if (take_bytes(stream, MSG_DONTWAIT) > 0)
        return true;
    while (!has_bytes && is_in_time) {
        has_bytes = take_bytes(stream, MSG_DONTWAIT) > 0;
        is_in_time = clock_us() < until_us;
    }
    pace_note_spin(&stream->pace, is_in_time);
    return has_bytes;
}

/* Linux wakes a thread that naps in recv() as soon as the peer reads the request, so its core is
 * up when the answer comes. poll() spares the peer that work. */
static bool read_eagerly(struct stream *stream, double now_us, int64_t deadline_ms)
{
    if (!stream->is_eager || !pace_is_prompt(&stream->pace))
        return false;
    if (pace_take_spin(&stream->pace) && spin(stream, now_us + SPIN_US))
        return true;
    return now_us + LONGEST_NAP_US < 1e3 * (double)deadline_ms && take_bytes(stream, 0) > 0;
}

static bool read_patiently(struct stream *stream, int64_t deadline_ms, struct error *error)
{
    if (!await(stream->fd, POLLIN, deadline_ms, error))
        return false;
    ssize_t got = take_bytes(stream, MSG_DONTWAIT);
    return got > 0 || (got < 0 && (errno == EAGAIN || errno == EINTR)) ||
           fail(error, STATUS_NO_DAEMON, "the daemon closed the connection");
}

static bool read_more(struct stream *stream, int64_t deadline_ms, struct error *error)
{
    if (!buffer_reserve(&stream->input, READ_BYTES))
        return fail(error, STATUS_SHORTAGE, "out of memory");
    double began_us = clock_us();
    bool ok =
        read_eagerly(stream, began_us, deadline_ms) || read_patiently(stream, deadline_ms, error);
    pace_note_wait(&stream->pace, clock_us() - began_us);
    return ok;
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
