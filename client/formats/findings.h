/* What the formats find in one file. A log repeats itself, so each thing counts once. */
#pragma once

#include "client/formats/lists.h"
#include "client/formats/recent.h"
#include "proto/base/error.h"

struct findings {
    struct problem_list *list;
    const char *file;
    size_t line; /* that is being read */
    bool any;    /* problem, usable or not */
    struct recent seen;
    struct recent refused;
};

struct findings findings_for(struct problem_list *list, const char *file);
void findings_free(struct findings *findings);

/* Whether this is the first time that the key is asked about. It saves reading a thing again. */
bool findings_is_new(struct findings *findings, uint64_t key);

/* Adds the problem to the list, or names it with its cause. */
void findings_add(struct findings *findings, size_t line, const char *text);

/* Names a problem that cannot be used, unless one with that key has been, for the same cause. */
void findings_refuse(struct findings *findings, size_t line, uint64_t key,
                     const struct error *cause);
