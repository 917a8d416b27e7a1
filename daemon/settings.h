/* The daemon's settings, from its command line, its environment and its config, in that order. */
#ifndef DAEMON_SETTINGS_H
#define DAEMON_SETTINGS_H

#include "proto/error.h"

struct tier_settings {
    const char *address; /* NULL for no tier */
    const char *prefix;
    const char *user, *password, *password_path;
    bool shares_plans;
    uint64_t timeout_ms, lease_ms, sync_ms;
};

struct settings {
    const char *config_path;
    const char *socket_path;
    const char *db_path;
    const char *profile_path;
    const char *libs;
    const char *python;
    const char *worker_path;
    const char *errata_path;
    uint64_t hang_timeout_ms;
    uint64_t idle_timeout_ms;
    uint64_t linger_ms; /* 0 unless the daemon is one that was started on demand */
    uint64_t index_bytes;
    uint64_t workers;          /* for one GPU; 0 to let the daemon choose */
    uint64_t gpu_memory_bytes; /* 0 for no budget */
    bool rotating;
    struct path_list {
        const char **items;
        size_t count;
    } bundles;
    struct tier_settings tier;
};

/* Set once, before the loop starts. */
extern struct settings settings;

/* Exits after --help and --version. The socket and the database stay NULL unless named. */
bool settings_parse(int argc, char **argv, struct error *error);

/* After that: the config, and the files that settings stand in. */
bool settings_read_files(struct error *error);

#endif
