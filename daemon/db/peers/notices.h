/* How a daemon learns what the others have changed in the database that they share.
 *
 * Triggers note what each transaction changes. Just before it commits, the writer announces those
 * notices in a ring in the shared file, and after the commit it settles them. The others read the
 * settled notices before each lookup, which costs one load from memory when there are none. If a
 * daemon dies between the two steps, the next to take the turn to write settles its notices. */
#pragma once

#include "daemon/db/sqlite/db.h"

/* What has changed. */
enum notice {
    NOTICE_EVERYTHING,
    NOTICE_KEY, /* its entry, its plans or its bans */
    NOTICE_BACKLOG,
    NOTICE_LIBRARIES,
    NOTICE_COUNT
};

/* How a notice names a key. */
uint32_t notices_hash(const Pretune__Environment *environment, const char *problem);

/* ---- For the writer's thread ---- */

/* Sets the triggers on a new connection, outside a transaction. */
void notices_watch(struct db *db);

/* The rest of these need the turn to write. The first forgets what was noted and not announced. */
void notices_settle(void);
void notices_announce(void);
void notices_announce_everything(void);

/* Whether another daemon has changed the key since notices_position() returned `position`. */
bool notices_mention(uint64_t position, uint32_t key_hash);

/* ---- For the loop ---- */

struct notice_watcher {
    void (*on_key)(uint32_t key_hash);
    void (*on_any_key)(void);
    void (*on_backlog)(void);
    void (*on_libraries)(void);
};

/* Call it once the database is open, and before anything is read from it. */
void notices_start(struct notice_watcher given);

/* Tells the watcher of each change that another daemon has acknowledged so far. */
void notices_follow(void);
uint64_t notices_position(void);

/* Tells the watcher that anything may have changed. */
void notices_assume_any_change(void);

/* Whether some daemon is committing, or has died while it was. */
bool notices_are_unsettled(void);
