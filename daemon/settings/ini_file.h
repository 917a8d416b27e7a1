/* This module reads the daemon's config file, which has INI syntax, and the file that holds the
 * tier's password. It knows the syntax only; settings.c gives the lines their meaning. Every string
 * that it hands out is interned, so it runs on the loop and the caller frees nothing. */
#pragma once

#include "proto/base/error.h"

/* A line of the form NAME = VALUE. */
struct ini_line {
    const char *path; /* of the file */
    int number;
    const char *name;  /* as a flag spells it: "tier-lease-ms" for Lease_MS under [tier] */
    const char *value; /* without its quotes */
};

typedef bool ini_line_handler(void *context, const struct ini_line *line, struct error *error);

/* Calls `handler` for each line that sets a value, and stops at the first failure. The message of
 * an error in a line, the handler's included, is prefixed with FILE:LINE. */
bool ini_file_read(const char *path, ini_line_handler *handler, void *context, struct error *error);

/* Returns the line's value as a path. ~/ stands for the home folder, and a relative path starts in
 * the config's folder. */
const char *ini_file_path_of(const struct ini_line *line);

/* Returns the one line that the file holds, without a byte order mark or line ends, or NULL after a
 * failure. */
const char *ini_file_read_secret(const char *path, struct error *error);
