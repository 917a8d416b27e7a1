/* The settings in effect: each from a flag, a variable, the config or its default, in that order.
 */
#pragma once

#include "daemon/base/log.h"
#include "daemon/settings/setting_table.h"

struct path_list {
    const char **items;
    size_t count;
};

struct tier_settings {
    const char *address; /* NULL for no tier */
    const char *prefix;
    const char *user, *password, *password_path;
    bool shares_plans;
    uint64_t timeout_ms, lease_ms, sync_ms;
};

/* Its texts are kept(). */
struct settings {
    const char *config_path;
    const char *socket_path;
    const char *db_path;
    const char *profile_path;
    const char *libs;
    const char *python;
    const char *worker_path;
    const char *errata_path;
    const char *admin_group;
    uint64_t hang_timeout_ms;
    uint64_t idle_timeout_ms;
    uint64_t linger_ms; /* 0 to stay */
    uint64_t index_bytes;
    uint64_t db_bytes;         /* 0 for no limit */
    uint64_t workers;          /* for one GPU; 0 to let the daemon choose */
    uint64_t gpu_memory_bytes; /* 0 for no budget */
    bool rotating;
    enum log_level log_level;
    struct path_list bundles;
    struct path_list allowed_libs;
    struct tier_settings tier;

    struct setting_values
        values[SETTING_COUNT]; /* that those were made from, in the table's order */
};

/* Other threads may read only the settings that need a restart. */
extern struct settings settings;

/* From the invocation and the config, into all zeros. Free it even after a failure. */
bool settings_load(struct settings *loaded, struct error *error);
void settings_free(struct settings *loaded);

const struct setting_values *settings_values(const struct settings *loaded,
                                             const struct setting *setting);

/* Puts ahead of the message where this path of theirs was set. Returns false. */
bool settings_blame(const struct settings *loaded, const char *path, struct error *error);

/* Whether `loaded` has another value than the one in effect. */
bool settings_differ(const struct settings *loaded, const struct setting *setting);

/* Puts its value into effect, and leaves it the old one. */
void settings_exchange(struct settings *loaded, const struct setting *setting);
