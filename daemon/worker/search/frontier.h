/* Which timed trial the knob search looks around next. None of it needs a GPU. */
#pragma once

#include "daemon/worker/trials/trial.h"

/* Among the compiled trials or among the others, the most promising that has not been a centre, or
 * NULL if none is worth it. An engine loses promise with each centre that led nowhere. */
struct trial *frontier_next(const struct trials *all, const Pretune__Constraints *constraints,
                            bool compiled);

/* The proposed trial to compile next, or NULL if none is worth it. */
struct trial *frontier_next_to_compile(const struct trials *all,
                                       const Pretune__Constraints *constraints);
