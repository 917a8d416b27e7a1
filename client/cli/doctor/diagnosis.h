/* A diagnosis is the state of one run of `pretune doctor`: the findings for the user, and the facts
 * that one check leaves for the later ones.
 *
 * It lies in memory that the parent shares with each check's process, so it survives a check that
 * crashes. Its pointers therefore lead only to string literals and to the options, which every
 * process has. One check runs at a time, and meanwhile the parent reads only the deadline. */
#pragma once

#include <limits.h>
#include <sys/types.h>

#include "client/cli/base/options.h"

#define MAX_FINDINGS (4 * MAX_DEVICES)

enum result {
    RESULT_OK,
    RESULT_SKIPPED,
    RESULT_WARNING,
    RESULT_FAULT
};

struct diagnosis {
    const struct options *options;
    int64_t timeout_ms;

    /* The check that is running. */
    _Atomic int64_t deadline_ms; /* after which it counts as hung */
    const char *check;           /* its name */
    const char *doing;           /* its present step, for the message if it crashes or hangs */
    bool finished;

    /* From check_config(): the settings of a daemon that would be started here. An empty one is not
     * set. */
    char listen_path[PATH_MAX], db_path[PATH_MAX], profile_path[PATH_MAX];
    char libs[PATH_MAX], python[PATH_MAX];

    /* From check_socket() and check_daemon(). */
    char socket_path[PATH_MAX]; /* empty if no daemon answers */
    pid_t peer_pid;             /* of the process that opened the socket */
    uid_t peer_uid;
    bool daemon_serves; /* it has a GPU, or a profile, and libraries */
    bool uses_profile;  /* as the daemon says, or else as the settings do */

    /* From check_driver(), check_gpus() and check_libraries(). */
    int driver_cuda; /* as 1000 * major + 10 * minor; 0 if there is no usable driver */
    bool has_gpu;
    bool has_libraries;

    size_t finding_count;
    struct finding {
        const char *check;
        enum result result;
        struct error what, fix; /* only their messages are used */
    } findings[MAX_FINDINGS];
};

/* Adds a finding of the running check, unless there are MAX_FINDINGS already. */
void diagnosis_add(struct diagnosis *state, enum result result, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* Says what the user should do about the last finding, which must be a warning or a fault. */
void diagnosis_add_fix(struct diagnosis *state, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Gives the running check its whole timeout again, from now. */
void diagnosis_reset_deadline(struct diagnosis *state);
