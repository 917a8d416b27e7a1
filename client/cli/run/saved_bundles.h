/* This module writes the bundles that runs save in a --cache-dir, and keeps their number small.
 * Each is named run-CHECKSUM after its content, and no bundle of another name is ever deleted.
 *
 * When there are more than eight, one job joins them while it holds the folder's lock. It deletes
 * none until the replacement has been read back and found to hold all that the old ones held. */
#pragma once

#include "client/cli/base/bundle_transfer.h"

/* Exports what `transfer` asks for into the folder. `path` has room for PATH_MAX bytes, and becomes
 * the new bundle's path, or empty if there was nothing to write. */
bool saved_bundles_export(const char *folder, pretune_client *daemon,
                          struct bundle_transfer *transfer, char *path, struct error *error);

/* Joins the saved bundles among `loaded`, if there are many and no other job is doing so. After a
 * failure they are all still there. */
bool saved_bundles_join(const char *folder, const struct bundle_paths *loaded,
                        pretune_client *daemon, struct error *error);
