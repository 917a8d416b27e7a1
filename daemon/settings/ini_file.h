/* The config file: INI, whose names are the settings'. Every text that comes from here is kept().
 */
#pragma once

#include "proto/base/error.h"

struct ini_line {
    const char *path;
    int number;
    const char *name; /* as a flag spells it: "tier-lease-ms" for Lease_MS under [tier] */
    const char *value;
};

/* An error of `take` gets the file and the line. */
typedef bool ini_line_taker(void *context, const struct ini_line *line, struct error *error);
bool ini_file_read(const char *path, ini_line_taker *take, void *context, struct error *error);

/* The line's value as a path: relative to the file, or after ~/ to home. */
const char *ini_file_path_of(const struct ini_line *line);

/* The content of a file that holds one secret, without a byte order mark or line ends. */
const char *ini_file_read_secret(const char *path, struct error *error);
