#include "proto/stream.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

#include "proto/limits.h"

#define READ_BYTES (16 * KIB)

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

static bool read_more(struct stream *stream, int64_t deadline_ms, struct error *error)
{
    struct buffer *input = &stream->input;

    if (!buffer_reserve(input, READ_BYTES))
        return fail(error, STATUS_SHORTAGE, "out of memory");
    if (!await(stream->fd, POLLIN, deadline_ms, error))
        return false;
    ssize_t got =
        recv(stream->fd, input->data + input->end, input->capacity - input->end, MSG_DONTWAIT);
    if (got > 0)
        input->end += (size_t)got;
    else if (got == 0 || (errno != EAGAIN && errno != EINTR))
        return fail(error, STATUS_NO_DAEMON, "the daemon closed the connection");
    return true;
}

void *stream_receive(struct stream *stream, const ProtobufCMessageDescriptor *type,
                     int64_t deadline_ms, struct error *error)
{
    ProtobufCMessage *message;

    do {
        if (!frame_take(&stream->input, type, MAX_RESPONSE_BYTES, &message, error)) {
            error_set(error, STATUS_FAILED, "the peer does not speak pretune's protocol: %s",
                      error->message);
            return NULL;
        }
    } while (!message && read_more(stream, deadline_ms, error));
    return message;
}

void stream_close(struct stream *stream)
{
    if (stream->fd >= 0)
        close(stream->fd);
    stream->fd = -1;
    buffer_free(&stream->input);
}
