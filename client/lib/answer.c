#include "client/lib/answer.h"

#include <assert.h>
#include <stdlib.h>

#include "proto/base/limits.h"
#include "proto/result/candidate.h"
#include "proto/wire/frame.h"

/* Public constants go over the wire as they are. */
#define SAME(public, wire) static_assert((int)(public) == (int)(wire), #public)
SAME(PRETUNE_MISS, STATUS_MISS);
SAME(PRETUNE_BAD_VERSION, STATUS_BAD_VERSION);
SAME(PRETUNE_MODE_BACKGROUND, PRETUNE__MODE__BACKGROUND);
SAME(PRETUNE_EFFORT_EXHAUSTIVE, PRETUNE__EFFORT__EXHAUSTIVE);
SAME(PRETUNE_NOTE_NONDETERMINISTIC, PRETUNE__NOTE__NONDETERMINISTIC);
SAME(PRETUNE_NOTE_TF32, PRETUNE__NOTE__TF32);
SAME(PRETUNE_NOTE_RUNTIME_COMPILED, PRETUNE__NOTE__RUNTIME_COMPILED);
SAME(PRETUNE_LIBRARY_BUILTIN, PRETUNE__LIBRARY__BUILTIN);

/* The numbers are the fields' in proto/pretune.proto. */
#define NUMBER(number) WIRE_TAG(number, WIRE_NUMBER)
#define FIXED(number) WIRE_TAG(number, WIRE_FIXED64)
#define BYTES(number) WIRE_TAG(number, WIRE_BYTES)
#define MAX_CANDIDATES 65536

struct held_candidate {
    pretune_candidate view;
    pretune_knob knobs[MAX_KNOBS];
    uint64_t state[8]; /* aligned as a cublasLtMatmulAlgo_t */
};

/* One allocation. The candidates are followed by the pointers to them, and by the packed entry. */
struct answer {
    pretune_answer view; /* first, so that the two pointers convert */
    pretune_environment environment;
    Pretune__Entry *entry; /* once it is asked for */
    struct wire packed;
    char *texts; /* where the next one goes */
    bool is_malformed;
    struct held_candidate candidates[];
};

void pretune_answer_free(pretune_answer *answer)
{
    if (answer)
        message_free(((struct answer *)answer)->entry);
    free(answer);
}

const Pretune__Entry *answer_entry(const pretune_answer *answer)
{
    struct answer *whole = (struct answer *)answer;
    struct error ignored;

    if (!whole->entry)
        whole->entry =
            message_unpack(&pretune__entry__descriptor, whole->packed, SIZE_MAX, &ignored);
    return whole->entry;
}

/* There is room: in the packed entry, each text has at least two bytes before it. */
static const char *text_of(struct answer *answer, struct wire bytes)
{
    char *text = answer->texts;

    answer->texts = mempcpy(text, bytes.at, wire_length(bytes));
    *answer->texts++ = '\0';
    return text;
}

static const void *data_of(struct wire bytes, size_t *length)
{
    *length = wire_length(bytes);
    return *length ? bytes.at : NULL;
}

static void expect_end(struct answer *answer, struct wire rest)
{
    answer->is_malformed |= rest.at != rest.end;
}

static pretune_knob read_knob(struct answer *answer, struct wire wire)
{
    pretune_knob knob = {"", 0};

    for (struct wire_field field; wire_next(&wire, &field);) {
        if (field.tag == BYTES(1))
            knob.name = text_of(answer, field.bytes);
        else if (field.tag == NUMBER(2))
            knob.value = (int64_t)(field.value >> 1 ^ -(field.value & 1));
    }
    expect_end(answer, wire);
    return knob;
}

static void read_candidate(struct answer *answer, struct wire wire, struct held_candidate *held)
{
    pretune_candidate *c = &held->view;

    *c = (pretune_candidate){.family = "", .algo = "", .knobs = held->knobs};
    for (struct wire_field field; wire_next(&wire, &field);) {
        answer->is_malformed |= field.tag == BYTES(3) && c->knob_count == MAX_KNOBS;
        if (field.tag == BYTES(3) && c->knob_count < MAX_KNOBS)
            held->knobs[c->knob_count++] = read_knob(answer, field.bytes);
        else if (field.tag == BYTES(1))
            c->family = text_of(answer, field.bytes);
        else if (field.tag == NUMBER(2))
            c->algo_id = (int64_t)field.value;
        else if (field.tag == BYTES(4))
            c->algo = text_of(answer, field.bytes);
        else if (field.tag == BYTES(5))
            c->state = data_of(field.bytes, &c->state_bytes);
        else if (field.tag == NUMBER(6))
            c->library = (uint32_t)field.value;
        else if (field.tag == NUMBER(7))
            c->workspace_bytes = field.value;
        else if (field.tag == NUMBER(8))
            c->notes = (uint32_t)field.value;
        else if (field.tag == FIXED(9))
            c->time_us = wire_double(&field);
        else if (field.tag == FIXED(10))
            c->spread = wire_double(&field);
        else if (field.tag == NUMBER(16))
            c->pinned = field.value;
        else if (field.tag == BYTES(17))
            c->kernel_cache = data_of(field.bytes, &c->kernel_cache_bytes);
    }
    expect_end(answer, wire);
    if (c->state && c->state_bytes <= sizeof held->state)
        c->state = memcpy(held->state, c->state, c->state_bytes);
}

static void read_environment(struct answer *answer, struct wire wire)
{
    pretune_environment *e = &answer->environment;

    *e = (pretune_environment){
        .gpu = "", .cudnn_id = "", .cublaslt_id = "", .cudnn_version = "", .cublaslt_version = ""};
    for (struct wire_field field; wire_next(&wire, &field);) {
        if (field.tag == BYTES(1))
            e->gpu = text_of(answer, field.bytes);
        else if (field.tag == NUMBER(2))
            e->compute_capability = (uint32_t)field.value;
        else if (field.tag == NUMBER(3))
            e->sm_count = (uint32_t)field.value;
        else if (field.tag == NUMBER(4))
            e->profile = field.value;
        else if (field.tag == BYTES(5))
            e->cudnn_id = text_of(answer, field.bytes);
        else if (field.tag == BYTES(6))
            e->cublaslt_id = text_of(answer, field.bytes);
        else if (field.tag == BYTES(7))
            e->cudnn_version = text_of(answer, field.bytes);
        else if (field.tag == BYTES(8))
            e->cublaslt_version = text_of(answer, field.bytes);
    }
    expect_end(answer, wire);
    answer->view.environment = e;
}

static void read_plan(struct answer *answer, struct wire wire)
{
    pretune_candidate *first = &answer->candidates[0].view;
    Pretune__Plan plan = PRETUNE__PLAN__INIT;
    bool is_canonical = true;

    for (struct wire_field field; wire_next(&wire, &field);) {
        if (field.tag == BYTES(2))
            is_canonical = wire_length(field.bytes) == 0;
        else if (field.tag == BYTES(3))
            plan.data.data = (uint8_t *)data_of(field.bytes, &plan.data.len);
        else if (field.tag == FIXED(4))
            plan.checksum = field.value;
        else if (field.tag == NUMBER(5))
            plan.is_kernel_cache = field.value != 0;
    }
    expect_end(answer, wire);
    /* libpretune-gpu runs the canonical graph, which a plan for another would not fit. */
    if (!is_canonical || !plan_is_intact(&plan))
        return;
    *(plan.is_kernel_cache ? &first->kernel_cache : &answer->view.plan) = plan.data.data;
    *(plan.is_kernel_cache ? &first->kernel_cache_bytes : &answer->view.plan_bytes) = plan.data.len;
}

static void read_entry(struct answer *answer, const pretune_candidate **order)
{
    pretune_answer *view = &answer->view;
    struct wire wire = answer->packed;
    struct wire plan = {0};

    for (struct wire_field field; wire_next(&wire, &field);) {
        if (field.tag == BYTES(1)) {
            view->type = text_of(answer, field.bytes);
        } else if (field.tag == BYTES(2)) {
            view->problem = text_of(answer, field.bytes);
        } else if (field.tag == BYTES(3)) {
            read_environment(answer, field.bytes);
        } else if (field.tag == NUMBER(4)) {
            view->effort = (pretune_effort)field.value;
        } else if (field.tag == NUMBER(5)) {
            view->measured = field.value;
        } else if (field.tag == NUMBER(6)) {
            view->verified = field.value;
        } else if (field.tag == NUMBER(7)) {
            view->exhaustive = field.value;
        } else if (field.tag == BYTES(8)) {
            struct held_candidate *held = &answer->candidates[view->candidate_count];
            read_candidate(answer, field.bytes, held);
            order[view->candidate_count++] = &held->view;
        } else if (field.tag == BYTES(9) && !plan.at) {
            plan = field.bytes;
        } else if (field.tag == NUMBER(12)) {
            view->noisy = field.value;
        }
    }
    expect_end(answer, wire);
    if (plan.at)
        read_plan(answer, plan);
}

static size_t count_candidates(struct wire entry)
{
    size_t count = 0;

    for (struct wire_field field; wire_next(&entry, &field);)
        count += field.tag == BYTES(8);
    return count;
}

static struct answer *answer_of_entry(struct wire entry, size_t count)
{
    size_t bytes = wire_length(entry);
    struct answer *answer = malloc(
        sizeof *answer + count * (sizeof answer->candidates[0] + sizeof(void *)) + 2 * bytes);

    if (!answer)
        return NULL;
    const pretune_candidate **order = (void *)&answer->candidates[count];
    uint8_t *packed = memcpy((void *)&order[count], entry.at, bytes);
    answer->view = (pretune_answer){.type = "", .problem = "", .candidates = order};
    answer->entry = NULL;
    answer->packed = (struct wire){packed, packed + bytes};
    answer->texts = (char *)packed + bytes;
    answer->is_malformed = false;
    read_entry(answer, order);
    return answer;
}

pretune_answer *answer_from_reply(const struct packed_reply *reply, struct error *error)
{
    struct wire wire = reply->answer;
    struct wire entry = {0};
    bool cached = false;

    if (!reply_check(reply, error))
        return NULL;
    for (struct wire_field field; wire_next(&wire, &field);) {
        if (field.tag == BYTES(1))
            entry = field.bytes;
        else if (field.tag == NUMBER(2))
            cached = field.value;
    }
    size_t count = count_candidates(entry);
    bool is_whole = wire.at == wire.end && entry.at && count > 0 && count <= MAX_CANDIDATES;
    struct answer *answer = is_whole ? answer_of_entry(entry, count) : NULL;
    if (answer && answer->view.environment && !answer->is_malformed) {
        answer->view.cached = cached;
        return &answer->view;
    }
    if (is_whole && !answer)
        error_set(error, STATUS_SHORTAGE, "out of memory");
    else
        error_set(error, STATUS_FAILED, "the daemon's answer is incomplete");
    free(answer);
    return NULL;
}

pretune_answer *answer_from_response(Pretune__Response *response, struct error *error)
{
    ProtobufCBinaryData packed = message_pack(&response->base);
    pretune_answer *answer = NULL;
    struct packed_reply reply;

    if (!packed.data)
        error_set(error, STATUS_SHORTAGE, "out of memory");
    else if (reply_read(wire_of(packed), &reply, error))
        answer = answer_from_reply(&reply, error);
    free(packed.data);
    message_free(response);
    return answer;
}
