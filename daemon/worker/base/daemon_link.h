/* This module is the worker's end of its socket to the daemon, which it inherits as WORKER_FD. The
 * worker receives orders and sends reports, which are the messages of proto/worker.proto.
 *
 * Every call blocks, and only the main thread may make one. No call returns an error: the process
 * exits if the daemon is gone or sends an order that was not expected. */
#pragma once

#include "proto/base/error.h"
#include "proto/worker.pb-c.h"

/* Waits for the next job, which the caller frees. */
Pretune__Job *daemon_link_await_job(void);

/* Asks for the GPU lock, and waits until the daemon grants it. */
Pretune__LockGranted daemon_link_await_lock(void);
void daemon_link_release_lock(void);

void daemon_link_send(const Pretune__Report *report);

/* Sends a report whose body is `value`, which is only borrowed. An example is
 * DAEMON_LINK_REPORT(STEP, step, &step). */
#define DAEMON_LINK_REPORT(kind, field, value)           \
    do {                                                 \
        Pretune__Report report = PRETUNE__REPORT__INIT;  \
        report.body_case = PRETUNE__REPORT__BODY_##kind; \
        report.field = (value);                          \
        daemon_link_send(&report);                       \
    } while (0)

/* Reports that the job, or the start of the worker, has failed. */
void daemon_link_report_failure(const struct error *error);

/* Reports that the current step went wrong, and exits. The daemon holds the fault against the
 * step's candidate, if the step named one. */
_Noreturn void daemon_link_report_fault(const char *cause, bool wrong_result);

/* Reports the error as a fault, and exits. If the error is a shortage, the daemon fails the job and
 * blames no candidate. */
_Noreturn void daemon_link_report_error(const struct error *error);
