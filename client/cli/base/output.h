/* This module formats entries, candidates and environments as JSON and as text, so that all
 * commands show them alike. It keeps no state. The caller owns each JSON value that it gets, and
 * texts are returned by value. */
#pragma once

#include <jansson.h>

#include "client/lib/client.h"

/* Returns the first candidate of the entry's ranking, or a candidate with nothing set if none is
 * ranked. */
const Pretune__Candidate *output_winner(const Pretune__Entry *entry);

/* These print the value on one line, and free it. output_json() prints on standard output. */
void output_json(json_t *value);
void output_json_to(FILE *stream, json_t *value);

/* Returns a JSON string, or null for an empty path. A path that is not valid UTF-8 is made
 * printable first. */
json_t *output_path(const char *path);

/* Returns a JSON number, or null unless the value is positive. */
json_t *output_positive(double value);

/* Returns one object with the fields of the entry and of its winner, and a list of all
 * candidates. */
json_t *output_entry_json(const Pretune__Entry *entry);

/* Returns output_entry_json() with what `pretune list` adds, such as the hits and the gain. */
json_t *output_listed_json(const Pretune__ListedEntry *listed);

/* Returns what a program needs to know of a candidate: its algo, knobs, workspace, time and
 * notes. */
json_t *output_choice_json(const Pretune__Candidate *candidate);

/* Returns output_choice_json() with what the search found, such as the error and the outcome. */
json_t *output_candidate_json(const Pretune__Candidate *candidate);

/* Returns null if `environment` is NULL or names no GPU. */
json_t *output_environment_json(const Pretune__Environment *environment);

struct long_text {
    char text[PATH_MAX + 512];
};

/* Says how far the entry can be trusted, such as "measured, verified". */
struct long_text output_quality(const Pretune__Entry *entry);

/* Names the GPU, the libraries' versions, and where the client found the libraries. */
struct long_text output_environment(const Pretune__Environment *environment,
                                    const pretune_client *client);
struct long_text output_knobs(const Pretune__Candidate *candidate);
struct long_text output_notes(const Pretune__Candidate *candidate);

/* These return "-" for what was not measured. */
struct long_text output_time(const Pretune__Candidate *candidate);
struct long_text output_gain(double gain);
