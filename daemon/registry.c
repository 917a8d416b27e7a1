#include "daemon/registry.h"

#include "daemon/kept.h"
#include "proto/libraries.h"
#include "proto/memory.h"

static struct registry in_effect;

static void add(struct registry *registry, const struct library_set *found, const char *role)
{
    Pretune__LibrarySet set = PRETUNE__LIBRARY_SET__INIT;

    set.cudnn_id = (char *)kept(found->cudnn_id);
    set.cublaslt_id = (char *)kept(found->cublaslt_id);
    set.cudnn_path = (char *)kept(found->cudnn_path);
    set.cublaslt_path = (char *)kept(found->cublaslt_path);
    APPEND(registry->sets, registry->count) = set;
    log_info("%s are %s and %s", role, set.cudnn_path, set.cublaslt_path);
}

static bool read_default(const struct settings *loaded, struct registry *registry,
                         struct error *error)
{
    const char *named = loaded->libs ? loaded->libs : loaded->python;
    struct library_set found;

    if (libraries_choose(loaded->libs, loaded->python, &found, error)) {
        add(registry, &found, "the default libraries");
        return true;
    }
    if (named)
        return settings_blame(loaded, named, error);
    log_warning("%s", error->message);
    error_set(&registry->no_default, STATUS_FAILED, "the daemon %s", error->message);
    return true;
}

bool registry_read(const struct settings *loaded, struct registry *registry, struct error *error)
{
    struct library_set found;

    if (!read_default(loaded, registry, error))
        return false;
    for (size_t i = 0; i < loaded->allowed_libs.count; i++) {
        const char *folder = loaded->allowed_libs.items[i];
        if (!libraries_in_folder(folder, &found, error))
            return settings_blame(loaded, folder, error);
        add(registry, &found, "also allowed");
    }
    return true;
}

void registry_free(struct registry *registry)
{
    free(registry->sets);
}

void registry_exchange(struct registry *registry)
{
    struct registry old = in_effect;

    in_effect = *registry;
    *registry = old;
}

bool registry_default(Pretune__LibrarySet *set, struct error *error)
{
    if (in_effect.no_default.status != STATUS_OK) {
        *error = in_effect.no_default;
        return false;
    }
    *set = in_effect.sets[0];
    return true;
}

bool registry_find(const Pretune__LibrarySet *named, Pretune__LibrarySet *set)
{
    const Pretune__LibrarySet *cudnn = NULL;
    const Pretune__LibrarySet *cublaslt = NULL;

    for (size_t i = 0; i < in_effect.count; i++) {
        const Pretune__LibrarySet *known = &in_effect.sets[i];
        if (!cudnn && strcmp(known->cudnn_id, named->cudnn_id) == 0)
            cudnn = known;
        if ((!cublaslt || cudnn == known) && strcmp(known->cublaslt_id, named->cublaslt_id) == 0)
            cublaslt = known;
    }
    if (!cudnn || !cublaslt)
        return false;
    *set = *cudnn;
    set->cublaslt_id = cublaslt->cublaslt_id;
    set->cublaslt_path = cublaslt->cublaslt_path;
    return true;
}
