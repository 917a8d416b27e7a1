/* The line that ends `pretune run`, on standard error. */
#pragma once

#include "client/run/run_counters.h"

void summary_print(const struct run_counters *counters, bool as_json);
