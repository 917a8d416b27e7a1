/* A candidate is one way to run a problem, and an entry is the result of a search: the candidates
 * in their ranking, and their plans. Both are messages of proto/pretune.proto. This module has what
 * the daemon, the worker and the clients all need to name, compare and filter them. It allocates
 * nothing, and any thread may call it. */
#pragma once

#include "proto/base/error.h"

#define NOTE_NONDETERMINISTIC PRETUNE__NOTE__NONDETERMINISTIC
#define NOTE_TF32 PRETUNE__NOTE__TF32
#define NOTE_DOWN_CONVERT PRETUNE__NOTE__DOWN_CONVERT
#define NOTE_REDUCED_PRECISION PRETUNE__NOTE__REDUCED_PRECISION
#define NOTE_SPLIT_K PRETUNE__NOTE__SPLIT_K
#define NOTE_TENSOR_CORE PRETUNE__NOTE__TENSOR_CORE
#define NOTE_FFT PRETUNE__NOTE__FFT
#define NOTE_WINOGRAD PRETUNE__NOTE__WINOGRAD
#define NOTE_RUNTIME_COMPILED PRETUNE__NOTE__RUNTIME_COMPILED

#define OUTCOME_RANKED PRETUNE__OUTCOME__RANKED
#define OUTCOME_DEFERRED PRETUNE__OUTCOME__DEFERRED
#define OUTCOME_NO_MEMORY PRETUNE__OUTCOME__NO_MEMORY
#define OUTCOME_REJECTED PRETUNE__OUTCOME__REJECTED
#define OUTCOME_BANNED PRETUNE__OUTCOME__BANNED
#define OUTCOME_EXCLUDED PRETUNE__OUTCOME__EXCLUDED

#define EFFORT_HEURISTIC PRETUNE__EFFORT__HEURISTIC
#define EFFORT_QUICK PRETUNE__EFFORT__QUICK
#define EFFORT_EXHAUSTIVE PRETUNE__EFFORT__EXHAUSTIVE

/* These return the names that users see and the database holds, or "unknown". */
const char *note_name(uint32_t bit);
const char *effort_name(Pretune__Effort effort);
const char *outcome_name(Pretune__Outcome outcome);

/* These return the value that has the name, in any letter case, or -1. */
int effort_from_name(const char *name);
int outcome_from_name(const char *name);

/* Compares family, algo_id and knobs. The knobs must be in the same order, and workers report them
 * in the order of their names. */
bool candidate_same(const Pretune__Candidate *a, const Pretune__Candidate *b);

/* Returns the knob with that name, or NULL if the candidate does not set it. */
const Pretune__Knob *candidate_knob(const Pretune__Candidate *candidate, const char *name);

/* Says whether the candidate has the pattern's family and algo_id, and sets each of the pattern's
 * knobs to the same value. It may set others too. */
bool candidate_matches(const Pretune__Candidate *candidate, const Pretune__Candidate *pattern);

/* Points the plan at `data`, which is not copied, and sets its checksum. */
void plan_set_data(Pretune__Plan *plan, ProtobufCBinaryData data);

/* Says whether the plan's data still has that checksum. */
bool plan_is_intact(const Pretune__Plan *plan);

/* These say whether a candidate meets the constraints. The workspace limit applies only if
 * `has_workspace_limit` is set. */
bool constraints_allow(const Pretune__Constraints *constraints, Pretune__Library library,
                       uint32_t notes, uint64_t workspace_bytes);
bool constraints_allow_candidate(const Pretune__Constraints *constraints,
                                 const Pretune__Candidate *candidate);

/* Returns the best ranked candidate that the constraints allow, or NULL. */
const Pretune__Candidate *entry_best(const Pretune__Entry *entry,
                                     const Pretune__Constraints *constraints);

/* Returns the timed candidate that the libraries would choose under the constraints, or NULL. */
const Pretune__Candidate *entry_heuristic(const Pretune__Entry *entry,
                                          const Pretune__Constraints *constraints);

/* Returns the time of the libraries' choice over that of the winner, under the default constraints.
 * Returns 0 if either was not timed. */
double entry_gain(const Pretune__Entry *entry);
