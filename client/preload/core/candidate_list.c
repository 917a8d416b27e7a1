#include "client/preload/core/candidate_list.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "client/preload/core/trace.h"
#include "proto/families/family_table.h"

/* A cuBLASLt algo is eight 64-bit words. Other tools read JSON's numbers as doubles, so each is
 * written as two 32-bit halves. */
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

static json_t *describe(const Pretune__Candidate *c)
{
    json_t *knobs = json_object();

    for (size_t k = 0; k < c->n_knobs; k++)
        json_object_set_new(knobs, c->knobs[k]->name, json_integer(c->knobs[k]->value));
    return json_pack("{ss sI so sI sI so* so*}", "algo", c->algo, "algo_id", (json_int_t)c->algo_id,
                     "knobs", knobs, "notes", (json_int_t)c->notes, "workspace_bytes",
                     (json_int_t)c->workspace_bytes, "time_us",
                     c->time_us > 0 ? json_real(c->time_us) : NULL, "state",
                     describe_state(c->state));
}

static json_t *describe_replacement(const Pretune__Candidate *c)
{
    json_t *described = describe(c);

    json_object_update_new(described, json_pack("{ss sI}", "family", c->family, "family_version",
                                                (json_int_t)family_version_of(c)));
    return described;
}

json_t *candidate_list_to_json(const Pretune__Answer *answer)
{
    json_t *choices = json_array();

    for (size_t i = 0; answer && i < MIN(answer->entry->n_candidates, MAX_LISTED_CANDIDATES); i++)
        json_array_append_new(choices, describe(answer->entry->candidates[i]));
    for (size_t i = 0; answer && i < answer->n_replacements; i++)
        if (answer->replacements[i]->candidate)
            json_object_set_new(json_array_get(choices, answer->replacements[i]->replaces),
                                "replacement",
                                describe_replacement(answer->replacements[i]->candidate));
    return choices;
}

static bool read_item(json_t *described, struct listed_candidate *candidate)
{
    uint32_t words[2 * COUNT_OF(candidate->choice.state)];
    json_int_t numbers[3];
    json_t *state = NULL;
    json_t *knobs;
    json_t *value;
    const char *name;

    *candidate = (struct listed_candidate){0};
    if (json_unpack(described, "{sI sI sI so s?F s?o}", "algo_id", &numbers[0], "notes",
                    &numbers[1], "workspace_bytes", &numbers[2], "knobs", &knobs, "time_us",
                    &candidate->time_us, "state", &state) != 0 ||
        json_array_size(state) > COUNT_OF(words))
        return false;
    const char *algo = json_string_value(json_object_get(described, "algo"));
    snprintf(candidate->algo, sizeof candidate->algo, "%s", algo ? algo : "");
    candidate->choice.algo_id = numbers[0];
    candidate->choice.notes = (uint32_t)numbers[1];
    candidate->choice.workspace_bytes = (uint64_t)numbers[2];
    json_object_foreach (knobs, name, value) {
        if (!json_is_integer(value) ||
            !choice_set_knob(&candidate->choice, name, json_integer_value(value)))
            return false;
    }
    for (size_t i = 0; i < json_array_size(state); i++)
        words[i] = (uint32_t)json_integer_value(json_array_get(state, i));
    return choice_set_state(&candidate->choice, words, json_array_size(state) * sizeof words[0]);
}

static ProtobufCBinaryData copy_of(ProtobufCBinaryData data)
{
    uint8_t *copy = data.len > 0 ? malloc(data.len) : NULL;

    return copy ? (ProtobufCBinaryData){data.len, memcpy(copy, data.data, data.len)}
                : (ProtobufCBinaryData){0};
}

static void find_replacement_plan(const Pretune__Answer *answer,
                                  struct listed_replacement *replacement)
{
    for (size_t i = 0; i < answer->n_replacements && !replacement->plan.data; i++) {
        const Pretune__Replacement *sent = answer->replacements[i];
        struct choice choice;
        if (sent->candidate && sent->plan && plan_is_intact(sent->plan) &&
            strcmp(sent->candidate->family, replacement->family) == 0 &&
            choice_from_message(sent->candidate, &choice) &&
            choice_same(&choice, &replacement->choice))
            replacement->plan = copy_of(sent->plan->data);
    }
}

/* Returns NULL if there is none, or it is malformed. */
static struct listed_replacement *read_replacement(json_t *described, const Pretune__Answer *answer)
{
    struct listed_replacement *replacement;
    struct listed_candidate item;
    const char *family;
    const char *algo;
    json_int_t version;

    if (!described || !read_item(described, &item) ||
        json_unpack(described, "{ss ss sI}", "family", &family, "algo", &algo, "family_version",
                    &version) != 0 ||
        !(replacement = malloc(sizeof *replacement)))
        return NULL;
    *replacement = (struct listed_replacement){
        .family_version = (uint32_t)version, .choice = item.choice, .time_us = item.time_us};
    snprintf(replacement->family, sizeof replacement->family, "%s", family);
    snprintf(replacement->algo, sizeof replacement->algo, "%s", algo);
    if (answer)
        find_replacement_plan(answer, replacement);
    return replacement;
}

static void find_plan(const Pretune__Entry *entry, const char *graph,
                      struct listed_candidate *candidate)
{
    for (size_t i = 0; i < entry->n_plans && !candidate->plan.data; i++) {
        const Pretune__Plan *plan = entry->plans[i];
        struct choice owner;
        if (plan->candidate >= entry->n_candidates || plan->data.len == 0 ||
            strcmp(plan->graph, graph) != 0 ||
            !choice_from_message(entry->candidates[plan->candidate], &owner) ||
            !choice_same(&owner, &candidate->choice))
            continue;
        if (!plan_is_intact(plan)) {
            trace_step_aside(entry->problem, REASON_PLAN_REFUSED, "the stored plan is damaged");
            continue;
        }
        candidate->plan = copy_of(plan->data);
    }
}

void candidate_list_from_json(const json_t *choices, const Pretune__Answer *answer,
                              const char *graph, struct candidate_list *list)
{
    size_t count = MIN(json_array_size(choices), MAX_LISTED_CANDIDATES);

    *list = (struct candidate_list){.items = calloc(count + 1, sizeof *list->items)};
    for (size_t i = 0; list->items && i < count; i++) {
        struct listed_candidate *candidate = &list->items[list->count];
        if (!read_item(json_array_get(choices, i), candidate))
            continue;
        if (answer)
            find_plan(answer->entry, graph, candidate);
        candidate->replacement =
            read_replacement(json_object_get(json_array_get(choices, i), "replacement"), answer);
        list->count++;
    }
}

struct listed_candidate *candidate_list_find(const struct candidate_list *list,
                                             const struct choice *choice)
{
    for (size_t i = 0; i < list->count; i++)
        if (choice_same(&list->items[i].choice, choice))
            return &list->items[i];
    return NULL;
}

const Pretune__Candidate *candidate_list_remove_banned(struct candidate_list *list,
                                                       const struct bans *bans, const char *family)
{
    const Pretune__Candidate *first = NULL;
    size_t left = 0;

    for (size_t i = 0; i < list->count; i++) {
        const Pretune__Candidate *ban = bans_find(bans, family, &list->items[i].choice);
        const struct listed_replacement *replacement = list->items[i].replacement;
        if (replacement && bans_find(bans, replacement->family, &replacement->choice))
            candidate_list_drop_replacement(&list->items[i]);
        if (ban)
            candidate_list_free_item(&list->items[i]);
        else
            list->items[left++] = list->items[i];
        first = first ? first : ban;
    }
    list->count = left;
    return first;
}

/* Moves the items from `index` on back by one. */
static bool make_room(struct candidate_list *list, size_t index)
{
    struct listed_candidate *items = list->count < MAX_LISTED_CANDIDATES
                                         ? reallocarray(list->items, list->count + 1, sizeof *items)
                                         : NULL;

    if (!items)
        return false;
    list->items = items;
    memmove(&items[index + 1], &items[index], (list->count++ - index) * sizeof *items);
    return true;
}

bool candidate_list_prepend(struct candidate_list *list, const struct listed_candidate *candidate)
{
    struct listed_replacement *replacement = malloc(sizeof *replacement);

    if (!replacement || !make_room(list, 0)) {
        free(replacement);
        return false;
    }
    *replacement = *candidate->replacement;
    list->items[0] = *candidate;
    list->items[0].replacement = replacement;
    return true;
}

bool candidate_list_repeat_plain(struct candidate_list *list, size_t index)
{
    if (!make_room(list, index))
        return false;
    list->items[index + 1].plan = copy_of(list->items[index].plan);
    list->items[index + 1].replacement = NULL;
    return true;
}

void candidate_list_drop_replacement(struct listed_candidate *candidate)
{
    if (candidate->replacement)
        free(candidate->replacement->plan.data);
    free(candidate->replacement);
    candidate->replacement = NULL;
}

void candidate_list_free_item(struct listed_candidate *candidate)
{
    candidate_list_drop_replacement(candidate);
    free(candidate->plan.data);
}

void candidate_list_free(struct candidate_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        candidate_list_free_item(&list->items[i]);
    free(list->items);
    *list = (struct candidate_list){0};
}
