#include "daemon/worker/report.h"

#include <unistd.h>

#include "daemon/worker_link.h"
#include "proto/stream.h"

static struct stream daemon_stream = {.fd = WORKER_FD};

Pretune__Job *report_await_job(void)
{
    struct error error;
    Pretune__Job *job =
        stream_receive(&daemon_stream, &pretune__job__descriptor, NO_DEADLINE, &error);

    if (!job)
        _exit(0);
    return job;
}

#define SEND(kind, field, value)                         \
    do {                                                 \
        Pretune__Report report = PRETUNE__REPORT__INIT;  \
        report.body_case = PRETUNE__REPORT__BODY_##kind; \
        report.field = (value);                          \
        send_report(&report);                            \
    } while (0)

static void send_report(const Pretune__Report *report)
{
    struct error error;

    if (!stream_send(&daemon_stream, &report->base, NO_DEADLINE, &error))
        _exit(1);
}

void report_inventory(Pretune__Inventory *inventory)
{
    SEND(INVENTORY, inventory, inventory);
}

void report_ready(Pretune__Environment *environment)
{
    SEND(READY, ready, environment);
}

void report_step(Pretune__Candidate *candidate, uint64_t allowance_ms)
{
    Pretune__Step step = PRETUNE__STEP__INIT;

    step.candidate = candidate;
    step.allowance_ms = allowance_ms;
    SEND(STEP, step, &step);
}

void report_settled(Pretune__Candidate *candidate)
{
    SEND(SETTLED, settled, candidate);
}

void report_result(Pretune__Entry *entry)
{
    SEND(RESULT, result, entry);
}

void report_failure(const struct error *error)
{
    Pretune__Failure failure = PRETUNE__FAILURE__INIT;

    failure.status = error->status;
    failure.message = (char *)error->message;
    SEND(FAILURE, failure, &failure);
}

void report_fault(const char *cause, bool wrong_result)
{
    Pretune__Fault fault = PRETUNE__FAULT__INIT;

    fault.cause = (char *)cause;
    fault.wrong_result = wrong_result;
    SEND(FAULT, fault, &fault);
    /* No exit handlers: the libraries' would touch a GPU context that may be broken. */
    _exit(1);
}
