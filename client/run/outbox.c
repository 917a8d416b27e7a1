#include "client/run/outbox.h"

#include <stdio.h>
#include <string.h>

#include "proto/wire/message.h"

void outbox_open(struct outbox *outbox, const pretune_client *daemon)
{
    if (daemon && daemon->socket_path) {
        snprintf(outbox->socket_path, sizeof outbox->socket_path, "%s", daemon->socket_path);
        outbox->is_free = true;
    }
}

static bool take(struct outbox *outbox)
{
    return atomic_exchange(&outbox->is_free, false);
}

/* A frame counts only once it is whole, since a process may be killed at any point. */
bool outbox_add(struct outbox *outbox, const pretune_client *daemon, Pretune__Request *request)
{
    if (!daemon->socket_path || strcmp(daemon->socket_path, outbox->socket_path) != 0 ||
        !take(outbox))
        return false;
    size_t start = outbox->used_bytes;
    size_t body_bytes = pretune__request__get_packed_size(request);
    size_t end = start + FRAME_HEADER_BYTES + body_bytes;
    if (end <= OUTBOX_BYTES) {
        frame_put_header(outbox->frames + start, body_bytes);
        pretune__request__pack(request, outbox->frames + start + FRAME_HEADER_BYTES);
        outbox->used_bytes = end;
    }
    outbox->is_free = true;
    return end <= OUTBOX_BYTES;
}

static struct buffer remove_frames(struct outbox *outbox)
{
    size_t bytes = atomic_exchange(&outbox->used_bytes, 0);
    struct buffer frames = {0};

    if (bytes > 0 && bytes <= OUTBOX_BYTES && buffer_reserve(&frames, bytes)) {
        memcpy(frames.data, outbox->frames, bytes);
        frames.end = bytes;
    }
    return frames;
}

/* Sends the frames as requests, and frees them. */
static bool send_frames(struct buffer frames, pretune_client *daemon)
{
    struct error error;
    struct wire body;
    bool ok = true;

    while (ok && frame_take(&frames, OUTBOX_BYTES, &body, &error) && body.at) {
        Pretune__Request *request =
            message_unpack(&pretune__request__descriptor, body, MAX_REQUEST_FIELDS, &error);
        ok = request && client_notify(daemon, request, &error);
        message_free(request);
    }
    buffer_free(&frames);
    return ok;
}

void outbox_send(struct outbox *outbox, pretune_client *daemon)
{
    if (outbox->used_bytes == 0 || !take(outbox))
        return;
    struct buffer frames = remove_frames(outbox);
    outbox->is_free = true;
    if (!send_frames(frames, daemon))
        take(outbox);
}

/* If the outbox cannot be taken, it is closed already, or a process has died while adding to it. */
void outbox_close(struct outbox *outbox, pretune_client *daemon)
{
    take(outbox);
    send_frames(remove_frames(outbox), daemon);
}
