/* What all processes of one run count together, in a file that each of them maps. */
#pragma once

#include <stdatomic.h>

#include "client/run/outbox.h"
#include "proto/base/error.h"
#include "proto/base/limits.h"
#include "proto/libs/identity.h"
#include "proto/problem/problem.h"
#include "proto/result/reason.h"

/* Where a run's answer to a question is. Most misses need no line in the choices' file, which costs
 * more than the rest of a miss. */
enum claim {
    CLAIM_NONE,
    CLAIM_LIBRARY,
    CLAIM_FILE
};

/* What a run says only once, beside the reasons for stepping aside. */
enum said {
    SAID_LOCK_FAILED = REASON_COUNT,
    SAID_CHOICES_FAILED,
    SAID_TRACE_FAILED,
    SAID_RECORD_FAILED,
    SAID_COUNT
};
_Static_assert(SAID_COUNT <= 32, "tally.said has a bit for each");

/* Time is gained on each type of problem, and lost by `pretune run` itself. */
#define GAIN_OF_LAUNCH TYPE_COUNT
#define GAIN_COUNT (TYPE_COUNT + 1)

#define RUN_COUNTERS_SLOTS ((size_t)2 * MAX_RUN_CHOICES)

struct run_counters {
    _Atomic uint64_t hits;
    _Atomic uint64_t provisional; /* of the hits */
    _Atomic uint64_t misses;
    _Atomic uint64_t tuned;          /* of the misses */
    _Atomic uint64_t version_misses; /* of the misses: other libraries have an entry */
    _Atomic uint64_t strict_errors;
    _Atomic uint64_t plans_loaded;
    _Atomic uint64_t plans_compiled; /* by the program itself */
    _Atomic uint64_t waited_us;
    _Atomic uint64_t reasons[REASON_COUNT];
    _Atomic uint64_t told[REASON_COUNT]; /* of those, to the daemon */
    _Atomic uint32_t said;               /* a bit for each reason and `enum said` */
    _Atomic bool has_said_waiting;

    _Atomic int64_t gained_us[GAIN_COUNT]; /* by all the processes together */
    _Atomic int64_t told_gained_us[GAIN_COUNT];
    _Atomic uint64_t ranks; /* a bit for each that has asked, by its number's remainder */
    /* Of the first question. */
    _Atomic bool has_environment;
    char gpu[256], cudnn_id[IDENTITY_BYTES], cublaslt_id[IDENTITY_BYTES];

    char other_libraries[128];                     /* of the first version miss */
    _Atomic uint64_t recorded[RUN_COUNTERS_SLOTS]; /* hashes of the lines in --record's file */
    _Atomic uint64_t claims[RUN_COUNTERS_SLOTS];   /* hashes of questions */
    struct outbox outbox;
};

/* Maps the run's tally, for good. NULL if the folder has none of this build's. */
struct run_counters *run_counters_open(const char *folder);
struct run_counters *run_counters_create(const char *folder, struct error *error);

/* The estimate of the time gained against stock. Ranks run side by side, so it is their mean. */
int64_t run_counters_gained_us(const struct run_counters *counters, int gain);

/* False if the text has been here before. Once the table is full, everything is new. */
bool run_counters_is_new(struct run_counters *counters, const char *text);

/* Returns the first claim that any process has made for the hash. CLAIM_NONE only looks. Once the
 * table is full, new hashes are the file's. */
enum claim run_counters_claim(struct run_counters *counters, uint64_t hash, enum claim claim);
