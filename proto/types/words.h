/* The `name=value` words of a problem line.
 *
 * The first error sticks: after it the readers below change nothing and return their fallback, so a
 * builder reads all of its words and then asks words_ok() once. */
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

/* Several spellings may share a value. The first is the canonical one. A NULL name ends a list. */
struct spelling {
    const char *name;
    int value;
};

/* Splits a lower-cased copy of `line`, without its comment. Errors from here on go to `error`. */
bool words_split(struct words *words, const char *line, struct error *error);

/* Refuses unknown and missing names. Both lists are separated by spaces. */
bool words_expect(struct words *words, const char *required, const char *optional);

bool words_ok(const struct words *words);
void words_refuse(struct words *words, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* NULL if the word is absent. */
const char *words_value(const struct words *words, const char *name);

/* Reads up to `capacity` numbers joined by 'x' or ','. Returns how many; 0 if it is absent. */
int words_numbers(struct words *words, const char *name, int64_t min, int64_t max, int capacity,
                  int64_t *values);
int64_t words_number(struct words *words, const char *name, int64_t min, int64_t max,
                     int64_t fallback);

/* Reads `count` numbers, or one that serves for all. `values` stay as they are if it is absent. */
void words_each(struct words *words, const char *name, int64_t min, int64_t max, int count,
                int64_t *values);

int words_choice(struct words *words, const char *name, const struct spelling *spellings,
                 int fallback);
const char *spelling_of(const struct spelling *spellings, int value);

/* yes or no. */
bool words_flag(struct words *words, const char *name, bool fallback);

/* A finite number, which may have a sign, a fraction and an exponent. */
float words_real(struct words *words, const char *name, float fallback);

/* `allowed` is a set of DTYPE_BIT()s. */
enum dtype words_dtype(struct words *words, const char *name, unsigned allowed,
                       enum dtype fallback);

/* Reads `align` into the graph's buffers, capped at `cap_bytes`, which is also the default. */
void words_alignment(struct words *words, int64_t cap_bytes, struct graph *graph);

/* The inverses, for canonical text. Each adds a space and one word, or nothing for a default. */
void words_write_each(struct text *text, const char *name, const int64_t *values, int count,
                      char separator);
void words_write_flag(struct text *text, const char *name, bool value);
void words_write_real(struct text *text, const char *name, float value);
void words_write_alignment(struct text *text, const struct graph *graph);
