/* This module splits a problem line into its type and its `name=value` words, reads their values,
 * and writes words for a canonical text. A struct words holds its own copy of the line, and needs
 * no freeing.
 *
 * Only the first error is recorded, and the readers are safe to call after it. So a syntax reads
 * all of its words and then asks words_ok() once. A reader returns its fallback for an absent
 * word. */
#pragma once

#include "proto/base/text.h"
#include "proto/graph/graph.h"

#define MAX_WORDS 32

struct words {
    char line[MAX_PROBLEM_BYTES + 1];
    const char *type;
    int count;
    struct word {
        const char *name;
        const char *value;
    } items[MAX_WORDS];
    struct error *error;
};

/* A spelling is a name for a value. Several may share a value, and then the first is the canonical
 * one. A NULL name ends a list of them. */
struct spelling {
    const char *name;
    int value;
};

/* Returns the canonical name of the value, or NULL. */
const char *spelling_of(const struct spelling *spellings, int value);

/* Returns the spelling with that name, in any letter case, or NULL. */
const struct spelling *spelling_find(const struct spelling *spellings, const char *name);

/* Splits a lower-case copy of `line`, without its comment. This and all later errors go to `error`,
 * which must outlive `words`. */
bool words_split(struct words *words, const char *line, struct error *error);

/* Fails if a required word is missing, or a word is in neither list. The lists are names separated
 * by spaces. */
bool words_expect(struct words *words, const char *required, const char *optional);

bool words_ok(const struct words *words);

/* Records an error with STATUS_INVALID, unless there already is one. */
void words_refuse(struct words *words, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Returns the word's value, or NULL if it is absent. */
const char *words_value(const struct words *words, const char *name);

/* Reads up to `capacity` numbers joined by 'x' or ','. Returns how many there are, or 0 if the word
 * is absent or there has been an error. */
int words_numbers(struct words *words, const char *name, int64_t min, int64_t max, int capacity,
                  int64_t *values);
int64_t words_number(struct words *words, const char *name, int64_t min, int64_t max,
                     int64_t fallback);

/* Reads `count` numbers, or one that serves for all. `values` stay as they are if it is absent. */
void words_each(struct words *words, const char *name, int64_t min, int64_t max, int count,
                int64_t *values);

/* Reads one of the spellings, and returns its value. */
int words_choice(struct words *words, const char *name, const struct spelling *spellings,
                 int fallback);

/* Reads yes or no, or a synonym of either. */
bool words_flag(struct words *words, const char *name, bool fallback);

/* Reads a finite number, which may have a sign, a fraction and an exponent. */
float words_real(struct words *words, const char *name, float fallback);

/* Reads an element type that is in `allowed`, a set of DTYPE_BIT()s. */
enum dtype words_dtype(struct words *words, const char *name, unsigned allowed,
                       enum dtype fallback);

/* Reads `align` into the graph's buffers, capped at `cap_bytes`, which is also the default. */
void words_alignment(struct words *words, int64_t cap_bytes, struct graph *graph);

/* These add a space and one word. words_write_each() writes a single number if all are equal, and
 * words_write_alignment() writes nothing if every buffer is fully aligned. */
void words_write_each(struct text *text, const char *name, const int64_t *values, int count,
                      char separator);
void words_write_flag(struct text *text, const char *name, bool value);
void words_write_real(struct text *text, const char *name, float value);
void words_write_alignment(struct text *text, const struct graph *graph);
