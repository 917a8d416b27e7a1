/* These are the actions in which a user overrides the tuner's choice, or tries one out. They store
 * pins and bans; daemon/policy/pins_and_bans.h applies those to an entry. Each is called on the
 * loop with an action whose slot is loaded, and ends it, now or later. */
#pragma once

#include "daemon/serve/requests/action/action.h"

/* Times and verifies the named choice, and changes no entry. */
void pin_ban_measure_choice(struct action *action);

/* Pins the named choice if it passes its measurement. With none named, it pins what a query would
 * get. */
void pin_ban_pin(struct action *action);
void pin_ban_unpin(struct action *action);

/* Bans every candidate with the named engine and knobs, and searches again if that leaves the entry
 * stale. */
void pin_ban_ban(struct action *action);

/* Lifts the bans with the named engine and knobs, or all of the problem's if none is named. */
void pin_ban_unban(struct action *action);
