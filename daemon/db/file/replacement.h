/* Putting a salvaged database in the place of a damaged one, so that the daemon may be killed at
 * any step. Call these with the turn to connect, and with no connection open. */
#pragma once

#include "daemon/db/file/salvage.h"

/* After salvage_copy(), and with the turn to write too. */
bool replacement_make(struct salvage *salvage, struct error *error);

/* Finishes one that was interrupted, if there is any. A database that has been removed from under
 * other daemons counts as replaced by the new one that is about to be made. */
bool replacement_finish(const char *path, struct error *error);
