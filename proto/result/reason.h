/* These are the reasons for which the preload steps aside, which means that it passes a program's
 * call to the library unchanged. Each such call is counted under one of them, and
 * docs/jobs/troubleshooting.md explains them to users. */
#pragma once

enum reason {
    REASON_NONE,
    REASON_DISABLED,
    REASON_NO_LIBRARY,
    REASON_NO_DEVICE,
    REASON_NOT_CAPTURED,
    REASON_NOT_CACHED,
    REASON_OUT_OF_TIME,
    REASON_DETERMINISTIC,
    REASON_POSITIONS,
    REASON_LOCKED,
    REASON_BANNED,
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
    REASON_NOT_REPLACED,
    REASON_COUNT
};

/* Returns the name that the trace, the statistics and JSON show, such as "no_daemon". */
const char *reason_name(enum reason reason);

/* Returns the words that follow a count of calls in a run's last line, such as "not in the cache
 * yet". */
const char *reason_phrase(enum reason reason);
