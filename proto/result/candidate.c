#include "proto/result/candidate.h"

#include <string.h>
#include <strings.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

static const char *const effort_names[] = {NULL, "heuristic", "quick", "exhaustive"};
static const char *const outcome_names[] = {"ranked",   "deferred", "no_memory",
                                            "rejected", "banned",   "excluded"};

static int index_of(const char *const *names, size_t count, const char *name)
{
    for (size_t i = 0; i < count; i++)
        if (names[i] && strcasecmp(names[i], name) == 0)
            return (int)i;
    return -1;
}

static const char *name_at(const char *const *names, size_t count, size_t index)
{
    return index < count && names[index] ? names[index] : "unknown";
}

const char *note_name(uint32_t bit)
{
    static const char *const names[] = {
        "nondeterministic", "tf32", "down_convert", "reduced_precision", "split_k",
        "tensor_core",      "fft",  "winograd",     "runtime_compiled",
    };

    return name_at(names, COUNT_OF(names), (size_t)__builtin_ffs((int)bit) - 1);
}

const char *effort_name(Pretune__Effort effort)
{
    return name_at(effort_names, COUNT_OF(effort_names), (size_t)effort);
}

int effort_from_name(const char *name)
{
    return index_of(effort_names, COUNT_OF(effort_names), name);
}

const char *outcome_name(Pretune__Outcome outcome)
{
    return name_at(outcome_names, COUNT_OF(outcome_names), (size_t)outcome);
}

int outcome_from_name(const char *name)
{
    return index_of(outcome_names, COUNT_OF(outcome_names), name);
}

bool candidate_same(const Pretune__Candidate *a, const Pretune__Candidate *b)
{
    if (a->algo_id != b->algo_id || a->n_knobs != b->n_knobs || strcmp(a->family, b->family) != 0)
        return false;
    for (size_t i = 0; i < a->n_knobs; i++)
        if (a->knobs[i]->value != b->knobs[i]->value ||
            strcmp(a->knobs[i]->name, b->knobs[i]->name) != 0)
            return false;
    return true;
}

const Pretune__Knob *candidate_knob(const Pretune__Candidate *candidate, const char *name)
{
    for (size_t i = 0; i < candidate->n_knobs; i++)
        if (strcmp(candidate->knobs[i]->name, name) == 0)
            return candidate->knobs[i];
    return NULL;
}

static bool has_knobs(const Pretune__Candidate *candidate, const Pretune__Candidate *pattern)
{
    for (size_t i = 0; i < pattern->n_knobs; i++) {
        const Pretune__Knob *knob = candidate_knob(candidate, pattern->knobs[i]->name);
        if (!knob || knob->value != pattern->knobs[i]->value)
            return false;
    }
    return true;
}

bool candidate_matches(const Pretune__Candidate *candidate, const Pretune__Candidate *pattern)
{
    return candidate->algo_id == pattern->algo_id &&
           strcmp(candidate->family, pattern->family) == 0 && has_knobs(candidate, pattern);
}

void plan_set_data(Pretune__Plan *plan, ProtobufCBinaryData data)
{
    plan->data = data;
    plan->checksum = XXH3_64bits(data.data, data.len);
}

bool plan_is_intact(const Pretune__Plan *plan)
{
    return plan->checksum == XXH3_64bits(plan->data.data, plan->data.len);
}

bool constraints_allow(const Pretune__Constraints *constraints, Pretune__Library library,
                       uint32_t notes, uint64_t workspace_bytes)
{
    uint32_t excluded =
        constraints->excluded_notes | (constraints->allow_down_convert ? 0 : NOTE_DOWN_CONVERT);

    return !(notes & excluded) &&
           (constraints->libraries ? constraints->libraries & library
                                   : library != PRETUNE__LIBRARY__CUBLAS) &&
           (!constraints->has_workspace_limit ||
            workspace_bytes <= constraints->workspace_limit_bytes);
}

bool constraints_allow_candidate(const Pretune__Constraints *constraints,
                                 const Pretune__Candidate *candidate)
{
    return constraints_allow(constraints, candidate->library, candidate->notes,
                             candidate->workspace_bytes);
}

const Pretune__Candidate *entry_best(const Pretune__Entry *entry,
                                     const Pretune__Constraints *constraints)
{
    for (size_t i = 0; i < entry->n_candidates; i++)
        if (entry->candidates[i]->outcome == OUTCOME_RANKED &&
            constraints_allow_candidate(constraints, entry->candidates[i]))
            return entry->candidates[i];
    return NULL;
}

const Pretune__Candidate *entry_heuristic(const Pretune__Entry *entry,
                                          const Pretune__Constraints *constraints)
{
    const Pretune__Candidate *first = NULL;

    for (size_t i = 0; i < entry->n_candidates; i++) {
        const Pretune__Candidate *c = entry->candidates[i];
        if (c->library_rank > 0 && c->time_us > 0 && constraints_allow_candidate(constraints, c) &&
            (!first || c->library_rank < first->library_rank))
            first = c;
    }
    return first;
}

double entry_gain(const Pretune__Entry *entry)
{
    static const Pretune__Constraints none = PRETUNE__CONSTRAINTS__INIT;
    const Pretune__Candidate *first = entry_heuristic(entry, &none);
    const Pretune__Candidate *best = entry_best(entry, &none);

    return first && best && best->time_us > 0 ? first->time_us / best->time_us : 0;
}
