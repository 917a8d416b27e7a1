/* The config file: INI, whose names are the settings'. */
#ifndef DAEMON_CONFIG_H
#define DAEMON_CONFIG_H

#include "proto/error.h"

/* Calls `take` with each name in lower case, as a flag spells it: "tier-lease-ms" for lease_ms
 * under [tier]. The value lives as long as the daemon. An error gets the file and the line. */
typedef bool config_taker(const char *name, const char *value, struct error *error);
bool config_read(const char *path, config_taker *take, struct error *error);

/* The content of a file that holds one secret, without a byte order mark or line ends. */
const char *config_read_secret(const char *path, struct error *error);

/* A path that the config file gives is relative to it. */
const char *config_resolve(const char *config_path, const char *path);

#endif
