#include "daemon/serve/requests/fast_path.h"

#include "daemon/cache/counts.h"
#include "daemon/cache/response_cache.h"
#include "daemon/db/peers/notices.h"
#include "proto/base/limits.h"

/* The fields of Request and Response, and of Query. */
#define VERSION_TAG WIRE_TAG(1, WIRE_NUMBER)
#define ID_TAG WIRE_TAG(2, WIRE_NUMBER)
#define QUERY_TAG WIRE_TAG(3, WIRE_BYTES)
#define POSITION_TAG WIRE_TAG(5, WIRE_NUMBER)
#define PROBLEM_TAG WIRE_TAG(1, WIRE_BYTES)
#define DEADLINE_TAG WIRE_TAG(5, WIRE_NUMBER)

#define HEAD_BYTES (3 * (1 + WIRE_MAX_NUMBER_BYTES))
#define MAX_ANSWER_BYTES (8 * MIB) /* of all the problems together */

struct asked {
    uint64_t id;
    struct wire manner;
    size_t count;
    struct wire problems[MAX_BATCH];
    const struct memo *memos[MAX_BATCH];
    uint8_t manner_bytes[MEMO_MAX_MANNER_BYTES];
};

static bool read_query(struct wire query, struct asked *asked)
{
    uint8_t *end = asked->manner_bytes;
    struct wire_field field;

    asked->count = 0;
    for (const uint8_t *start = query.at; wire_next(&query, &field); start = query.at) {
        size_t bytes = (size_t)(query.at - start);
        if (field.tag == PROBLEM_TAG && asked->count < MAX_BATCH)
            asked->problems[asked->count++] = field.bytes;
        else if (field.tag == PROBLEM_TAG ||
                 bytes > sizeof asked->manner_bytes - (size_t)(end - asked->manner_bytes))
            return false;
        else if (field.tag != DEADLINE_TAG)
            end = mempcpy(end, start, bytes);
    }
    asked->manner = (struct wire){asked->manner_bytes, end};
    return query.at == query.end && asked->count > 0;
}

static bool read_request(struct wire frame, struct asked *asked)
{
    struct wire query = {0};
    uint64_t version = 0;

    asked->id = 0;
    for (struct wire_field field; wire_next(&frame, &field);) {
        if (field.tag == VERSION_TAG)
            version = field.value;
        else if (field.tag == ID_TAG)
            asked->id = field.value;
        else if (field.tag == QUERY_TAG && !query.at)
            query = field.bytes;
        else
            return false;
    }
    return frame.at == frame.end && version == PROTOCOL_VERSION && query.at &&
           read_query(query, asked);
}

static bool find_memos(struct asked *asked, size_t *bytes)
{
    struct memo_key key = memos_key(asked->manner);

    *bytes = 0;
    for (size_t i = 0; i < asked->count; i++) {
        key.problem = asked->problems[i];
        asked->memos[i] = memos_find(&key);
        if (!asked->memos[i])
            return false;
        *bytes += FRAME_HEADER_BYTES + HEAD_BYTES + asked->memos[i]->body_bytes;
    }
    return *bytes <= MAX_ANSWER_BYTES;
}

static uint8_t *put_response(uint8_t *frame, uint64_t id, size_t position, const struct memo *memo)
{
    uint8_t *end = wire_put_field(frame + FRAME_HEADER_BYTES, VERSION_TAG, PROTOCOL_VERSION);

    end = wire_put_field(wire_put_field(end, ID_TAG, id), POSITION_TAG, position);
    end = mempcpy(end, memo->bytes, memo->body_bytes);
    frame_put_header(frame, (size_t)(end - frame) - FRAME_HEADER_BYTES);
    return end;
}

bool express_answer(struct channel *channel, struct wire frame)
{
    static struct asked asked;
    size_t bytes;

    notices_follow();
    if (!read_request(frame, &asked) || !find_memos(&asked, &bytes))
        return false;
    uint8_t *end = channel_make_room(channel, bytes);
    for (size_t i = 0; i < asked.count; i++) {
        const struct memo *memo = asked.memos[i];
        end = put_response(end, asked.id, i + 1, memo);
        index_touch(memo->slot);
        if (memo->is_counted)
            counts_hit(memo->slot->entry->environment, memo->slot, memo->has_plan);
    }
    channel_send_room(channel, end);
    return true;
}

/* A client that packs its fields in another order than protobuf-c always goes the long way. */
void express_learn(struct slot *slot, const Pretune__Query *query, size_t index,
                   const Pretune__Response *body, bool has_plan)
{
    const char *problem = query->problems[index];
    uint8_t packed[MEMO_MAX_MANNER_BYTES];
    Pretune__Query manner = *query;

    manner.n_problems = manner.deadline_ms = 0;
    if (query->silent || query->n_efforts > 0 || query->n_generations > 0 ||
        pretune__query__get_packed_size(&manner) > sizeof packed)
        return;
    struct memo_key key =
        memos_key((struct wire){packed, packed + pretune__query__pack(&manner, packed)});
    key.problem = wire_of((ProtobufCBinaryData){strlen(problem), (uint8_t *)problem});
    memos_add(slot, &key, body, !query->uncounted, has_plan);
}
