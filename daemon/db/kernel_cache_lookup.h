/* This module reads a topology's kernel caches for the event loop. */
#pragma once

#include "proto/base/error.h"

/* The same as kernel_cache_sql_read(), from the loop, and with no `problem`. `done` is called
 * later, and owns the ranking, unless the lookup is cancelled before. */
struct kernel_cache_lookup;
typedef void kernel_cache_lookup_done(void *context, Pretune__Entry *ranking);
struct kernel_cache_lookup *kernel_cache_lookup_begin(const Pretune__Environment *environment,
                                                      const char *problem,
                                                      kernel_cache_lookup_done *done,
                                                      void *context);
void kernel_cache_lookup_cancel(struct kernel_cache_lookup *lookup);
