/* The index is the daemon's cache of the database in memory, from which it answers hits. It has a
 * slot for each key that is in use, where a key is a problem on one GPU model with one pair of
 * libraries. It also keeps the most recently used other slots, as far as index-size allows.
 *
 * To use a slot, call index_hold(), then index_load(), and at the end index_release(). A slot that
 * nobody holds may be freed at any time. The index owns the slots, with their entries and bans. An
 * entry may be replaced whenever the loop runs, so do not keep a pointer to it.
 *
 * A loaded slot mirrors the database, with the bans and the errata applied to its entry. Whoever
 * commits a write tells the index, in one of two ways. After this daemon's own write a held slot is
 * refreshed: it stays loaded while it is read again. After another daemon's write it is
 * invalidated: index_load() waits until it has been read again. A slot that nobody holds is freed
 * in both cases.
 *
 * All functions and callbacks run on the loop. */
#pragma once

#include <uthash.h>

#include "daemon/db/tables/entry_sql.h"
#include "proto/problem/problem.h"

/* Embed it, zeroed, in whatever waits for a slot to be read from the database. */
struct slot_waiter {
    /* `error` is NULL if the slot is loaded. */
    void (*on_loaded)(struct slot_waiter *waiter, const struct error *error);
    struct slot_waiter *prev, *next;
};

struct slot {
    const struct problem_type *type;
    const char *problem;   /* canonical text */
    Pretune__Entry *entry; /* NULL if there is none */
    int64_t entry_id;      /* its row in the database */
    struct candidates bans;
    char *other_libraries; /* without an entry: the library versions that have one, or NULL */

    /* Other modules keep their state for the key here. */
    struct job *job;          /* the scheduler's job for it, or NULL */
    int64_t redo_after_ms[2]; /* for backlog_queue_redo(); the second is for frozen programs */
    int leases_awaited;       /* how often its job has waited for another node's lease */
    struct change *changes;   /* the changes of its entry that have not ended, oldest first */
    size_t unwritten_bans;    /* how many of its bans have not been committed */
    bool is_being_built;      /* a job is building a plan for it, for a program of another uid */
    struct sync *fetch;       /* its fetch from the tier that is in progress, or NULL */

    /* The rest is private to index.c. */
    enum {
        SLOT_UNREAD,
        SLOT_READING,
        SLOT_READ
    } state;
    bool was_read;       /* so it has content, which is out of date unless the state is SLOT_READ */
    bool is_invalidated; /* a write has been committed since it began to load */
    struct slot_waiter *waiters;
    size_t holders;
    size_t bytes;             /* of the heap that it takes */
    struct slot *prev, *next; /* among those that nobody holds, least recently used first */
    UT_hash_handle hh;
    char key[]; /* the environment as two lines of text, and then the problem */
};

/* ---- Using a slot ---- */

/* Finds or makes the key's slot, and holds it. It first follows the notices of other daemons, so
 * that no change that one of them has acknowledged is missed. */
struct slot *index_hold(const Pretune__Environment *environment, const struct problem_type *type,
                        const char *problem);

/* Adds a hold to a slot that is held already. Each hold needs one index_release(). */
void index_hold_again(struct slot *slot);
void index_release(struct slot *slot);

/* Returns true if the held slot is loaded. Otherwise the waiter is called later. */
bool index_load(struct slot *slot, struct slot_waiter *waiter);

/* Cancels the call of a waiter. It is harmless if the waiter is not waiting. */
void index_withdraw(struct slot *slot, struct slot_waiter *waiter);

/* Returns an entry with only the slot's type, problem and environment, and without the libraries'
 * version numbers. The caller frees it. */
Pretune__Entry *index_key_of(const struct slot *slot);

/* ---- After this daemon has committed a write ---- */

/* Gives the slot the entry that was written, or NULL for none, and takes ownership of it. */
void index_set_entry(struct slot *slot, Pretune__Entry *entry, int64_t entry_id);

/* These refresh a held slot, the slot of a key, and the slots of all problems whose key_hash() is
 * in the ascending `hashes`. A task that is passed to db_tasks_submit() afterwards ends only when
 * those slots are up to date. */
void index_refresh_slot(struct slot *slot);
void index_refresh_key(const Pretune__Entry *key);
void index_refresh_problems(const uint32_t *hashes, size_t count);

/* ---- After other changes ---- */

/* Invalidates the slots whose keys have this notices_hash(), or all slots. */
void index_invalidate(uint32_t key_hash);
void index_invalidate_all(void);

/* Invalidates the slots of one problem type, or all slots if `type` is empty. */
void index_invalidate_type(const char *type);

/* Call it after a reload, which may have changed index-size or the errata. */
void index_apply_settings(void);
