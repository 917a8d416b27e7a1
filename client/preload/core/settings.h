/* The process's settings, which are read from the environment at first use, and its locks. */
#pragma once

#include "client/run/run_counters.h"
#include "proto/problem/problem.h"

struct state {
    uint32_t disabled_types;
    uint32_t excluded_notes;
    int64_t wait_ms;
    bool waits_for_all; /* and not only where the program would search for longer itself */
    bool wait_matmul;
    bool frozen;
    bool quiet;
    bool strict;
    bool has_errata;        /* of its own, by which it may turn down all that it is offered */
    bool emulates_products; /* a variable changes cuBLASLt's arithmetic */
    bool has_lock;          /* the choices outlive the run */
    /* Each is NULL if there is none. */
    char *run_folder;
    char *lock_file_path;
    char *record_path;
    char *trace_path;
    struct run_counters *counters; /* the run's, or else one that nobody reads */
};

const struct state *state_get(void);

bool state_disables(const struct problem_type *type);
bool state_disables_all(void);

/* None is held while another is taken, and a fork waits for all of them. */
enum lock {
    LOCK_AHEAD,
    LOCK_SETUP,
    LOCK_CHOICES,
    LOCK_SHADOWS,
    LOCK_MATMULS,
    LOCK_DIGESTS,
    LOCK_OFFERED_PLANS,
    LOCK_COUNT
};
void state_lock(enum lock lock);
void state_unlock(enum lock lock);
