/* A target is the GPU and the libraries that a query is for. This module works them out from the
 * query, and decides whether its user may have a worker load those libraries. Anyone may look up
 * entries for any libraries, but a worker loads only those in the daemon's registry, or those that
 * the daemon's own user names. A target owns no memory, and is used on the loop's thread. */
#pragma once

#include "daemon/policy/requirements.h"
#include "daemon/schedule/gpus/placement.h"
#include "proto/problem/key.h"

/* It points into itself and into the query, so it is not to be copied. */
struct target {
    struct device device;
    Pretune__Environment environment;
    const Pretune__LibrarySet *libraries;
    Pretune__LibrarySet registered; /* which `libraries` points to, if the daemon has that build */
    struct account *user;
    bool trusted;               /* a worker may load the libraries */
    struct placement placement; /* all zeros until target_placement() */
};

/* Fills in a zeroed target. Call it after inventory_await(). */
bool target_resolve(struct target *target, const Pretune__Query *query, struct account *user,
                    struct error *error);

/* Returns what the query asks of the entry for its problem at `index`. The result borrows from the
 * key. */
struct requirements target_requirements(const struct target *target, const Pretune__Query *query,
                                        size_t index, const struct problem_key *key);

/* Says whether a worker may be given the target's libraries, and if not, why. */
bool target_can_tune(const struct target *target, struct error *error);

/* Returns where the target's jobs may run. Call it only if target_can_tune() is true. */
const struct placement *target_placement(struct target *target, const Pretune__Query *query);
