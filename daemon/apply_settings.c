#include "daemon/apply_settings.h"

#include <unistd.h>

#include "daemon/cache/eviction.h"
#include "daemon/cache/index.h"
#include "daemon/policy/errata.h"
#include "daemon/schedule/gpus/inventory.h"
#include "daemon/schedule/jobs/job_queue.h"
#include "daemon/schedule/workers/backoff.h"
#include "daemon/serve/requests/library_folders.h"
#include "daemon/settings/library_registry.h"
#include "daemon/tier/tier.h"
#include "proto/base/text.h"

struct configuration {
    struct settings settings;
    struct library_registry registry;
    struct errata errata;
};

/* Checks access to the files that the config names for this setting. They are opened only later,
 * when an error could no longer name the config's line. */
static bool check_paths(const struct settings *next, const char *name, int mode,
                        struct error *error)
{
    const struct setting_values *values = settings_values(next, setting_find(name));

    for (size_t i = 0; i < values->count; i++) {
        const struct setting_value *value = &values->items[i];
        if (value->origin == FROM_CONFIG && access(value->text, mode) != 0)
            return fail(error, STATUS_INVALID, "%s: cannot use %s: %m", value->where, value->text);
    }
    return true;
}

static bool read_files(struct configuration *next, struct error *error)
{
    const char *errata = next->settings.errata_path;

    return check_paths(&next->settings, "worker", X_OK, error) &&
           library_registry_read(&next->settings, &next->registry, error) &&
           (!errata || errata_read(errata, &next->errata, error) ||
            settings_add_origin(&next->settings, errata, error));
}

/* Afterwards `next` holds what was in effect before, for the caller to free. */
static void put_into_effect(struct configuration *next, bool at_start)
{
    for (const struct setting *setting = setting_table; setting->name; setting++)
        if (at_start || !setting->needs_restart)
            settings_swap(&next->settings, setting);
    library_registry_swap(&next->registry);
    errata_swap(&next->errata);
    log_set_level(settings.log_level);
}

static void free_configuration(struct configuration *configuration)
{
    settings_free(&configuration->settings);
    library_registry_free(&configuration->registry);
    errata_free(&configuration->errata);
}

bool apply_settings_at_start(struct error *error)
{
    struct configuration first = {0};
    bool ok = settings_load(&first.settings, error);

    if (ok)
        log_set_level(first.settings.log_level);
    ok = ok && check_paths(&first.settings, "bundle", R_OK, error) && read_files(&first, error);
    if (ok)
        put_into_effect(&first, true);
    free_configuration(&first);
    return ok && (!settings.profile_path || inventory_use_profile(settings.profile_path, error) ||
                  settings_add_origin(&settings, settings.profile_path, error));
}

/* Adds the names of the changed settings to `changed`, or warns if they need a restart. */
static void list_changes(const struct settings *next, struct text *changed)
{
    for (const struct setting *setting = setting_table; setting->name; setting++) {
        if (!settings_differ(next, setting))
            continue;
        if (setting->needs_restart)
            log_warning("%s has changed, which takes a restart; it stays as it was", setting->name);
        else
            text_add(changed, "%s%s", changed->length ? ", " : "; changed: ", setting->name);
    }
}

bool apply_settings_again(struct error *error)
{
    struct configuration next = {0};
    struct tier_settings tier_before = settings.tier;
    char names[512];
    struct text changed = text_on(names, sizeof names);
    bool ok = settings_load(&next.settings, error) && read_files(&next, error);

    if (ok) {
        list_changes(&next.settings, &changed);
        put_into_effect(&next, false);
        index_apply_settings();
        eviction_apply_settings();
        library_folders_reload();
        backoff_forget_all();
        tier_apply_settings(&tier_before);
        job_queue_dispatch_soon();
        log_info("reloaded%s", names);
    }
    free_configuration(&next);
    return ok;
}
