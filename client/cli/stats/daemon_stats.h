/* The daemon's statistics, and their forms. */
#pragma once

#include <jansson.h>

#include "client/cli/base/cli.h"

/* For the options' time. The caller frees the response, which has `stats`. */
Pretune__Response *stats_fetch(const struct options *options, Pretune__StatsRequest asked,
                               struct error *error);

Pretune__TypeStats stats_total(const Pretune__Stats *stats);
double stats_hit_rate(const Pretune__TypeStats *row);
/* The geometric mean; 0 if nothing was compared. */
double stats_gain(const Pretune__TypeStats *row);

json_t *stats_json(const Pretune__Stats *stats);
void stats_print_text(FILE *stream, const Pretune__Stats *stats);
/* `stats` is NULL if the daemon did not answer. */
void stats_print_prometheus(FILE *stream, const Pretune__Stats *stats);
