/* This module implements --shard for `pretune warm` and `pretune problems`. It splits a list of
 * problems among the jobs of a cluster, so that each job's part takes about as long to tune.
 *
 * The jobs do not talk to each other. Each computes the whole split, which depends only on the set
 * of problems, the effort and the number of shards. */
#pragma once

#include "client/cli/base/options.h"
#include "client/formats/lists.h"

/* Reads the files that the arguments name into `list`, which the caller frees. Under --shard it
 * keeps only that shard's problems, in their order. It fails only for a bad --shard, and then has
 * read nothing. Bad lines and files are counted in the list. */
bool shard_read_lists(struct problem_list *list, const struct options *options,
                      struct error *error);
