/* The databases DATABASE.2 to DATABASE.64, which an earlier version of the daemon makes when the
 * database itself is in use. Each is merged into the database exactly once, and removed only after
 * that is on the disk. One that could not be read whole is renamed instead. From one that such a
 * daemon is still using the results are merged at once, and all of it when that daemon has ended.
 */
#pragma once

/* Has the store merge those that are there, and looks for more every few seconds. It borrows the
 * path, which is the one that the settings give. */
void numbered_databases_start(const char *db_path);
void numbered_databases_stop(void);
