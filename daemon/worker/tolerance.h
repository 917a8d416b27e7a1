/* How far a correct candidate's output may be from the reference. */
#ifndef WORKER_TOLERANCE_H
#define WORKER_TOLERANCE_H

#include "proto/graph.h"

/* The reference's values at the sampled elements. */
struct expected {
    int64_t count;
    double *values;
    double scale; /* the largest root of a sum of squared terms: the size of a typical output */
    bool exact;   /* the data is whole numbers whose sums need no rounding */
};

enum accuracy {
    ACCURATE,
    ACCURATE_AS_TF32, /* only if the candidate is also noted as TF32 */
    IMPRECISE,        /* too much rounding, of a kind that its method explains */
    DOUBTFUL,         /* that, or wrong; exact data tells which */
    WRONG,
};

struct comparison {
    enum accuracy accuracy;
    double error;  /* the largest deviation beyond the output's own rounding, over the scale */
    int64_t worst; /* the sample that has it */
};

/* Whether rounding could hide a lost term from a check on random data, and exact data would show
 * it. */
bool tolerance_wants_exact_data(const struct graph *graph, uint32_t notes);

/* `notes` are the candidate's. A NaN in `actual` is wrong. */
struct comparison tolerance_compare(const struct graph *graph, uint32_t notes,
                                    const struct expected *expected, const double *actual);

#endif
