#include "daemon/settings/library_registry.h"

#include "daemon/base/intern.h"
#include "proto/base/memory.h"
#include "proto/libs/libraries.h"
#include "proto/wire/message.h"

static struct library_registry in_effect;
static Pretune__LibraryListing *added;
static Pretune__LibrarySet *added_sets; /* the usable sets of `added` */
static size_t added_count;

static Pretune__LibrarySet intern_set(const char *cudnn_id, const char *cublaslt_id,
                                      const char *cudnn_path, const char *cublaslt_path)
{
    Pretune__LibrarySet set = PRETUNE__LIBRARY_SET__INIT;

    set.cudnn_id = (char *)intern(cudnn_id);
    set.cublaslt_id = (char *)intern(cublaslt_id);
    set.cudnn_path = (char *)intern(cudnn_path);
    set.cublaslt_path = (char *)intern(cublaslt_path);
    return set;
}

static void add(struct library_registry *registry, const struct library_set *found,
                const char *role)
{
    APPEND(registry->sets, registry->count) =
        intern_set(found->cudnn_id, found->cublaslt_id, found->cudnn_path, found->cublaslt_path);
    log_info("%s are %s and %s", role, found->cudnn_path, found->cublaslt_path);
}

static bool read_default(const struct settings *loaded, struct library_registry *registry,
                         struct error *error)
{
    const char *named = loaded->libs ? loaded->libs : loaded->python;
    struct library_set found;

    if (libraries_choose(loaded->libs, loaded->python, &found, error)) {
        add(registry, &found, "the default libraries");
        return true;
    }
    if (named)
        return settings_add_origin(loaded, named, error);
    log_warning("%s", error->message);
    error_set(&registry->no_default, STATUS_FAILED, "the daemon %s", error->message);
    return true;
}

bool library_registry_read(const struct settings *loaded, struct library_registry *registry,
                           struct error *error)
{
    struct library_set found;

    if (!read_default(loaded, registry, error))
        return false;
    for (size_t i = 0; i < loaded->allowed_libs.count; i++) {
        const char *folder = loaded->allowed_libs.items[i];
        if (!libraries_in_folder(folder, &found, error))
            return settings_add_origin(loaded, folder, error);
        add(registry, &found, "also allowed");
    }
    return true;
}

void library_registry_free(struct library_registry *registry)
{
    free(registry->sets);
}

void library_registry_swap(struct library_registry *registry)
{
    struct library_registry old = in_effect;

    in_effect = *registry;
    *registry = old;
}

bool library_registry_default(Pretune__LibrarySet *set, struct error *error)
{
    if (in_effect.no_default.status != STATUS_OK) {
        *error = in_effect.no_default;
        return false;
    }
    *set = in_effect.sets[0];
    return true;
}

void library_registry_set_added(Pretune__LibraryListing *listing)
{
    message_free(added);
    added = listing;
    added_count = 0;
    for (size_t i = 0; i < added->n_items; i++) {
        const Pretune__LibrarySet *set = added->items[i]->set;
        if (set)
            APPEND(added_sets, added_count) =
                intern_set(set->cudnn_id, set->cublaslt_id, set->cudnn_path, set->cublaslt_path);
        else
            log_warning("an added folder is of no use: %s", added->items[i]->flaw);
    }
}

Pretune__LibraryListing *library_registry_list(void)
{
    Pretune__LibraryListing *listing = NEW(Pretune__LibraryListing);
    Pretune__ListedLibraries item = PRETUNE__LISTED_LIBRARIES__INIT;

    pretune__library_listing__init(listing);
    for (size_t i = 0; i < in_effect.count; i++) {
        item.origin = i == 0 && in_effect.no_default.status == STATUS_OK ? "default" : "config";
        item.set = &in_effect.sets[i];
        APPEND(listing->items, listing->n_items) = must(message_copy(&item.base));
    }
    for (size_t i = 0; added && i < added->n_items; i++)
        APPEND(listing->items, listing->n_items) = must(message_copy(&added->items[i]->base));
    return listing;
}

bool library_registry_find(const Pretune__LibrarySet *named, Pretune__LibrarySet *set)
{
    const Pretune__LibrarySet *cudnn = NULL;
    const Pretune__LibrarySet *cublaslt = NULL;

    for (size_t i = 0; i < in_effect.count + added_count; i++) {
        const Pretune__LibrarySet *known =
            i < in_effect.count ? &in_effect.sets[i] : &added_sets[i - in_effect.count];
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
