/* This module shares compiled kernels between the sizes of a dynamic problem. A search starts from
 * the kernels that other sizes have compiled, and leaves its own for the next size. They travel as
 * cuDNN kernel caches, in the `topology` of the job and of the entry.
 *
 * cuDNN builds a plan from a kernel cache without an error even if the kernel has the first size's
 * numbers compiled in. So a new kernel is shared only after it has been verified at a second
 * size. */
#pragma once

#include "daemon/worker/search/search_state.h"

/* Adds the candidates of job->topology as trials, after the families have listed. If the best of
 * them can serve this size without compiling, the trials that need compiling are postponed. The
 * trials borrow the job's kernel caches. */
void kernel_reuse_adopt(struct search *search);

/* Sets entry->topology to the candidates of `ranking` that other sizes should start from. `ranking`
 * holds the trials of the entry's first candidates, in order. */
void kernel_reuse_export(struct search *search, const struct trials *ranking,
                         Pretune__Entry *entry);
