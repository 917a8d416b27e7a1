/* Changing a loaded slot, in memory and on disk. Each calls back on the loop, after the commit. */
#pragma once

#include "daemon/cache/index.h"

typedef void change_done(void *context, const struct error *error);

/* Returns the slot's next entry, or NULL to leave it. It is called, perhaps at once, when the
 * changes before it have landed, so that none is lost. If another daemon then changes the key
 * first, it is called again with the slot up to date, and returning NULL that time fails the
 * change. */
typedef Pretune__Entry *change_maker(void *context, const struct slot *slot);

/* The entry is stored unless a merge has brought one that wins over it. */
void changes_entry(struct slot *slot, change_maker *make, change_done *done, void *context);

/* For what a program has supplied. It is cheap to make again, so it need not survive the machine's
 * death, and a provisional entry is not published to the tier. */
void changes_from_program(struct slot *slot, change_maker *make, change_done *done, void *context);

/* A ban holds at once, whether or not it can be stored. `done` may be NULL. */
void changes_ban(struct slot *slot, const Pretune__Environment *environment,
                 const Pretune__Candidate *ban, const char *origin, change_done *done,
                 void *context);
