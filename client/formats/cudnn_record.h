/* The records of cuDNN's log. One call's arguments are a tree, by their indentation:
 *
 *     I! CuDNN (v91900 56) function cudnnConvolutionForward() called:
 *     i!     xDesc: type=cudnnTensorDescriptor_t:
 *     i!         dimA: type=int; val=[4,8,32,32];
 *     i! Process=1108; Thread=1185; ... */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "proto/base/limits.h"

#define RECORD_MAX_FIELDS 16384

/* What a field holds follows it, deeper. */
struct field {
    int depth;
    const char *name;
    const char *type;
    const char *value;
};

struct record {
    size_t line;
    uint64_t process; /* keys of recent.h */
    uint64_t thread;
    bool is_too_long;
    size_t field_count;
    size_t text_bytes;
    struct field fields[RECORD_MAX_FIELDS]; /* the first is the call, named for the function */
    char text[MAX_LOG_RECORD_BYTES];
};

void record_start(struct record *record, size_t line, const char *function);

/* `text` is what follows "i!". */
void record_add_field(struct record *record, const char *text);

/* `text` starts with "Process=". */
void record_set_thread(struct record *record, const char *text);

/* These take a NULL field, and give NULL or a failure for it. The first child follows NULL. */
const struct field *field_next(const struct field *parent, const struct field *after);
const struct field *field_find(const struct field *parent, const char *name);
bool field_is(const struct field *field, const char *type);

/* Reads "3", "NAME (3)", "true" or "false". */
bool field_number(const struct field *field, int64_t *value);

/* Reads "[1,2]". Returns how many, or -1. */
int field_numbers(const struct field *field, int capacity, int64_t *values);

/* Of its type and all that it holds, whatever its own name and depth. */
uint64_t field_key(const struct field *field);
