#include "client/lib/reply.h"

#include <sys/param.h>

#include "proto/wire/frame.h"

bool reply_read(struct wire frame, struct packed_reply *reply, struct error *error)
{
    struct wire_field field;

    *reply = (struct packed_reply){.frame = frame};
    while (wire_next(&frame, &field)) {
        if (field.tag == WIRE_TAG(2, WIRE_NUMBER))
            reply->id = field.value;
        else if (field.tag == WIRE_TAG(3, WIRE_NUMBER))
            reply->status = (Pretune__Status)field.value;
        else if (field.tag == WIRE_TAG(4, WIRE_BYTES))
            reply->message = field.bytes;
        else if (field.tag == WIRE_TAG(5, WIRE_NUMBER))
            reply->position = (uint32_t)field.value;
        else if (field.tag == WIRE_TAG(6, WIRE_BYTES))
            reply->answer = field.bytes;
    }
    return frame.at == frame.end ||
           fail(error, STATUS_FAILED, NOT_OUR_PROTOCOL "a frame does not hold a response");
}

bool reply_check(const struct packed_reply *reply, struct error *error)
{
    return reply->status == STATUS_OK ||
           fail(error, reply->status, "%.*s",
                (int)MIN(wire_length(reply->message), sizeof error->message),
                reply->message.at ? (const char *)reply->message.at : "");
}

Pretune__Response *reply_unpack(const struct packed_reply *reply, struct error *error)
{
    Pretune__Response *response =
        message_unpack(&pretune__response__descriptor, reply->frame, SIZE_MAX, error);

    if (!response)
        error_set(error, STATUS_FAILED, NOT_OUR_PROTOCOL "%s", error->message);
    return response;
}
