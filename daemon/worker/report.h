/* The worker's side of its socket to the daemon. The process ends when the daemon is gone. */
#ifndef WORKER_REPORT_H
#define WORKER_REPORT_H

#include "proto/error.h"
#include "proto/worker.pb-c.h"

/* Blocks. The caller frees the job. */
Pretune__Job *report_await_job(void);

void report_inventory(Pretune__Inventory *inventory);
void report_ready(Pretune__Environment *environment);
/* `candidate` may be NULL. */
void report_step(Pretune__Candidate *candidate, uint64_t allowance_ms);
void report_settled(Pretune__Candidate *candidate);
void report_result(Pretune__Entry *entry);
void report_failure(const struct error *error);
_Noreturn void report_fault(const char *cause, bool wrong_result);

#endif
