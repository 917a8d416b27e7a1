/* This module decides whether the entry in an item's slot will do for its query. The tests of the
 * entry itself are in daemon/policy/hit_check.h. Here they are combined with what the client would
 * accept, and with whether the daemon could tune for it.
 *
 * The functions take an item whose slot is loaded, on the loop's thread. They send and queue
 * nothing. */
#pragma once

#include "daemon/serve/requests/query/query_item.h"

enum decision {
    DECISION_ANSWER, /* from the slot's entry */
    DECISION_TUNE,   /* or build the missing plans, and answer then */
    DECISION_REFUSE,
};

/* Says whether to ask the tier before deciding. What this cache has tuned never waits for it. */
bool hit_or_miss_needs_tier(const struct query_item *item);

/* Decides what becomes of the item, and sets its `ranked`, `unserved` and `to.provisional`. It may
 * add to the item's requirements. For a refusal, `error` says why. */
enum decision hit_or_miss_decide(struct query_item *item, struct error *error);

/* Adds plans to the item's requirements if the entry has left them out and the client would tune,
 * since whoever warms the cache is to leave the program nothing to compile. It returns whether it
 * has done so. */
bool hit_or_miss_require_plans(struct query_item *item);
