/* This module fetches a daemon's statistics, and computes the totals and ratios that every output
 * format shows. The daemon sends one row of counts for each problem type. */
#pragma once

#include "client/cli/base/options.h"

/* Sends `asked`, with the time of --since if that is given. The caller frees the response, whose
 * body is `stats`. Returns NULL on failure. */
Pretune__Response *daemon_stats_fetch(const struct options *options, Pretune__StatsRequest asked,
                                      struct error *error);

/* Adds the rows up. The time that runs have spent around their programs belongs to no type, and is
 * subtracted from the total time gained. */
Pretune__TypeStats daemon_stats_total(const Pretune__Stats *stats);

/* Returns a number from 0 to 1. */
double daemon_stats_hit_rate(const Pretune__TypeStats *row);

/* Returns the geometric mean of the heuristic's time over the winner's, or 0 if nothing was
 * compared. */
double daemon_stats_gain(const Pretune__TypeStats *row);
