/* These are the actions that change nothing. Each is called on the loop with an action whose slot
 * is loaded, and ends it, now or later. */
#pragma once

#include "daemon/serve/requests/action/action.h"

/* Responds with the problem's engines and their knobs, which a worker lists. */
void inspect_engines(struct action *action);

/* Responds with the problem's entry, or else with the nearest one, and says why a lookup would
 * miss. It never tunes. */
void inspect_entry(struct action *action);
