/* These are the counters that all processes of one run share, for the run's summary and the
 * daemon's statistics. Beside them is what else the processes have to agree on: which messages have
 * been printed, which problems recorded, and which left to the library.
 *
 * `pretune run` creates them as a file in the run's folder, and each process maps that for the rest
 * of its life. A process may be killed at any point, so nothing here is waited for: a field is
 * atomic, or is written only by whoever first changes the atomic one that guards it. Any thread may
 * use them. */
#pragma once

#include <stdatomic.h>

#include "client/run/outbox.h"
#include "client/run/run_calls.h"
#include "proto/base/error.h"
#include "proto/base/limits.h"
#include "proto/libs/identity.h"
#include "proto/problem/problem.h"
#include "proto/result/reason.h"

/* A claim says where the run's choices for a key of lock_file.h are. Most misses need no line in
 * the file, which would cost more than the rest of the miss. */
enum claim {
    CLAIM_NONE,    /* no process has met the key */
    CLAIM_LIBRARY, /* the library chooses, and the file has no line for that */
    CLAIM_FILE     /* the file decides */
};

/* These are the messages that a run prints only once. Each `enum reason` is such a message too. */
enum said {
    SAID_LOCK_FAILED = REASON_COUNT,
    SAID_CHOICES_FAILED,
    SAID_TRACE_FAILED,
    SAID_RECORD_FAILED,
    SAID_WAITING,
    SAID_COUNT
};
_Static_assert(SAID_COUNT <= 32, "run_counters.said has a bit for each");

/* Time is gained on each type of problem, and lost by `pretune run` itself. */
#define GAIN_OF_LAUNCH TYPE_COUNT
#define GAIN_COUNT (TYPE_COUNT + 1)

#define RUN_COUNTERS_TABLE_SIZE ((size_t)2 * MAX_RUN_CHOICES)

struct run_counters {
    _Atomic uint64_t hits;
    _Atomic uint64_t provisional; /* of the hits */
    _Atomic uint64_t misses;
    _Atomic uint64_t tuned;          /* of the misses */
    _Atomic uint64_t version_misses; /* of the misses: other libraries have an entry */
    _Atomic uint64_t strict_errors;
    _Atomic uint64_t plans_loaded;
    _Atomic uint64_t plans_compiled;  /* in the program's own processes */
    _Atomic uint64_t replaced;        /* kinds of call, for each process */
    _Atomic uint64_t attention_moved; /* shapes that went to PyTorch's own kernels, likewise */
    _Atomic uint64_t waited_us;
    _Atomic uint64_t reasons[REASON_COUNT];
    _Atomic uint64_t sent[REASON_COUNT]; /* how many of those the daemon has been sent */
    _Atomic uint32_t said;               /* a bit for each reason and `enum said` */

    _Atomic int64_t gained_us[GAIN_COUNT]; /* by all the processes together */
    _Atomic int64_t sent_gained_us[GAIN_COUNT];
    _Atomic uint64_t ranks; /* a bit for each rank that has made a lookup, modulo 64 */
    /* The first lookup sets this flag and the three texts. */
    _Atomic bool has_environment;
    char gpu[256], cudnn_id[IDENTITY_BYTES], cublaslt_id[IDENTITY_BYTES];

    char daemon_error[320];    /* why the first call was counted as REASON_BAD_ANSWER */
    char other_libraries[128]; /* of the first version miss */
    _Atomic uint64_t recorded[RUN_COUNTERS_TABLE_SIZE]; /* hashes of the lines in --record's file */
    _Atomic uint64_t claims[RUN_COUNTERS_TABLE_SIZE];   /* hashes of keys, with their claims */
    struct outbox outbox;
    struct run_calls calls;
};

/* Maps the counters in a run's folder. Returns NULL if it has none of this build's size. */
struct run_counters *run_counters_open(const char *folder);

/* Creates the file, which must not exist, and maps it. Returns NULL on failure. */
struct run_counters *run_counters_create(const char *folder, struct error *error);

/* Returns the estimate of the time gained against stock, for the index of a problem type or for
 * GAIN_OF_LAUNCH. Ranks run side by side, so it is their mean. */
int64_t run_counters_gained_us(const struct run_counters *counters, int gain);

/* Returns true to the first caller in the run, who is to print the message. That is an `enum said`
 * or an `enum reason`. */
bool run_counters_say_once(struct run_counters *counters, unsigned message);

/* Adds a problem's line to `recorded`, and says whether it is new there. Once the table is full,
 * every line that it lacks is new. */
bool run_counters_is_new(struct run_counters *counters, const char *text);

/* Makes the claim unless the hash has one, and returns the first claim that any process has made
 * for it. CLAIM_NONE only looks. Once the table is full, new hashes get CLAIM_FILE. */
enum claim run_counters_claim(struct run_counters *counters, uint64_t hash, enum claim claim);
