/* The line that ends `pretune run`, on standard error. */
#ifndef CLIENT_CLI_SUMMARY_H
#define CLIENT_CLI_SUMMARY_H

#include "client/run/tally.h"

void summary_print(const struct tally *tally, bool as_json);

#endif
