/* The cache as the loop sees it: a slot for each key in use, and for the most recently used others
 * up to --index-size. A slot mirrors the database, with the bans and errata applied. One that
 * another daemon has changed is dropped, or if it is held, has to be loaded again. */
#pragma once

#include <uthash.h>

#include "daemon/db/tables/entry_sql.h"
#include "proto/problem/problem.h"

/* Embed it in whatever waits for a slot to be read from disk. */
struct slot_waiter {
    void (*on_loaded)(struct slot_waiter *waiter, const struct error *error);
    struct slot_waiter *prev, *next;
};

struct slot {
    const struct problem_type *type;
    const char *problem;   /* canonical text */
    Pretune__Entry *entry; /* NULL if there is none */
    int64_t entry_id;
    struct candidates bans;
    char *other_libraries; /* from entry_sql_other_libraries(), until the slot has an entry */
    struct job *job;       /* the scheduler's, as are the next two */
    int64_t redo_after_ms;
    int leases_awaited;
    struct change *changes; /* those of changes.h that have not landed */
    size_t unwritten_bans;
    bool is_being_built; /* for a program of another uid */
    struct sync *fetch;  /* the tier's */

    /* The rest is the index's own. */
    enum {
        SLOT_UNREAD,
        SLOT_READING,
        SLOT_READ
    } state;
    bool was_read;    /* so it has content, which is out of date unless the state is SLOT_READ */
    bool is_outdated; /* a write has landed since its reading began */
    struct slot_waiter *waiters;
    size_t holders;
    size_t bytes;
    struct slot *prev, *next; /* among those that nobody holds, oldest first */
    UT_hash_handle hh;
    char key[];
};

/* A slot stays as long as someone holds it. The first takes note of other daemons' changes. */
struct slot *index_hold(const Pretune__Environment *environment, const struct problem_type *type,
                        const char *problem);
void index_hold_again(struct slot *slot);
void index_release(struct slot *slot);

/* True if the slot can be used at once. Otherwise the waiter is called later, unless it is
 * withdrawn. */
bool index_load(struct slot *slot, struct slot_waiter *waiter);
void index_withdraw(struct slot *slot, struct slot_waiter *waiter);

/* The slot's type, problem and environment, without the versions. The caller frees it. */
Pretune__Entry *index_key_of(const struct slot *slot);

/* Each follows a write that has been committed. The tasks that are submitted afterwards find the
 * slots up to date. The second takes the ascending key_hash() of each problem. */
void index_reread(struct slot *slot);
void index_refresh(const uint32_t *hashes, size_t count);
void index_refresh_key(const Pretune__Entry *key);

/* Each follows a write from elsewhere. The first takes the key's notices_hash(). */
void index_outdate(uint32_t key_hash);
void index_outdate_all(void);

uint32_t index_hash_of(const struct slot *slot);

/* Takes an entry that has been committed. */
void index_set_entry(struct slot *slot, Pretune__Entry *entry, int64_t entry_id);

/* Follows a change of the settings or the errata. */
void index_review(void);

/* Follows a entry_sql_clear() that has been committed. */
void index_forget(const char *type, const Pretune__ClearRequest *cleared);
