/* Sending the answer to one problem of a query. `position` counts from 1, and is 0 for an action.
 */
#pragma once

#include "daemon/db/tables/entry_sql.h"
#include "daemon/serve/socket/connection.h"
#include "proto/problem/key.h"

/* Where an answer goes, and what its client is to know besides. */
struct addressee {
    const struct exchange *exchange;
    const Pretune__Query *query;
    uint32_t position;
    char *other_libraries; /* may be NULL */
    struct candidates excluded;
    bool provisional;
};

void answer_refusal(const struct addressee *to, const struct error *error);

/* Sends the candidates that the constraints allow, or says why there are none. True if a stored
 * plan, for the exact `graph`, went with them. */
bool answer_from_entry(const struct addressee *to, const Pretune__Entry *entry,
                       const Pretune__Constraints *constraints, const char *graph, bool cached);

/* For a problem with an empty tensor, which needs no GPU and no entry. */
void answer_empty(const struct addressee *to, const struct problem_key *key);
