/* This module turns a daemon's statistics into JSON. `pretune stats --json` prints that, and
 * `pretune report` embeds it in its page. */
#pragma once

#include <jansson.h>

#include "proto/pretune.pb-c.h"

/* The caller owns the result. */
json_t *stats_json(const Pretune__Stats *stats);
