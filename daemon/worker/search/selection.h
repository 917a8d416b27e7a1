/* Which candidates to try, which to time again, and how they rank. None of it needs a GPU.
 * Each result is a subset, whose `items` the caller frees. */
#pragma once

#include "daemon/worker/trials/trial.h"

/* The deferred trials that the effort calls for. Whatever a request excludes by library, numerical
 * class or workspace, the first suggestion that it allows is among the ranked and these. Call it
 * again after trying them, since a failure makes room for the next in line.
 * Short of exhaustive, nothing is compiled or run naively only to save a small workspace. */
struct trials select_for_effort(const struct trials *all, Pretune__Effort effort);

/* Whether a quick search has seen enough: a trial that any request for this one could have too was
 * followed in the list by a hopeless one. */
bool select_is_outrun(const struct trials *all, const struct trial *trial);

/* The next deferred trial that the constraints allow, if they allow no ranked one. */
struct trials select_for_request(const struct trials *all, const Pretune__Constraints *constraints);

/* The ranked trials that could win some request, give or take `margin`, such as 1.1. */
struct trials select_contenders(const struct trials *all, double margin);

/* Those of them that have a close rival, and the leader. */
struct trials select_finalists(const struct trials *all, const struct trial *leader, double margin);

/* The ranked trials and those that were until they were excluded, best first. Measured ones go by
 * time. Where the difference is within the noise, the libraries' first suggestion leads, and then
 * the smaller workspace. */
struct trials select_ranking(const struct trials *all);

/* The fastest ranked trial that the constraints allow, or NULL. */
struct trial *select_fastest(const struct trials *all, const Pretune__Constraints *constraints);

/* What PyTorch takes from cuDNN's own list when it has asked for determinism, or NULL. */
struct trial *select_deterministic_choice(const struct trials *all);
