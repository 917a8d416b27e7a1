/* A lock file holds the choices that a run has made, so that all its processes get the same
 * kernels. Each run has one in its folder, unless --lock names one that outlives it. It is a file
 * of JSON lines that only grows:
 *
 *     {"gpu": ..., "cudnn": ID, "cublaslt": ID, "problem": ..., "limits": ..., "choices": [...]}
 *
 * The first five fields are the line's key. The first line with a key holds for every process,
 * whatever becomes of the daemon and its cache. Empty choices mean the library's own. A choice may
 * have a "replacement", which the preload runs in its place.
 *
 * Processes share the file under flock(), for which they wait for about a second at most. The file
 * is open only during a call. */
#pragma once

#include <jansson.h>

#include "proto/base/error.h"

/* This is one process's index of the file, in bounded memory that is never freed. It starts with
 * only `path` set, and is for one thread at a time. */
struct lock_file {
    const char *path;
    int64_t read_bytes; /* how much of the file is indexed */
    bool is_ended;      /* the last line that was read or written has its newline */
    size_t count;
    struct lock_file_bucket *buckets;
};

/* Returns the hash of a key, which is an object with the five fields. It is never 0. */
uint64_t lock_file_hash(const json_t *key);

/* Returns the choices for the key, which the caller releases, or NULL if it has no line. */
json_t *lock_file_find(struct lock_file *lock_file, const json_t *key);

/* Adds a line with the `proposed` choices unless the key has one. Returns the choices that hold,
 * which the caller releases: `proposed` itself if the file cannot be written, and NULL if it is
 * full. `error` is set only if the line was lost, and is STATUS_DENIED if the file is read-only. */
json_t *lock_file_find_or_add(struct lock_file *lock_file, json_t *key, json_t *proposed,
                              struct error *error);

/* Says whether the file, as far as it has been read, has reached its limit of lines or bytes. */
bool lock_file_is_full(const struct lock_file *lock_file);

/* Checks a file before a run, so that no line is skipped without a word. It fails if the file is
 * past a limit, or has a line that the functions above would skip. A line with an unknown problem
 * type is only named, on standard error. A missing file passes. */
bool lock_file_check(const char *path, struct error *error);
