/* The bundles that runs save in a --cache-dir. Each is named for its content. When there are many,
 * they are joined, and none is deleted until what replaces it has been read back and found to hold
 * all that it held. */
#pragma once

#include "client/cli/base/bundle_transfer.h"

/* Exports into the folder. `path`, of PATH_MAX bytes, becomes the bundle's, or empty if there was
 * nothing to write. */
bool saved_bundles_export(const char *folder, pretune_client *daemon, struct exporting *exporting,
                          char *path, struct error *error);

/* Joins the saved bundles among `loaded`, if there are many and no other job is doing so. After a
 * failure they are all still there. */
bool saved_bundles_join(const char *folder, const struct bundle_paths *loaded,
                        pretune_client *daemon, struct error *error);
