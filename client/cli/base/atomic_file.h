/* Files that take their names only when they are whole and on the disk. One that replaces a file
 * gets that file's permissions. */
#pragma once

#include <limits.h>
#include <stdio.h>

#include "proto/base/error.h"

/* A hidden file until then. */
struct staged {
    FILE *stream;
    char path[PATH_MAX];
};
bool staged_open(struct staged *staged, const char *beside, struct error *error);
/* Each ends it. */
bool staged_commit(struct staged *staged, const char *path, struct error *error);
void staged_discard(struct staged *staged);

/* All of that, for a path that a user gave. NULL and "-" are standard output. A database is
 * refused. */
typedef bool staged_writer(void *context, FILE *stream, struct error *error);
bool staged_write(const char *given, staged_writer *write, void *context, struct error *error);
