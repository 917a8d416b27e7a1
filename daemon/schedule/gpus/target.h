/* Which GPU and libraries a query is for, and whether its client may have those loaded. */
#pragma once

#include "daemon/policy/hit_check.h"
#include "daemon/schedule/gpus/placement.h"
#include "proto/problem/key.h"

/* It points into itself and into the query, so it is not to be copied. */
struct target {
    struct device device;
    Pretune__Environment environment;
    const Pretune__LibrarySet *libraries;
    Pretune__LibrarySet registered; /* which `libraries` points to, if the daemon has that build */
    struct account *user;
    bool trusted;
    struct placement placement; /* all zeros until target_placement() */
};

/* After inventory_await(). */
bool target_resolve(struct target *target, const Pretune__Query *query, struct account *user,
                    struct error *error);

/* What the query asks of the entry for its problem at `index`. It borrows from the key. */
struct requirements target_requirements(const struct target *target, const Pretune__Query *query,
                                        size_t index, const struct problem_key *key);

/* Whether a worker may be given the target's libraries. */
bool target_can_tune(const struct target *target, struct error *error);

/* After that. */
const struct placement *target_placement(struct target *target, const Pretune__Query *query);
