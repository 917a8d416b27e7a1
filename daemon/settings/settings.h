/* This module holds the settings that are in effect, and loads new ones. Each setting comes from
 * the first of these that gives it: a flag, an environment variable, the config, or its default.
 * setting_table.c describes every field.
 *
 * Only the loop changes `settings`, at the start and in a reload. Other threads may read only the
 * settings that need a restart. Strings are interned, so a pointer to one stays valid after a
 * reload. The arrays belong to their struct settings, and do not. */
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
    uint64_t linger_ms; /* 0 for a daemon that does not end when idle */
    uint64_t index_bytes;
    uint64_t db_bytes;         /* 0 for no limit */
    uint64_t workers;          /* for one GPU; 0 to let the daemon choose */
    uint64_t gpu_memory_bytes; /* 0 for no budget */
    bool rotating;             /* the setting `timing` is "rotating" */
    enum log_level log_level;
    struct path_list bundles;
    struct path_list allowed_libs;
    struct tier_settings tier;

    /* The values from which the fields above were filled, in the order of setting_table. */
    struct setting_values values[SETTING_COUNT];
};

extern struct settings settings;

/* Fills a zeroed struct from the defaults, the invocation and the config. The caller frees it even
 * after a failure. */
bool settings_load(struct settings *loaded, struct error *error);
void settings_free(struct settings *loaded);

/* Returns the values of a setting with their origins. There is none if it is not set. */
const struct setting_values *settings_values(const struct settings *loaded,
                                             const struct setting *setting);

/* Prefixes the error's message with the flag, variable or line that set `path`, unless `path` is a
 * default. `path` must be the pointer that `loaded` holds. Always returns false. */
bool settings_add_origin(const struct settings *loaded, const char *path, struct error *error);

/* Says whether the setting has another value in `loaded` than the one in effect. */
bool settings_differ(const struct settings *loaded, const struct setting *setting);

/* Puts the setting's value in `loaded` into effect, and leaves the previous value in `loaded`. */
void settings_swap(struct settings *loaded, const struct setting *setting);
