#include "daemon/worker/base/daemon_link.h"

#include <unistd.h>

#include "proto/wire/message.h"
#include "proto/wire/stream.h"
#include "proto/wire/worker_link.h"

static struct stream daemon_stream = {.fd = WORKER_FD};

void daemon_link_send(const Pretune__Report *report)
{
    struct error error;

    if (!stream_send(&daemon_stream, &report->base, NO_DEADLINE, &error))
        _exit(1);
}

static Pretune__Order *await_order(Pretune__Order__BodyCase expected)
{
    struct error error;
    Pretune__Order *order =
        stream_receive(&daemon_stream, &pretune__order__descriptor, NO_DEADLINE, &error);

    if (!order || order->body_case != expected)
        _exit(order != NULL);
    return order;
}

Pretune__Job *daemon_link_await_job(void)
{
    Pretune__Order *order = await_order(PRETUNE__ORDER__BODY_JOB);
    Pretune__Job *job = order->job;

    order->body_case = PRETUNE__ORDER__BODY__NOT_SET;
    message_free(order);
    return job;
}

Pretune__LockGranted daemon_link_await_lock(void)
{
    DAEMON_LINK_REPORT(WANTS_LOCK, wants_lock, true);

    Pretune__Order *order = await_order(PRETUNE__ORDER__BODY_LOCK_GRANTED);
    Pretune__LockGranted lock_granted = *order->lock_granted;
    message_free(order);
    return lock_granted;
}

void daemon_link_release_lock(void)
{
    DAEMON_LINK_REPORT(WANTS_LOCK, wants_lock, false);
}

void daemon_link_report_failure(const struct error *error)
{
    Pretune__Failure failure = PRETUNE__FAILURE__INIT;

    failure.status = error->status;
    failure.message = (char *)error->message;
    DAEMON_LINK_REPORT(FAILURE, failure, &failure);
}

_Noreturn static void end_with(Pretune__Fault *fault)
{
    DAEMON_LINK_REPORT(FAULT, fault, fault);
    /* No exit handlers: the libraries' would touch a GPU context that may be broken. */
    _exit(1);
}

void daemon_link_report_fault(const char *cause, bool wrong_result)
{
    Pretune__Fault fault = PRETUNE__FAULT__INIT;

    fault.cause = (char *)cause;
    fault.wrong_result = wrong_result;
    end_with(&fault);
}

void daemon_link_report_error(const struct error *error)
{
    Pretune__Fault fault = PRETUNE__FAULT__INIT;

    fault.cause = (char *)error->message;
    fault.shortage = error->status == STATUS_SHORTAGE;
    end_with(&fault);
}
