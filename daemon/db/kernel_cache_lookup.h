/* This module lets the event loop read the stored cuDNN kernel caches for a dynamic problem,
 * without blocking. It runs kernel_cache_sql_read() as a database task. A lookup copies its
 * arguments, and frees itself when that task is done. */
#pragma once

#include "proto/base/error.h"

struct kernel_cache_lookup;

/* `done` is called later on the loop, and owns the ranking, whose `problem` is empty. The ranking
 * is NULL if there is none or it cannot be read. */
typedef void kernel_cache_lookup_done(void *context, Pretune__Entry *ranking);
struct kernel_cache_lookup *kernel_cache_lookup_begin(const Pretune__Environment *environment,
                                                      const char *problem,
                                                      kernel_cache_lookup_done *done,
                                                      void *context);

/* Keeps `done` from being called. Call it only before `done` has been. */
void kernel_cache_lookup_cancel(struct kernel_cache_lookup *lookup);
