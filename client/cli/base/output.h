/* Entries as JSON and as text, and tables. */
#pragma once

#include <jansson.h>
#include <libsmartcols/libsmartcols.h>

#include "client/lib/client.h"

/* Prints the value on one line, and frees it. */
void output_json(json_t *value);
void output_json_to(FILE *stream, json_t *value);

/* For a path, which may be any bytes. Null if it is empty. */
json_t *output_path(const char *path);

/* Null for 0. */
json_t *output_positive(double value);

/* The entry's fields with its best candidate's beside them, and all of its candidates. */
json_t *output_entry_json(const Pretune__Entry *entry);
/* That with its use, as `list` has it. */
json_t *output_listed_json(const Pretune__ListedEntry *listed);
/* What was chosen, and that with what the search found of it. */
json_t *output_choice_json(const Pretune__Candidate *candidate);
json_t *output_candidate_json(const Pretune__Candidate *candidate);
json_t *output_environment_json(const Pretune__Environment *environment);

struct long_text {
    char text[PATH_MAX + 512];
};

/* Such as "measured, verified". */
struct long_text output_quality(const Pretune__Entry *entry);

/* The GPU and the libraries' versions, and where the client found those. */
struct long_text output_environment(const Pretune__Environment *environment,
                                    const pretune_client *client);
struct long_text output_knobs(const Pretune__Candidate *candidate);
struct long_text output_notes(const Pretune__Candidate *candidate);
struct long_text output_time(const Pretune__Candidate *candidate);
struct long_text output_gain(double gain);

/* `headings` end with NULL. One that starts with '>' is for a column that is flush right. */
struct libscols_table *table_new(const char *const *headings);
/* The cells are separated by tabs in the formatted text. */
void table_add(struct libscols_table *table, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
/* Both also free it. */
void table_print(struct libscols_table *table);
void table_print_to(struct libscols_table *table, FILE *stream);
