/* The line that ends `pretune run`, on standard error. */
#ifndef CLIENT_CLI_RUN_SUMMARY_H
#define CLIENT_CLI_RUN_SUMMARY_H

#include "client/run/run_counters.h"

void summary_print(const struct run_counters *counters, bool as_json);

#endif
