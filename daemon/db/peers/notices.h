/* This module tells a daemon what its peers have changed in the database that they share. A notice
 * names one thing that has changed. Notices travel through a ring in the file of peers.h.
 *
 * While a transaction runs, the triggers of daemon/db/tables/notice_triggers.h note what it
 * changes. Just before the commit the writer announces those notices in the ring, and after the
 * commit it confirms them. The peers read the confirmed notices before each lookup, which costs one
 * load from memory when there are none. If a daemon dies between the two steps, the next one to
 * take the write lock confirms its notices. A reader that the ring has overtaken assumes that
 * everything has changed. */
#pragma once

#include "proto/base/error.h"

/* What has changed. */
enum notice {
    NOTICE_EVERYTHING,
    NOTICE_KEY, /* its entry, its plans or its bans */
    NOTICE_BACKLOG,
    NOTICE_LIBRARIES,
    NOTICE_COUNT
};

/* Returns the hash by which a notice names a problem in an environment. Any thread may call it. */
uint32_t notices_hash(const Pretune__Environment *environment, const char *problem);

/* ---- For the writer's thread, while it holds PEERS_WRITE_LOCK ---- */

/* Notes a change of the present transaction. `key_hash` counts only for NOTICE_KEY. */
void notices_note(enum notice kind, uint32_t key_hash);

/* Lets the peers read all that has been announced, and forgets what has been noted. */
void notices_confirm(void);

/* Puts what has been noted into the ring. */
void notices_announce(void);

/* Says whether a peer may have changed the key since notices_position() returned `position`. */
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

/* Calls the watcher for each change that a peer has confirmed since the last call. */
void notices_follow(void);

/* Returns how far in the ring notices_follow() has read. */
uint64_t notices_position(void);

/* Tells the watcher that anything may have changed. */
void notices_assume_any_change(void);

/* Says whether some daemon is committing, or has died while it was. */
bool notices_are_unconfirmed(void);
