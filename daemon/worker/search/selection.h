/* This module decides which trials a search tries, which it times again, and how they rank. It
 * works from the trials alone, keeps no state and needs no GPU.
 *
 * A function that returns `struct trials` returns a subset of `all`, and the caller frees its
 * `items`. */
#pragma once

#include "daemon/worker/trials/trial.h"

/* Returns the deferred trials that the effort calls for. Whichever library, numerical class or
 * workspace size a request excludes, the first suggestion that it allows is either ranked or among
 * these. As an exception, only an exhaustive search tries a compiled or naive candidate just to
 * save a small workspace. Call it again after trying them, since a trial that fails makes room for
 * the next. */
struct trials selection_for_effort(const struct trials *all, Pretune__Effort effort);

/* Says whether a quick search can skip the trial. It can if the family lists by speed, and its list
 * has already gone from a trial that covers this one to a far slower trial. */
bool selection_is_outrun(const struct trials *all, const struct trial *trial);

/* Returns the next deferred trial that the constraints allow, if it has no leader yet. */
struct trials selection_for_request(const struct trials *all,
                                    const Pretune__Constraints *constraints);

/* Returns the contenders: the ranked trials that could win some request if their times were better
 * by the factor `margin`, such as 1.1. */
struct trials selection_contenders(const struct trials *all, double margin);

/* Returns the contenders that are their own leader or have another contender within `margin`, and
 * the plain cuBLAS call. */
struct trials selection_to_retime(const struct trials *all, const Pretune__Constraints *constraints,
                                  double margin);

/* Returns the ranked trials, and those that were ranked until they were excluded, best first.
 * Measured trials are ordered by time. Where the difference is within the noise, the libraries'
 * first suggestion wins, and then the smaller workspace. The plain cuBLAS call comes last. */
struct trials selection_ranking(const struct trials *all);

/* Returns the fastest ranked trial that the constraints allow, or NULL. */
struct trial *selection_fastest(const struct trials *all, const Pretune__Constraints *constraints);

/* Returns the leader that a trial is measured against, or NULL. `is_extra` comes from the trial's
 * family. If it is false, the extra families' trials are left out. */
struct trial *selection_leader(const struct trials *all, const Pretune__Constraints *constraints,
                               bool is_extra);

/* Returns the trial that PyTorch takes from cuDNN's own list when it has asked for determinism, or
 * NULL. */
struct trial *selection_deterministic_choice(const struct trials *all);
