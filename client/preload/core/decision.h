/* This module decides what a hook does about a lookup. The program gets the choices that its run
 * has already made for the problem, or else the daemon's candidates, which then become the run's
 * choices. A program that needs the same choices in every run gets the library's own, which no
 * tuning or import can change, unless a lock file holds them. When there is nothing to serve, the
 * hook steps aside: it makes the original call.
 *
 * The functions run on the program's threads, any number at once, and leave errno as it was. The
 * module owns the process's view of the run's file of choices (client/run/lock_file.h). */
#pragma once

#include "client/preload/core/candidate_list.h"
#include "client/preload/core/lookup.h"
#include "client/run/run_calls.h"
#include "proto/result/short_list.h"

enum decision_action {
    DECISION_SERVE,      /* give the program the candidates, of which there is at least one */
    DECISION_STEP_ASIDE, /* make the original call; the reason has been counted */
    DECISION_FAIL,       /* fail the call, as --strict asks for a miss */
};

/* A timed kernel that the program would run without pretune. */
struct library_choice {
    char algo[64];
    int64_t algo_id;
    uint32_t library_rank, notes;
    double time_us;
};

struct decision {
    enum decision_action action;
    /* With DECISION_STEP_ASIDE these are what the cache has, whose plans may still be of use. */
    struct candidate_list candidates;
    Pretune__StockCost stock; /* what the problem costs without pretune */
    struct bans bans;
    enum cache_state cache;
    size_t library_choice_count;
    struct library_choice library_choices[NUMERICAL_CLASSES]; /* as Answer.library_choices */
    bool is_miss;
    bool reports_to_daemon; /* the program's plans and call counts are to be sent to the daemon */
};

/* On a miss, a program that times the library's suggestions waits for tuning only if its own search
 * would take longer. This callback says whether it would. */
struct search_test {
    bool (*is_slow)(const struct lookup *lookup, void *context);
    void *context;
};

/* Completes the lookup and decides about it, which may wait for tuning. The key is read from the
 * problem's `line`. The GPU is the one that `profile`, a DEVICEPROP descriptor, describes, or with
 * NULL the thread's. Without `test`, every search counts as slow. The caller frees the lookup's key
 * and the decision, whatever the action. */
void decision_make(struct lookup *lookup, const char *line, descriptor profile,
                   const struct search_test *test, struct decision *decision);
void decision_free(struct decision *decision);

/* Returns the bans for a call that only the library answers. It fills in the lookup's key and GPU
 * as decision_make() does, and counts no hit or miss. The caller frees the key and the bans. */
struct bans decision_find_bans(struct lookup *lookup, const char *line, descriptor profile);

/* Returns what the problem would cost this program without pretune, or 0 if that is not known. */
double decision_stock_us(const struct decision *decision, const struct lookup *lookup);
