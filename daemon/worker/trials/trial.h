/* A trial is one candidate in one search, with all that the search has learnt of it. It starts
 * deferred, and trial_settle() gives it its outcome. The search's `struct trials` owns every
 * trial, and a trial owns its op, which it keeps only while it is being tried or is ranked. Only
 * the worker's main thread uses them. */
#pragma once

#include "daemon/worker/trials/lister.h"

#define MAX_TIMINGS 15

/* Slower than the leader by this factor, a candidate can win only a constrained request. */
#define HOPELESS_FACTOR 3
/* A run this long costs enough not to be repeated for a hopeless candidate. */
#define LONG_RUN_US 2000

struct trial {
    const struct lister *lister;
    struct choice choice;
    uint32_t library_rank; /* 0 if the knob search found it */
    Pretune__Outcome outcome;
    char reason[256];

    double time_us;
    double spread;
    double host_us; /* the least that a launch has taken on the host */
    double error;
    double timings_us[MAX_TIMINGS];
    int timing_count;

    bool is_retimed;  /* the timings are those of the rounds */
    bool unconfirmed; /* ranked for now, and not yet checked on the other test data */
    bool distrusted;  /* it has given a wrong result */
    bool faulted;     /* and that, or worse, cost this job a worker */
    bool naive;       /* known to take very long, as the library's last resort */
    bool is_usual;    /* the queries that a program makes list it */
    bool pinned;
    bool overdue;                /* an earlier search has left it to be tried again */
    bool inherited;              /* from another size of a dynamic problem, with any `kernels` */
    bool postponed;              /* it needs compiling, and inherited ones do not */
    ProtobufCBinaryData kernels; /* the job's */
    bool was_ranked;             /* it was ranked before it was excluded */
    uint32_t standing;

    pretune_op *op;
    double building_us;  /* the processor time of its first build, or 0 */
    struct build *build; /* while it is with the compiling threads */

    /* The knob search's. */
    double prescreen_us;   /* a rough time, of a run that was not verified */
    double parent_us;      /* of the fastest trial that proposed compiling this one */
    bool expanded;         /* its neighbours have been tried */
    double engine_best_us; /* the best time of its engine at that moment */
};

/* Also used for subsets, which do not own their items. */
struct trials {
    struct trial **items;
    size_t count;
};

void trials_add(struct trials *trials, struct trial *trial);
void trials_free_all(struct trials *trials);

/* Returns NULL if the search has no trial of that choice. */
struct trial *trials_find(const struct trials *trials, const struct lister *lister,
                          const struct choice *choice);

/* Appends a deferred trial. */
struct trial *trial_new(struct trials *trials, const struct lister *lister,
                        const struct choice *choice);

/* Sets the outcome. Unless the trial is ranked, its op goes and `reason` says why. An excluded one
 * keeps its time. */
void trial_settle(struct trial *trial, Pretune__Outcome outcome, const char *reason);

/* Adds a timing, and updates the median and the spread. */
void trial_add_timing(struct trial *trial, double time_us);

const struct family *trial_family(const struct trial *trial);
bool trial_is_compiled(const struct trial *trial);
bool trial_same_engine(const struct trial *a, const struct trial *b);
bool trial_allowed(const struct trial *trial, const Pretune__Constraints *constraints);

/* Says whether every request for a library and numerical class that allows `b` also allows `a`. */
bool trial_covers_class(const struct trial *a, const struct trial *b);

/* Says whether that holds under any workspace limit too. */
bool trial_covers(const struct trial *a, const struct trial *b);
/* Says the same, with workspaces rounded up to a power of two, and tiny ones all alike. */
bool trial_covers_roughly(const struct trial *a, const struct trial *b);

/* Returns the trial as a candidate of this version of its family. The caller frees it. */
Pretune__Candidate *trial_to_message(const struct trial *trial, const struct graph *graph);
