/* A stream of frames, read as the daemon reads requests and reports, and as a client reads
 * responses. */
#include "proto/wire/frame.h"
#include "client/lib/answer.h"
#include "daemon/serve/requests/fast_path.h"
#include "proto/base/limits.h"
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

/* The library's own reader of answers must see what protobuf-c sees. */
static void compare(const pretune_answer *answer, const Pretune__Entry *entry)
{
    HOLDS(strcmp(answer->problem, entry->problem) == 0 &&
          answer->candidate_count == entry->n_candidates);
    for (size_t i = 0; i < entry->n_candidates; i++) {
        const pretune_candidate *ours = answer->candidates[i];
        const Pretune__Candidate *theirs = entry->candidates[i];
        HOLDS(strcmp(ours->algo, theirs->algo) == 0 && ours->algo_id == theirs->algo_id &&
              ours->workspace_bytes == theirs->workspace_bytes && ours->notes == theirs->notes &&
              ours->knob_count == theirs->n_knobs && ours->state_bytes == theirs->state.len);
        for (size_t k = 0; k < theirs->n_knobs; k++)
            HOLDS(strcmp(ours->knobs[k].name, theirs->knobs[k]->name) == 0 &&
                  ours->knobs[k].value == theirs->knobs[k]->value);
    }
}

static pretune_answer *read_answer(struct wire frame)
{
    struct packed_reply reply;
    struct error error;

    return reply_read(frame, &reply, &error) ? answer_from_reply(&reply, &error) : NULL;
}

static void check_answer(struct wire frame)
{
    struct error error;
    Pretune__Response *response =
        message_unpack(&pretune__response__descriptor, frame, SIZE_MAX, &error);

    pretune_answer_free(read_answer(frame));
    /* A daemon's frame has each field once, so they are compared on such a one. */
    pretune_answer *answer = response ? answer_from_response(response, &error) : NULL;
    if (answer && answer_entry(answer))
        compare(answer, answer_entry(answer));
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
        HOLDS(!express_answer(NULL, frame));
        check_repacking(&pretune__request__descriptor, frame);
        check_repacking(&pretune__report__descriptor, frame);
        check_answer(frame);
        free(copy);
    }
    return 0;
}
