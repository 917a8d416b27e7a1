/* This module builds and sends the response to one problem of a query or an action. It chooses
 * which of an entry's candidates and plans the client gets. It keeps no state, borrows all its
 * arguments, and runs on the loop's thread. */
#pragma once

#include "daemon/policy/candidates.h"
#include "daemon/serve/socket/exchange.h"
#include "proto/problem/key.h"

/* Where an answer goes, and what its client is to know besides. */
struct addressee {
    const struct exchange *exchange;
    const Pretune__Query *query;
    uint32_t position;          /* of the problem in the query, from 1; 0 for an action */
    char *other_libraries;      /* names other builds that have an entry, or is NULL */
    struct candidates excluded; /* the choices that a program is to avoid */
    bool provisional;           /* the entry is only the library's own order */
};

void answer_refusal(const struct addressee *to, const struct error *error);

/* Sends the candidates that the constraints allow, or says why there are none. It returns whether a
 * stored plan, for the exact `graph`, went with them. */
bool answer_from_entry(const struct addressee *to, const Pretune__Entry *entry,
                       const Pretune__Constraints *constraints, const char *graph, bool cached);

/* Answers a problem with an empty tensor, which needs no GPU and no entry. */
void answer_empty(const struct addressee *to, const struct problem_key *key);
