/* Sending the answer to one problem of a query. `position` counts from 1. */
#ifndef DAEMON_SERVE_ANSWER_H
#define DAEMON_SERVE_ANSWER_H

#include "daemon/serve/connection.h"
#include "proto/problem.h"

/* Sends the candidates that the constraints allow, or says why there are none. True if a stored
 * plan went with them. */
bool answer_from_entry(const struct exchange *exchange, uint32_t position,
                       const Pretune__Entry *entry, const Pretune__Constraints *constraints,
                       bool cached);

/* For a problem with an empty tensor, which needs no GPU and no entry. */
void answer_empty(const struct exchange *exchange, uint32_t position, const struct problem *problem,
                  const char *canonical);

#endif
