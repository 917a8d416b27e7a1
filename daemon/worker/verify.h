/* Checking what a candidate wrote, and that it wrote nothing else. */
#ifndef WORKER_VERIFY_H
#define WORKER_VERIFY_H

#include "daemon/worker/rig.h"
#include "daemon/worker/tolerance.h"

struct verifier {
    struct rig *rig;
    struct sampling sampling; /* unused for a transpose, which is compared whole */
    struct knowledge {
        bool known;
        struct expected expected;
        uint64_t input_checksum;
    } of[DATA_COUNT];
    double *actual;
    double *scratch; /* on the GPU: two values a sample */
};

struct verdict {
    enum accuracy accuracy;
    double error;
    uint64_t output_checksum;
    char cause[256]; /* if it is IMPRECISE or WRONG */
};

/* Computes the reference for the random data. The verifier needs verifier_close() whatever the
 * result. */
bool verifier_open(struct verifier *verifier, struct rig *rig, struct error *error);
void verifier_close(struct verifier *verifier);

/* Gives the rig that data, and computes its reference the first time. */
bool verifier_switch(struct verifier *verifier, enum test_data data, struct error *error);

/* Queues the poisoning of the output, the workspace and their guards. */
void verifier_poison(struct verifier *verifier, uint64_t workspace_bytes);

/* Judges what has run since. False if the GPU reports an error. */
bool verifier_judge(struct verifier *verifier, uint32_t notes, uint64_t workspace_bytes,
                    struct verdict *verdict, struct error *error);

#endif
