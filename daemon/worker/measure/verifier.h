/* Checking what a candidate wrote, and that it wrote nothing else. */
#pragma once

#include "daemon/worker/measure/test_buffers.h"
#include "daemon/worker/reference/tolerance.h"

struct verification {
    enum accuracy accuracy;
    double error;
    uint64_t output_checksum;
    bool wrote_astray;
    char cause[256]; /* if it is IMPRECISE or WRONG */
};

struct verifier {
    struct test_buffers *test_buffers;
    struct knowledge {
        bool known;
        struct expected expected[MAX_TENSORS]; /* none for a transpose, which is compared whole */
        uint64_t input_checksum;
        /* Later runs, and other knobs of one engine, often give the same bits again. */
        struct verification last;
        uint32_t last_notes;
    } of[DATA_COUNT];
    double *actual;
    double *scratch; /* on the GPU: a value for each sample */
};

/* Computes the reference for the random data. The verifier needs verifier_close() whatever the
 * result. */
bool verifier_open(struct verifier *verifier, struct test_buffers *test_buffers,
                   struct error *error);
void verifier_close(struct verifier *verifier);

/* Gives the rig that data, and computes its reference the first time. */
bool verifier_switch(struct verifier *verifier, enum test_data data, struct error *error);

/* Fails if anything has changed them. */
bool verifier_check_inputs(struct verifier *verifier, struct error *error);

/* Queues the poisoning of the outputs, the workspace and their guards. An output that is added into
 * gets its first values again. */
void verifier_poison(struct verifier *verifier, uint64_t workspace_bytes);

/* Judges what has run since. False if the GPU reports an error. */
bool verifier_judge(struct verifier *verifier, uint32_t notes, uint64_t workspace_bytes,
                    struct verification *verification, struct error *error);
