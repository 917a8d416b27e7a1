/* This module lists the builds of cuDNN and cuBLASLt that the daemon's workers may load for any
 * client. They are the default libraries, those of the setting allow-libs, and those in folders
 * that an administrator has added. The first two kinds come from the settings and are replaced by a
 * reload. The added ones come from the database.
 *
 * The strings of every set that it copies out are interned, so the copy needs no freeing and
 * outlives a reload. It runs on the loop. */
#pragma once

#include "daemon/settings/settings.h"

/* The sets of libraries that come from the settings. */
struct library_registry {
    Pretune__LibrarySet *sets;
    size_t count;
    struct error no_default; /* why there is no default; STATUS_OK if the first set is it */
};

/* Finds the libraries that `loaded` names, and adds them to a zeroed registry. Finding no default
 * is an error only if a setting names one. The caller frees the registry even after a failure. */
bool library_registry_read(const struct settings *loaded, struct library_registry *registry,
                           struct error *error);
void library_registry_free(struct library_registry *registry);

/* Puts the registry's sets into effect, and leaves the previous ones in it. */
void library_registry_swap(struct library_registry *registry);

/* Replaces the added folders, and takes ownership of the listing. */
void library_registry_set_added(Pretune__LibraryListing *listing);

/* Returns all sets with their origins, unusable added folders too. The caller frees the listing. */
Pretune__LibraryListing *library_registry_list(void);

/* Copies out the default set, or fails with the reason why there is none. */
bool library_registry_default(Pretune__LibrarySet *set, struct error *error);

/* Finds the daemon's own files of the two builds whose ids are in `named`, and returns false if it
 * lacks either. The cuDNN and the cuBLASLt may come from different sets. */
bool library_registry_find(const Pretune__LibrarySet *named, Pretune__LibrarySet *set);
