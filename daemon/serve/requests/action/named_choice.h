/* This module turns the engine and the knobs that an action names into candidates. It keeps no
 * state, and the caller frees all that it returns. */
#pragma once

#include "daemon/cache/index.h"

/* Returns the engine with only the knobs that are named. It returns NULL if the engine, a knob or a
 * value is not among `engines`. */
Pretune__Candidate *named_choice_pattern(const Pretune__ActionRequest *asked,
                                         const Pretune__Engines *engines, const struct slot *slot,
                                         struct error *error);

/* Returns the engine with the named knobs, and with its defaults for the rest. It returns NULL
 * where named_choice_pattern() would, and if the choice is excluded. */
Pretune__Candidate *named_choice_candidate(const Pretune__ActionRequest *asked,
                                           const Pretune__Engines *engines, const struct slot *slot,
                                           struct error *error);

/* Returns copies of the slot's bans that have the named engine and knobs, or of all if no engine is
 * named. */
struct candidates named_choice_bans(const Pretune__ActionRequest *asked, const struct slot *slot);
