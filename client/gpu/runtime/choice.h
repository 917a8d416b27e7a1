/* A choice is one way to run a problem: an algo of some family, with its knobs. It is the part
 * of a candidate that a backend needs, as a plain value that owns nothing and may be copied. Its
 * knobs are always sorted by name, so that equal choices compare equal. */
#pragma once

#include "proto/base/error.h"
#include "proto/base/limits.h"

struct knob {
    char name[32];
    int64_t value;
};

struct choice {
    int64_t algo_id;
    size_t knob_count;
    struct knob knobs[MAX_KNOBS];
    size_t state_bytes;
    uint64_t state[8];
    uint32_t notes;
    uint64_t workspace_bytes;
};

/* Adds the knob or changes it. Returns false if there is no room, or its name is too long. */
bool choice_set_knob(struct choice *choice, const char *name, int64_t value);

/* Returns the knob's value, or `fallback` if the choice does not set it. */
int64_t choice_knob(const struct choice *choice, const char *name, int64_t fallback);

/* Copies a family's opaque state, such as a cublasLtMatmulAlgo_t. Returns false if it does not
 * fit. */
bool choice_set_state(struct choice *choice, const void *state, size_t bytes);

/* Returns false if the candidate's knobs or its state do not fit. */
bool choice_from_message(const Pretune__Candidate *message, struct choice *choice);

/* A candidate with a choice's algo id, knobs, state, notes and workspace. It points into itself and
 * into the choice, so it is not to be copied. */
struct choice_message {
    Pretune__Candidate candidate;
    Pretune__Knob knobs[MAX_KNOBS];
    Pretune__Knob *knob_list[MAX_KNOBS];
};
Pretune__Candidate *choice_to_message(const struct choice *choice, const char *family,
                                      struct choice_message *message);

/* Compares only the algo ids and the knobs. */
bool choice_same(const struct choice *a, const struct choice *b);
