/* A stream of frames, read as the daemon reads requests and reports, and as a client reads
 * responses. */
#include "proto/wire/frame.h"
#include "client/lib/answer.h"
#include "proto/base/limits.h"
#include "proto/wire/message.h"
#include "proto/worker.pb-c.h"
#include "tests/fuzz/fuzz.h"

static void check_repacking(const ProtobufCMessageDescriptor *type, struct wire frame)
{
    struct error error = {STATUS_OK, ""};
    ProtobufCMessage *message = message_unpack(type, frame, MAX_REQUEST_FIELDS, &error);

    if (!message) {
        HOLDS(error.status == STATUS_INVALID && *error.message);
        return;
    }
    ProtobufCBinaryData first = message_pack(message);
    ProtobufCMessage *again = message_unpack(type, wire_of(first), SIZE_MAX, &error);
    HOLDS(again);
    ProtobufCBinaryData second = message_pack(again);
    HOLDS(first.len == second.len && memcmp(first.data, second.data, first.len) == 0);
    free(first.data);
    free(second.data);
    message_free(message);
    message_free(again);
}

static void check_answer(struct wire frame)
{
    struct error error;
    Pretune__Response *response =
        message_unpack(&pretune__response__descriptor, frame, SIZE_MAX, &error);
    pretune_answer *answer = response ? answer_from_response(response, &error) : NULL;

    for (size_t i = 0; answer && i < answer->candidate_count; i++)
        HOLDS(answer->candidates[i]->algo && answer->candidates[i]->knob_count <= MAX_KNOBS);
    pretune_answer_free(answer);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    struct buffer buffer = {(uint8_t *)data, 0, bytes, bytes};
    struct error error;

    for (struct wire frame; frame_take(&buffer, MAX_REQUEST_BYTES, &frame, &error) && frame.at;) {
        /* A copy ends where the frame does, so that reading past it is caught. */
        size_t length = wire_length(frame);
        uint8_t *copy = memcpy(must(malloc(length ? length : 1)), frame.at, length);
        frame = (struct wire){copy, copy + length};
        check_repacking(&pretune__request__descriptor, frame);
        check_repacking(&pretune__report__descriptor, frame);
        check_answer(frame);
        free(copy);
    }
    return 0;
}
