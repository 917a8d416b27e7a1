/* What all processes of one run count together, in a file that each of them maps. */
#ifndef CLIENT_RUN_TALLY_H
#define CLIENT_RUN_TALLY_H

#include <stdatomic.h>

#include "proto/error.h"
#include "proto/limits.h"

/* Why the preload let a call through. */
enum reason {
    REASON_NONE,
    REASON_DISABLED,
    REASON_NO_LIBRARY,
    REASON_NO_DEVICE,
    REASON_NOT_CAPTURED,
    REASON_NOT_CACHED,
    REASON_OUT_OF_TIME,
    REASON_LOCKED,
    REASON_RUN_FULL,
    REASON_NO_DAEMON,
    REASON_SILENT_DAEMON,
    REASON_BAD_ANSWER,
    REASON_DENIED,
    REASON_NO_CANDIDATE,
    REASON_SHORTAGE,
    REASON_TUNING_FAILED,
    REASON_UNUSABLE,
    REASON_PLAN_REFUSED,
    REASON_COUNT
};

/* As the trace and the summary spell it, such as "no_daemon". */
const char *reason_name(enum reason reason);

struct tally {
    _Atomic uint64_t hits;
    _Atomic uint64_t misses;
    _Atomic uint64_t tuned;          /* of the misses */
    _Atomic uint64_t version_misses; /* of the misses: other libraries have an entry */
    _Atomic uint64_t strict_errors;
    _Atomic uint64_t plans_loaded;
    _Atomic uint64_t plans_compiled; /* by the program itself */
    _Atomic uint64_t waited_us;
    _Atomic uint64_t reasons[REASON_COUNT];
    _Atomic uint32_t said;     /* a bit for each reason that has been explained */
    char other_libraries[128]; /* of the first version miss */
    _Atomic uint64_t recorded[2 * MAX_RUN_CHOICES]; /* hashes of the lines in --record's file */
};

/* Maps the run's tally, for good. NULL if the folder has none of this build's. */
struct tally *tally_open(const char *folder);
struct tally *tally_create(const char *folder, struct error *error);

/* False if the text has been here before. Once the table is full, everything is new. */
bool tally_is_new(struct tally *tally, const char *text);

#endif
