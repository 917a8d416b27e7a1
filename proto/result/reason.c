#include "proto/result/reason.h"

const char *reason_name(enum reason reason)
{
    static const char *const names[REASON_COUNT] = {
        [REASON_NONE] = "none",
        [REASON_DISABLED] = "disabled",
        [REASON_NO_LIBRARY] = "no_library",
        [REASON_NO_DEVICE] = "no_device",
        [REASON_NOT_CAPTURED] = "not_captured",
        [REASON_NOT_CACHED] = "not_cached",
        [REASON_OUT_OF_TIME] = "out_of_time",
        [REASON_DETERMINISTIC] = "deterministic",
        [REASON_POSITIONS] = "positions",
        [REASON_LOCKED] = "locked",
        [REASON_BANNED] = "banned",
        [REASON_RUN_FULL] = "run_full",
        [REASON_NO_DAEMON] = "no_daemon",
        [REASON_SILENT_DAEMON] = "silent_daemon",
        [REASON_BAD_ANSWER] = "bad_answer",
        [REASON_DENIED] = "denied",
        [REASON_NO_CANDIDATE] = "no_candidate",
        [REASON_SHORTAGE] = "shortage",
        [REASON_TUNING_FAILED] = "tuning_failed",
        [REASON_UNUSABLE] = "unusable",
        [REASON_PLAN_REFUSED] = "plan_refused",
        [REASON_NOT_REPLACED] = "not_replaced",
    };

    return names[reason];
}
