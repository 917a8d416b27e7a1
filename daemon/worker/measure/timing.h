/* Timing launches with device events. */
#pragma once

#include "daemon/worker/measure/test_buffers.h"

enum run_result {
    RAN,
    RUN_REFUSED, /* the library would not launch it, and the GPU is unharmed */
    RUN_FAULTED, /* the GPU reports an error, and only a new process helps */
};

struct timing {
    double device_us;  /* for one launch */
    double host_us;    /* spent in all the launch calls */
    double late_us;    /* by which the wait for them outlasted their run */
    bool gate_expired; /* before the last launch, so the host's time is in the GPU's */
};

/* Runs the op once, as soon as it is launched. The first launch of a kernel loads it, which may
 * wait for an idle GPU, and that time falls between the events too. */
enum run_result timing_run_first(struct test_buffers *test_buffers, pretune_op *op,
                                 struct timing *timing, struct error *error);

/* Queues `repeats` launches behind a kernel that waits for the last of them, so that they run back
 * to back and their cost on the host is not timed. They may run on the rig's spare buffers. */
enum run_result timing_run_queued(struct test_buffers *test_buffers, pretune_op *op, int repeats,
                                  struct timing *timing, struct error *error);

/* Refreshes bench->gate->clock_mhz, as timing_run_queued() does before its launches. */
bool timing_read_clock(struct gpu_session *session, struct error *error);

/* How many launches of that length make a sample long enough for the events' resolution. */
int timing_repeats(double time_us);
