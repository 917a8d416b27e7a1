/* A run's choices, which `--lock` keeps: a file of JSON lines that only grows. The first line for a
 * question holds for every process, whatever becomes of the daemon and its cache.
 *
 *     {"gpu": ..., "cudnn": ID, "cublaslt": ID, "problem": ..., "limits": ..., "choices": [...]}
 *
 * The first five are the question. No choices means the library's own. */
#pragma once

#include <jansson.h>
#include <stdio.h>

#include "proto/base/error.h"

/* One process's view of the file, in bounded memory. It starts with only `path` set, and is for one
 * thread at a time. The file is open only during a call. */
struct lock_file {
    const char *path;
    int64_t read_bytes;
    bool is_ended; /* the last line that was read or written has its end */
    size_t count;
    struct choice_slot *slots;
};

uint64_t lock_file_hash(const json_t *question);

/* The choices for the question, which the caller releases, or NULL if there is no line for it. */
json_t *lock_file_find(struct lock_file *choices, const json_t *question);

/* Adds a line unless there is one, and returns the choices that hold: `proposed` itself if the file
 * cannot be written, and NULL if it is full. `error` is set only if the line was lost, and is
 * STATUS_DENIED if the file is read-only. */
json_t *lock_file_settle(struct lock_file *choices, json_t *question, json_t *proposed,
                         struct error *error);

bool lock_file_are_full(const struct lock_file *choices);

struct lock_file_line {
    json_t *value; /* the caller releases it; NULL for a line that holds no choice */
    bool is_blank;
    bool is_ended;
    bool is_too_long; /* the rest of it is then read as the next line */
};

/* False at the end of the file. */
bool lock_file_read_line(FILE *file, struct lock_file_line *line);

/* Refuses a file that is past a limit, or has a line that the others would pass over. A line of an
 * unknown type is only named, on standard error. A missing file is fine. */
bool lock_file_check(const char *path, struct error *error);
