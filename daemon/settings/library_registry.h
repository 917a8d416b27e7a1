/* The libraries that the daemon loads for any client: its default ones, those of allow-libs, and
 * those that an administrator has added. */
#pragma once

#include "daemon/settings/settings.h"

/* The texts of its sets are kept(), so a copy of one outlives a reload. */
struct library_registry {
    Pretune__LibrarySet *sets;
    size_t count;
    struct error no_default; /* STATUS_OK if the first set is the default */
};

/* Into all zeros. Having no default is an error only if one was named. Free it either way. */
bool library_registry_read(const struct settings *loaded, struct library_registry *registry,
                           struct error *error);
void library_registry_free(struct library_registry *registry);

/* Puts the sets into effect, and leaves it the old ones. */
void library_registry_exchange(struct library_registry *registry);

/* Takes the listing. */
void library_registry_set_added(Pretune__LibraryListing *listing);

/* The caller frees it. */
Pretune__LibraryListing *library_registry_list(void);

bool library_registry_default(Pretune__LibrarySet *set, struct error *error);

/* The daemon's own files of the builds that a client names. The two may be in different sets. */
bool library_registry_find(const Pretune__LibrarySet *named, Pretune__LibrarySet *set);
