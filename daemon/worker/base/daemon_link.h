/* The worker's side of its socket to the daemon. The process ends when the daemon is gone. */
#pragma once

#include "proto/base/error.h"
#include "proto/worker.pb-c.h"

/* Blocks. The caller frees the job. */
Pretune__Job *daemon_link_await_job(void);

/* Asks for the GPU, and blocks until it is this worker's turn. */
Pretune__LockGranted daemon_link_await_lock(void);
void daemon_link_release_lock(void);

void daemon_link_report_inventory(Pretune__Inventory *inventory);
void daemon_link_report_ready(Pretune__Environment *environment);
void daemon_link_report_step(Pretune__Step *step);
void daemon_link_report_settled(Pretune__Candidate *candidate);
void daemon_link_report_result(Pretune__Entry *entry);
void daemon_link_report_engines(Pretune__Engines *engines);
void daemon_link_report_occupancy(Pretune__Occupancy *occupancy);
void daemon_link_report_failure(const struct error *error);
_Noreturn void daemon_link_report_fault(const char *cause, bool wrong_result);

/* A fault too, unless the error is a shortage. That fails the job, and no candidate is blamed. */
_Noreturn void daemon_link_report_error(const struct error *error);
