#include "proto/result/reason.h"

static const struct {
    const char *name;
    const char *phrase;
} reasons[REASON_COUNT] = {
    [REASON_NONE] = {"none", "for no reason"},
    [REASON_DISABLED] = {"disabled", "turned off by PRETUNE_DISABLE"},
    [REASON_NO_LIBRARY] = {"no_library", "with libraries that cannot be identified"},
    [REASON_NO_DEVICE] = {"no_device", "without a GPU"},
    [REASON_NOT_CAPTURED] = {"not_captured", "of a kind that pretune does not tune"},
    [REASON_NOT_CACHED] = {"not_cached", "not in the cache yet"},
    [REASON_OUT_OF_TIME] = {"out_of_time", "not tuned in time"},
    [REASON_DETERMINISTIC] = {"deterministic", "that must be deterministic"},
    [REASON_POSITIONS] = {"positions", "whose caller needs the library's own list"},
    [REASON_LOCKED] = {"locked", "already settled by this run or its lock file"},
    [REASON_BANNED] = {"banned", "whose kernels are banned"},
    [REASON_RUN_FULL] = {"run_full", "past the run's limit of problems"},
    [REASON_NO_DAEMON] = {"no_daemon", "with no daemon running"},
    [REASON_SILENT_DAEMON] = {"silent_daemon", "that the daemon did not answer in time"},
    [REASON_BAD_ANSWER] = {"bad_answer", "that the daemon could not answer"},
    [REASON_DENIED] = {"denied", "with libraries that the daemon may not load"},
    [REASON_NO_CANDIDATE] = {"no_candidate", "that no kernel supports"},
    [REASON_SHORTAGE] = {"shortage", "for lack of memory or room in the queue"},
    [REASON_TUNING_FAILED] = {"tuning_failed", "whose tuning failed"},
    [REASON_UNUSABLE] = {"unusable", "whose stored kernels the library refused"},
    [REASON_PLAN_REFUSED] = {"plan_refused", "that had to be compiled again"},
    [REASON_NOT_REPLACED] = {"not_replaced", "whose faster kernel could not run"},
};

const char *reason_name(enum reason reason)
{
    return reasons[reason].name;
}

const char *reason_phrase(enum reason reason)
{
    return reasons[reason].phrase;
}
