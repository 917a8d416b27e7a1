/* This module decides where the knob search goes next: which timed trial to expand, and which of
 * the proposed neighbours to compile. It works from the trials alone, keeps no state and needs no
 * GPU. */
#pragma once

#include "daemon/worker/trials/trial.h"

/* Returns the most promising trial that has not been expanded, among either the compiled trials or
 * the precompiled ones, or NULL if none is worth it. An engine gets lower priority each time that
 * expanding one of its trials brings no speed-up. It sets `engine_best_us` in the result, and the
 * caller sets `expanded`. */
struct trial *frontier_next(const struct trials *all, const Pretune__Constraints *constraints,
                            bool compiled);

/* Returns the proposed trial with the fastest parent, or NULL if none is still worth compiling. */
struct trial *frontier_next_to_compile(const struct trials *all,
                                       const Pretune__Constraints *constraints);
