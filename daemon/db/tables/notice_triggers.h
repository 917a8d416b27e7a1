/* This module decides which changes of the tables other daemons must hear of. Its temporary
 * triggers pass each such change to notices_note(), on the writer's thread. */
#pragma once

#include "daemon/db/sqlite/db.h"

/* Creates the triggers on the writer's new connection, outside a transaction. The next db_end()
 * reports a failure. */
void notice_triggers_create(struct db *db);
