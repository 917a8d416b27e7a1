/* Splitting a list among jobs, so that each takes about as long. */
#pragma once

#include "client/cli/base/options.h"
#include "client/formats/lists.h"

/* Reads the files that the options name, and keeps the problems of their shard, in their order.
 * Which those are depends on the set of problems and the effort alone. */
bool shard_read_lists(struct problem_list *list, const struct options *options,
                      struct error *error);
