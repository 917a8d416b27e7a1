/* This module merges the databases DATABASE.2 to DATABASE.64 into the daemon's own. An earlier
 * version of the daemon makes such a file when another daemon is using DATABASE itself.
 *
 * Each file is merged exactly once, and is removed only after the merge is on the disk. It is
 * renamed instead if it could not be read whole, or if no daemon has used it under that name. From
 * a file that an earlier daemon is still using, the results are merged at once, and everything
 * else, such as the counts, when that daemon has ended.
 *
 * Call these functions on the loop. The merges run on the writer's thread. */
#pragma once

/* Submits a merge of each file that is there, and looks for more every few seconds. `db_path` is
 * the path as the settings give it, with links not followed, and has to stay valid. */
void numbered_databases_start(const char *db_path);
void numbered_databases_stop(void);
