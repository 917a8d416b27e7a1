/* This module writes a file so that readers see either the old content or all of the new. The
 * content goes to a hidden temporary file in the same folder, which is synced to the disk and then
 * renamed. A file that replaces another gets that file's owner, permissions and ACL as far as the
 * user may set them, and never admits anybody whom the old one kept out.
 *
 * It reads the umask by setting it, so it is for a process with one thread. */
#pragma once

#include <limits.h>
#include <stdio.h>

#include "proto/base/error.h"

struct atomic_file {
    FILE *stream;
    char path[PATH_MAX]; /* of the temporary file */
};

/* Creates the temporary file in the folder of the path `beside`. After success the caller writes to
 * `stream`, and then either commits or discards the file. */
bool atomic_file_open(struct atomic_file *file, const char *beside, struct error *error);

/* Closes the file and renames it to `path`. After a failure the temporary file is gone, and what
 * was at `path` is unchanged. */
bool atomic_file_commit(struct atomic_file *file, const char *path, struct error *error);

/* Closes and removes the temporary file. */
void atomic_file_discard(struct atomic_file *file);

/* Has `write` produce the content for a path that the user gave, and commits it if that succeeds.
 * NULL and "-" mean standard output. A symbolic link is followed, and a device or a pipe is written
 * to directly, since renaming would replace it. A path that leads to a database is refused. */
typedef bool atomic_file_writer(void *context, FILE *stream, struct error *error);
bool atomic_file_write(const char *given, atomic_file_writer *write, void *context,
                       struct error *error);
