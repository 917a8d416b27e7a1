/* This module decides how far a correct candidate's output may be from the reference. The tolerance
 * follows from the graph's types, the length of its sums, and the candidate's numerical notes. The
 * functions are pure, and run on the host. */
#pragma once

#include "daemon/worker/reference/reference_eval.h"

/* Describes the rounding on the way to one output. An epsilon of 0 means exact arithmetic. */
struct rounding {
    enum dtype output;
    double terms;         /* the length of the longest sum */
    double accumulator;   /* the epsilon of the type in which that is added up */
    double working;       /* the epsilon of what a kernel multiplies, or keeps between passes */
    double working_steps; /* by how many times `working` a kernel without notes may be off */
    bool drifts;          /* the sum's errors pile up in one direction */
    bool has_f32_product;
    bool allows_tf32;
    bool approximates; /* it has a function like tanh, which hardware approximates */
    bool has_epilogue;
    bool keeps_whole_numbers; /* exact data gives an exact result */
};

struct rounding tolerance_rounding_of(const struct graph *graph, int output);

/* The results of a comparison, from best to worst. */
enum accuracy {
    ACCURATE,
    ACCURATE_AS_TF32,    /* only if the candidate is also noted as TF32 */
    ACCURATE_AS_REDUCED, /* only if it is also noted as keeping sums in a narrower type */
    IMPRECISE,           /* too much rounding, of a kind that its method explains */
    DOUBTFUL,            /* imprecise or wrong; exact data tells which */
    WRONG,
};

struct comparison {
    enum accuracy accuracy;
    double error;  /* the largest deviation beyond the output's own rounding, over its scale */
    int64_t worst; /* the sample that has it */
};

/* Says whether rounding could hide a lost term from a check on random data, while exact data would
 * show it. */
bool tolerance_requires_exact_data(const struct graph *graph, uint32_t notes);

/* Compares the sampled values in `actual` with the expected ones. `notes` are the candidate's. A
 * NaN in `actual` is wrong. With `exact`, the data is whole numbers whose sums need no rounding. */
struct comparison tolerance_compare(const struct rounding *rounding, uint32_t notes, bool exact,
                                    const struct expected *expected, const double *actual);
