/* How far a correct candidate's output may be from the reference. */
#pragma once

#include "daemon/worker/reference/reference_eval.h"

/* What rounds on the way to one output. An epsilon of 0 is exact arithmetic. */
struct rounding {
    enum dtype output;
    double terms;       /* of the longest sum */
    double accumulator; /* the epsilon of what that is added up in */
    double working; /* and of the values that a kernel multiplies, or keeps between its passes */
    double working_steps; /* how many of that epsilon a kernel with no note for it may be off by */
    bool drifts;          /* the sum's errors pile up in one direction */
    bool has_f32_product;
    bool allows_tf32;
    bool approximates; /* tanh and its like, which the libraries take from the hardware */
    bool has_epilogue;
    bool keeps_whole_numbers; /* exact data gives an exact result */
};

struct rounding rounding_of(const struct graph *graph, int output);

enum accuracy {
    ACCURATE,
    ACCURATE_AS_TF32,    /* only if the candidate is also noted as TF32 */
    ACCURATE_AS_REDUCED, /* only if it is also noted as keeping sums in a narrower type */
    IMPRECISE,           /* too much rounding, of a kind that its method explains */
    DOUBTFUL,            /* that, or wrong; exact data tells which */
    WRONG,
};

struct comparison {
    enum accuracy accuracy;
    double error;  /* the largest deviation beyond the output's own rounding, over its scale */
    int64_t worst; /* the sample that has it */
};

/* Whether rounding could hide a lost term from a check on random data, and exact data would show
 * it. */
bool tolerance_wants_exact_data(const struct graph *graph, uint32_t notes);

/* `notes` are the candidate's. A NaN in `actual` is wrong. With `exact`, the data is whole numbers
 * whose sums need no rounding. */
struct comparison tolerance_compare(const struct rounding *rounding, uint32_t notes, bool exact,
                                    const struct expected *expected, const double *actual);
