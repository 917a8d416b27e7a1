/* How the daemon was started: its flags and its variables, which no reload changes. */
#pragma once

#include "daemon/settings/setting_table.h"

struct invocation {
    struct setting_values values;
    bool checks_config;
    bool is_activated; /* systemd has passed its socket; the caller sets this first */
    bool is_on_demand; /* as pretune run starts it, which keeps it off the system's files */
};

extern struct invocation invocation;

/* Exits after --help and --version. */
bool invocation_read_flags(int argc, char **argv, struct error *error);

/* After that. A secret leaves the environment, and a daemon on demand its working folder. */
bool invocation_read_variables(struct error *error);
