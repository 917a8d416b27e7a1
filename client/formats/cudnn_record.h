/* This module holds one record of cuDNN's log, which is one API call, and looks up its fields. The
 * call's arguments form a tree by their indentation:
 *
 *     I! CuDNN (v91900 56) function cudnnConvolutionForward() called:
 *     i!     xDesc: type=cudnnTensorDescriptor_t:
 *     i!         dimA: type=int; val=[4,8,32,32];
 *     i! Process=1108; Thread=1185; ...
 *
 * A record is one block that its caller allocates. Its fields point into it, and are valid until
 * the next cudnn_record_start(). What does not fit is dropped, and sets `is_too_long`. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "proto/base/limits.h"

#define CUDNN_RECORD_MAX_FIELDS 16384

/* A field's children follow it in the array, with a greater depth. A depth of 0 ends the array. */
struct field {
    int depth;
    const char *name;
    const char *type;
    const char *value;
};

struct cudnn_record {
    size_t line;
    uint64_t process; /* this and `thread` are hashes, and 0 until the record's last line */
    uint64_t thread;
    bool is_too_long;
    size_t field_count;
    size_t text_bytes;
    struct field
        fields[CUDNN_RECORD_MAX_FIELDS]; /* the first is the call, named for the function */
    char text[MAX_LOG_RECORD_BYTES];
};

/* Empties the record for a call of `function` that starts on that line of the log. */
void cudnn_record_start(struct cudnn_record *record, size_t line, const char *function);

/* Adds one line of the record. `text` is what follows "i!". */
void cudnn_record_add_field(struct cudnn_record *record, const char *text);

/* Reads the record's last line. `text` starts with "Process=". */
void cudnn_record_set_thread(struct cudnn_record *record, const char *text);

/* Returns the child of `parent` that follows `after`, or the first child if `after` is NULL.
 * Returns NULL if there is none, or if `parent` is NULL. */
const struct field *field_next(const struct field *parent, const struct field *after);

/* Returns the child with that name. Returns NULL if there is none, or if `parent` is NULL. */
const struct field *field_find(const struct field *parent, const char *name);

/* Says whether the field is not NULL and has that type. */
bool field_is(const struct field *field, const char *type);

/* Reads "3", "NAME (3)", "true" or "false". Returns false for anything else, and for NULL. */
bool field_number(const struct field *field, int64_t *value);

/* Reads a list such as "[1,2]". Returns how many numbers it has, or -1 if the field is NULL,
 * malformed or too long. */
int field_numbers(const struct field *field, int capacity, int64_t *values);

/* Hashes the field's type and all its descendants, but not its own name or depth. */
uint64_t field_key(const struct field *field);
