/* This module reads how the daemon was started: its flags and its environment variables. The main
 * thread fills in `invocation` once, at the start. It never changes afterwards, and each reload of
 * the settings uses it again. */
#pragma once

#include "daemon/settings/setting_table.h"

struct invocation {
    struct setting_values values; /* of the flags, and then of the variables */
    bool checks_config;           /* --check-config was given */
    /* --passive was given. The daemon then makes no database, loads no bundle, joins no tier,
     * evicts nothing and leaves the backlog alone. */
    bool is_passive;
    bool is_activated; /* systemd has passed a socket; main.c sets this */
    /* A flag or a variable sets linger-ms, as when `pretune run` starts the daemon, and systemd has
     * passed no socket. Such a daemon has other default paths. */
    bool is_on_demand;
};

extern struct invocation invocation;

/* For --help and --version it prints the text and exits the process. */
bool invocation_read_flags(int argc, char **argv, struct error *error);

/* Call it after invocation_read_flags(), with `is_activated` set. It removes secrets from the
 * environment. In a daemon on demand it also makes the given paths absolute, and changes to /. */
bool invocation_read_variables(struct error *error);
