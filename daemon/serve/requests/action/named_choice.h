/* From the engine and knobs that an action names to candidates. The caller frees what it gets. */
#pragma once

#include "daemon/cache/index.h"

/* The engine with only the knobs that are given, after checking them. */
Pretune__Candidate *named_choice_pattern(const Pretune__ActionRequest *asked,
                                         const Pretune__Engines *engines, const struct slot *slot,
                                         struct error *error);

/* The same with the engine's defaults for the rest, unless it is banned. */
Pretune__Candidate *named_choice_candidate(const Pretune__ActionRequest *asked,
                                           const Pretune__Engines *engines, const struct slot *slot,
                                           struct error *error);

/* The slot's bans that have the engine and the knobs, if any are given. Only the array is new. */
struct candidates named_choice_bans(const Pretune__ActionRequest *asked, const struct slot *slot);
