/* How far a correct candidate's output may be from the reference. */
#ifndef WORKER_TOLERANCE_H
#define WORKER_TOLERANCE_H

#include "proto/graph.h"

/* The reference's values at the sampled elements. */
struct expected {
    int64_t count;
    double *values;
    double scale; /* the largest root of a sum of squared terms: the size of a typical output */
};

enum accuracy {
    ACCURATE,
    ACCURATE_AS_TF32, /* only if the candidate is also noted as TF32 */
    IMPRECISE,        /* too much rounding, of a kind that its method explains */
    WRONG,
};

struct comparison {
    enum accuracy accuracy;
    double error;  /* the largest deviation beyond the output's own rounding, over the scale */
    int64_t worst; /* the sample that has it */
};

/* `notes` are the candidate's. A NaN in `actual` is wrong. */
struct comparison tolerance_compare(const struct graph *graph, uint32_t notes,
                                    const struct expected *expected, const double *actual);

#endif
