/* Choices on their way from the daemon, through the run's file, to a hook. */
#include <jansson.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "client/preload/core/lookup.h"
#include "client/preload/core/trace.h"
#include "proto/result/candidate.h"

/* A cuBLASLt algo is eight 64-bit words. Other tools read JSON's numbers as doubles, so it goes in
 * halves. */
static json_t *describe_state(ProtobufCBinaryData state)
{
    json_t *words = state.len ? json_array() : NULL;

    for (size_t at = 0; at + sizeof(uint32_t) <= state.len; at += sizeof(uint32_t)) {
        uint32_t word;
        memcpy(&word, state.data + at, sizeof word);
        json_array_append_new(words, json_integer(word));
    }
    return words;
}

json_t *picks_describe(const Pretune__Entry *entry)
{
    json_t *choices = json_array();

    for (size_t i = 0; entry && i < MIN(entry->n_candidates, MAX_PICKS); i++) {
        const Pretune__Candidate *c = entry->candidates[i];
        json_t *knobs = json_object();
        for (size_t k = 0; k < c->n_knobs; k++)
            json_object_set_new(knobs, c->knobs[k]->name, json_integer(c->knobs[k]->value));
        json_array_append_new(choices, json_pack("{ss sI so sI sI so* so*}", "algo", c->algo,
                                                 "algo_id", (json_int_t)c->algo_id, "knobs", knobs,
                                                 "notes", (json_int_t)c->notes, "workspace_bytes",
                                                 (json_int_t)c->workspace_bytes, "time_us",
                                                 c->time_us > 0 ? json_real(c->time_us) : NULL,
                                                 "state", describe_state(c->state)));
    }
    return choices;
}

static bool read_pick(json_t *described, struct pick *pick)
{
    uint32_t words[2 * COUNT_OF(pick->choice.state)];
    json_int_t numbers[3];
    json_t *state = NULL;
    json_t *knobs;
    json_t *value;
    const char *name;

    *pick = (struct pick){0};
    if (json_unpack(described, "{sI sI sI so s?F s?o}", "algo_id", &numbers[0], "notes",
                    &numbers[1], "workspace_bytes", &numbers[2], "knobs", &knobs, "time_us",
                    &pick->time_us, "state", &state) != 0 ||
        json_array_size(state) > COUNT_OF(words))
        return false;
    pick->choice.algo_id = numbers[0];
    pick->choice.notes = (uint32_t)numbers[1];
    pick->choice.workspace_bytes = (uint64_t)numbers[2];
    json_object_foreach (knobs, name, value) {
        if (!json_is_integer(value) ||
            !choice_set_knob(&pick->choice, name, json_integer_value(value)))
            return false;
    }
    for (size_t i = 0; i < json_array_size(state); i++)
        words[i] = (uint32_t)json_integer_value(json_array_get(state, i));
    return choice_set_state(&pick->choice, words, json_array_size(state) * sizeof words[0]);
}

static void find_plan(const Pretune__Entry *entry, const char *graph, struct pick *pick)
{
    for (size_t i = 0; i < entry->n_plans && !pick->plan.data; i++) {
        const Pretune__Plan *plan = entry->plans[i];
        struct choice owner;
        if (plan->candidate >= entry->n_candidates || plan->data.len == 0 ||
            strcmp(plan->graph, graph) != 0 ||
            !choice_from_message(entry->candidates[plan->candidate], &owner) ||
            !choice_same(&owner, &pick->choice))
            continue;
        if (!plan_is_intact(plan)) {
            trace_step_aside(entry->problem, REASON_PLAN_REFUSED, "the stored plan is damaged");
            continue;
        }
        uint8_t *copy = malloc(plan->data.len);
        if (copy)
            pick->plan = (ProtobufCBinaryData){plan->data.len,
                                               memcpy(copy, plan->data.data, plan->data.len)};
    }
}

void picks_read(const json_t *choices, const Pretune__Entry *entry, const char *graph,
                struct picks *picks)
{
    size_t count = MIN(json_array_size(choices), MAX_PICKS);

    *picks = (struct picks){.items = calloc(count + 1, sizeof *picks->items)};
    for (size_t i = 0; picks->items && i < count; i++) {
        struct pick *pick = &picks->items[picks->count];
        if (!read_pick(json_array_get(choices, i), pick))
            continue;
        if (entry)
            find_plan(entry, graph, pick);
        picks->count++;
    }
}

struct pick *picks_find(const struct picks *picks, const struct choice *choice)
{
    for (size_t i = 0; i < picks->count; i++)
        if (choice_same(&picks->items[i].choice, choice))
            return &picks->items[i];
    return NULL;
}

const Pretune__Candidate *picks_remove_banned(struct picks *picks, const struct bans *bans,
                                              const char *family)
{
    const Pretune__Candidate *first = NULL;
    size_t kept = 0;

    for (size_t i = 0; i < picks->count; i++) {
        const Pretune__Candidate *ban = bans_find(bans, family, &picks->items[i].choice);
        if (ban)
            free(picks->items[i].plan.data);
        else
            picks->items[kept++] = picks->items[i];
        first = first ? first : ban;
    }
    picks->count = kept;
    return first;
}

void picks_free(struct picks *picks)
{
    for (size_t i = 0; i < picks->count; i++)
        free(picks->items[i].plan.data);
    free(picks->items);
    *picks = (struct picks){0};
}
