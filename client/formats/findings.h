/* This module receives the problems that the formats find in one file. It adds the usable ones to a
 * problem list, and reports the others on standard error. A log repeats itself, so each problem and
 * each error counts once.
 *
 * The list and the file's name are borrowed. The tables of what has been seen are owned, and forget
 * their oldest keys, so a very long log may report an error again. Keys come from recent_key(). */
#pragma once

#include "client/formats/problem_list.h"
#include "client/formats/recent.h"
#include "proto/base/error.h"

struct findings {
    struct problem_list *list;
    const char *file;
    size_t line; /* the number of the line that is being read */
    bool any;    /* the file has had a problem, usable or not */
    struct recent seen;
    struct recent refused;
};

struct findings findings_for(struct problem_list *list, const char *file);
void findings_free(struct findings *findings);

/* Returns true the first time that it is given a key, so that a format can skip what it has already
 * parsed. */
bool findings_is_new(struct findings *findings, uint64_t key);

/* Adds the problem `text` to the list. If it is invalid, it is reported with the cause. */
void findings_add(struct findings *findings, size_t line, const char *text);

/* Reports a problem that cannot be used and counts it as bad, unless one with that key has been
 * reported for the same cause. */
void findings_refuse(struct findings *findings, size_t line, uint64_t key,
                     const struct error *cause);
