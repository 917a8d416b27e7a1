/* The candidates of one search, and what is known of each. */
#ifndef WORKER_TRIAL_H
#define WORKER_TRIAL_H

#include "daemon/worker/family.h"

#define MAX_TIMINGS 9

struct trial {
    const struct family *family;
    struct choice choice;
    uint32_t library_rank; /* 0 if the knob search found it */
    Pretune__Outcome outcome;
    char reason[256];

    double time_us;
    double spread;
    double error;
    double timings_us[MAX_TIMINGS];
    int timing_count;

    pretune_op *op;
    bool distrusted; /* it was wrong in an earlier worker */
    bool expanded;   /* its neighbours have been listed */
};

/* Also used for subsets, which do not own their items. */
struct trials {
    struct trial **items;
    size_t count;
};

void trials_add(struct trials *trials, struct trial *trial);
void trials_free_all(struct trials *trials);
struct trial *trials_find(const struct trials *trials, const struct family *family,
                          const struct choice *choice);

/* Appends a deferred trial. */
struct trial *trial_new(struct trials *trials, const struct family *family,
                        const struct choice *choice);

/* Sets the outcome. Unless the trial is ranked, its op goes and `reason` says why. */
void trial_settle(struct trial *trial, Pretune__Outcome outcome, const char *reason);

/* Adds a timing, and updates the median and the spread. */
void trial_add_timing(struct trial *trial, double time_us);

bool trial_allowed(const struct trial *trial, const Pretune__Constraints *constraints);

/* Whether a request for a library and numerical class that allows `b` also allows `a`, and whether
 * that holds under a workspace limit too. */
bool trial_covers_class(const struct trial *a, const struct trial *b);
bool trial_covers(const struct trial *a, const struct trial *b);

/* The caller frees the message. */
Pretune__Candidate *trial_to_message(const struct trial *trial, const struct graph *graph);

#endif
