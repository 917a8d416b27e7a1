/* The verifier checks what one run of a candidate wrote, and that it wrote nothing else. It
 * compares sampled elements of each output with the reference, scans all elements for ones that are
 * unwritten or not finite, and checks the guards and the inputs. A transpose is compared whole, bit
 * for bit. search/verify_trial.c decides which runs to check and what follows from the result.
 *
 * A verifier borrows the test buffers, and owns the reference's values and some scratch memory on
 * the GPU. Only the main thread uses it. */
#pragma once

#include "daemon/worker/measure/test_buffers.h"
#include "daemon/worker/reference/tolerance.h"

struct verification {
    enum accuracy accuracy;
    double error; /* as in struct comparison */
    uint64_t output_checksum;
    bool wrote_out_of_bounds;
    char cause[256]; /* what is off, unless `accuracy` is ACCURATE */
};

struct verifier {
    struct test_buffers *buffers;
    struct data_state {
        bool is_prepared;
        struct expected expected[MAX_TENSORS]; /* none for a transpose, which is compared whole */
        uint64_t input_checksum;
        /* The last result. Later runs, and other knobs of one engine, often give the same bits,
         * which need not be compared again. */
        struct verification last;
        uint32_t last_notes;
    } of[DATA_COUNT];
    double *actual;  /* on the host: the sampled values of one output */
    double *scratch; /* on the GPU: a value for each sample */
};

/* Computes the reference for the buffers' random data. The caller calls verifier_close() whatever
 * the result, and before it closes the buffers. */
bool verifier_open(struct verifier *verifier, struct test_buffers *buffers, struct error *error);
void verifier_close(struct verifier *verifier);

/* Fills the buffers with that kind of data, and computes its reference the first time. */
bool verifier_switch(struct verifier *verifier, enum test_data data, struct error *error);

/* Fails if anything has written into or around the inputs. */
bool verifier_check_inputs(struct verifier *verifier, struct error *error);

/* Queues filling the outputs, the workspace and their guards with poison. An output that a launch
 * adds to gets its initial values again. */
void verifier_poison(struct verifier *verifier, uint64_t workspace_bytes);

/* Checks what has run since verifier_poison(), and fills in `verification`. `notes` are the
 * candidate's. A wrong result is not a failure: it returns false only if the check itself could not
 * run. */
bool verifier_check_run(struct verifier *verifier, uint32_t notes, uint64_t workspace_bytes,
                        struct verification *verification, struct error *error);
