/* This module puts a salvaged database in the place of a damaged one, which it keeps as
 * DATABASE.damaged-TIME. The daemon may be killed at any step, and the next one to connect finishes
 * the swap. The calling thread holds PEERS_CONNECT_LOCK, and the daemon has no connection
 * open. */
#pragma once

#include "daemon/db/file/salvage.h"

/* Follows salvage_copy(), and sets `aside_path`. The caller holds PEERS_WRITE_LOCK too. */
bool file_swap_make(struct salvage *salvage, struct error *error);

/* Finishes an interrupted swap, if there is one. If the database has been removed from under
 * other daemons, it tells them to reconnect to the new one that the caller is about to create. */
bool file_swap_finish(const char *path, struct error *error);
