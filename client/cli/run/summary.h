/* This module prints the last line of `pretune run` on standard error, from the counters that the
 * program's processes have shared. */
#pragma once

#include "client/run/run_counters.h"

void summary_print_text(const struct run_counters *counters);
void summary_print_json(const struct run_counters *counters);
