/* These are the text formats in which `pretune stats` prints a daemon's statistics. Each is in the
 * file of its name, and leaves it to the caller to check the stream for errors. */
#pragma once

#include <stdio.h>

#include "proto/pretune.pb-c.h"

void stats_text_print(FILE *stream, const Pretune__Stats *stats);

/* `stats` is NULL if the daemon did not answer. Then only the metric pretune_up is printed, as
 * 0. */
void stats_prometheus_print(FILE *stream, const Pretune__Stats *stats);
