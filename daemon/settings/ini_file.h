/* The config file: INI, whose names are the settings'. Every text that comes from here is kept().
 */
#ifndef DAEMON_SETTINGS_INI_FILE_H
#define DAEMON_SETTINGS_INI_FILE_H

#include "proto/base/error.h"

struct config_line {
    const char *path;
    int number;
    const char *name; /* as a flag spells it: "tier-lease-ms" for Lease_MS under [tier] */
    const char *value;
};

/* An error of `take` gets the file and the line. */
typedef bool config_taker(void *context, const struct config_line *line, struct error *error);
bool config_read(const char *path, config_taker *take, void *context, struct error *error);

/* The line's value as a path: relative to the file, or after ~/ to home. */
const char *config_path_of(const struct config_line *line);

/* The content of a file that holds one secret, without a byte order mark or line ends. */
const char *config_read_secret(const char *path, struct error *error);

#endif
