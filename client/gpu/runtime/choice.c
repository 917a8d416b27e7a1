#include "client/gpu/runtime/choice.h"

#include <string.h>

bool choice_set_knob(struct choice *choice, const char *name, int64_t value)
{
    struct knob *end = choice->knobs + choice->knob_count;
    struct knob *at = choice->knobs;
    size_t length = strlen(name);

    while (at < end && strcmp(at->name, name) < 0)
        at++;
    if (at == end || strcmp(at->name, name) != 0) {
        if (choice->knob_count == MAX_KNOBS || length >= sizeof at->name)
            return false;
        memmove(at + 1, at, (size_t)(end - at) * sizeof *at);
        memcpy(at->name, name, length + 1);
        choice->knob_count++;
    }
    at->value = value;
    return true;
}

int64_t choice_knob(const struct choice *choice, const char *name, int64_t fallback)
{
    for (size_t i = 0; i < choice->knob_count; i++)
        if (strcmp(choice->knobs[i].name, name) == 0)
            return choice->knobs[i].value;
    return fallback;
}

bool choice_set_state(struct choice *choice, const void *state, size_t bytes)
{
    if (bytes > sizeof choice->state)
        return false;
    if (bytes > 0)
        memcpy(choice->state, state, bytes);
    choice->state_bytes = bytes;
    return true;
}

bool choice_same(const struct choice *a, const struct choice *b)
{
    if (a->algo_id != b->algo_id || a->knob_count != b->knob_count)
        return false;
    for (size_t i = 0; i < a->knob_count; i++)
        if (a->knobs[i].value != b->knobs[i].value ||
            strcmp(a->knobs[i].name, b->knobs[i].name) != 0)
            return false;
    return true;
}

bool choice_from_message(const Pretune__Candidate *message, struct choice *choice)
{
    *choice = (struct choice){
        .algo_id = message->algo_id,
        .notes = message->notes,
        .workspace_bytes = message->workspace_bytes,
    };
    for (size_t i = 0; i < message->n_knobs; i++)
        if (!choice_set_knob(choice, message->knobs[i]->name, message->knobs[i]->value))
            return false;
    return choice_set_state(choice, message->state.data, message->state.len);
}

Pretune__Candidate *choice_to_message(const struct choice *choice, const char *family,
                                      struct choice_message *message)
{
    Pretune__Candidate *candidate = &message->candidate;

    pretune__candidate__init(candidate);
    for (size_t i = 0; i < choice->knob_count; i++) {
        pretune__knob__init(&message->knobs[i]);
        message->knobs[i].name = (char *)choice->knobs[i].name;
        message->knobs[i].value = choice->knobs[i].value;
        message->knob_list[i] = &message->knobs[i];
    }
    candidate->family = (char *)family;
    candidate->algo_id = choice->algo_id;
    candidate->n_knobs = choice->knob_count;
    candidate->knobs = message->knob_list;
    candidate->state = (ProtobufCBinaryData){choice->state_bytes, (uint8_t *)choice->state};
    candidate->workspace_bytes = choice->workspace_bytes;
    candidate->notes = choice->notes;
    return candidate;
}
