/* This module changes the entry or the bans of a key, both in the database and in the key's slot of
 * the index.
 *
 * The changes of one slot's entry run one after another, and each is made from the result of the
 * one before, so none is lost. A slot gets a new entry only after that entry has been committed. A
 * ban applies at once.
 *
 * The caller passes a slot that it holds and has loaded, and the change holds it too until it ends.
 * All functions and callbacks run on the loop. */
#pragma once

#include "daemon/cache/index.h"

/* Is called once, after the commit or the failure, and never before the function that began the
 * change has returned. `error` is NULL on success. */
typedef void change_done(void *context, const struct error *error);

/* Returns the slot's next entry, which the change then owns, or NULL to leave the entry as it is.
 * It is called, perhaps at once, when the slot's earlier changes have ended. If another daemon
 * changes the key before the write, it is called again with the slot up to date, and returning NULL
 * that time fails the change. */
typedef Pretune__Entry *change_maker(void *context, const struct slot *slot);

/* Stores the entry that `make` returns, unless the database has one that wins over it in the order
 * of daemon/policy/result_order.h, as it may after an import or a merge from the tier. */
void changes_store_entry(struct slot *slot, change_maker *make, change_done *done, void *context);

/* Stores an entry that a client program has supplied, as changes_store_entry() does. Such an entry
 * is cheap to make again, so the write need not survive a crash of the machine. It leaves the
 * backlog as it is, and a provisional entry (heuristic and stale) is never published to the tier.
 */
void changes_store_program_entry(struct slot *slot, change_maker *make, change_done *done,
                                 void *context);

/* Adds a copy of the ban to the slot at once, and then stores it with its `origin`. If that fails,
 * the ban still applies as long as the slot stays in the index. If `done` is NULL, a failure is
 * logged. */
void changes_add_ban(struct slot *slot, const Pretune__Environment *environment,
                     const Pretune__Candidate *ban, const char *origin, change_done *done,
                     void *context);
