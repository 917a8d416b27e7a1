/* This module launches an op on the test buffers, and times it with two CUDA events. It keeps no
 * state. Each launch runs on the session's stream, and the main thread waits until it has ended. */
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
    double late_us;    /* how much longer the host waited than the launches ran */
    bool gate_expired; /* the gate timed out, so `device_us` includes time of the host */
};

/* Runs the op once on the checked buffers, with no gate. The first launch of a kernel loads it,
 * which may wait for an idle GPU, and that time falls between the events too. */
enum run_result timing_run_first(struct test_buffers *buffers, pretune_op *op,
                                 struct timing *timing, struct error *error);

/* Queues `repeats` launches behind the gate, a kernel that holds up the stream until the last is
 * queued. They then run back to back, and their cost on the host is not timed. They may run on
 * spare buffers. */
enum run_result timing_run_queued(struct test_buffers *buffers, pretune_op *op, int repeats,
                                  struct timing *timing, struct error *error);

/* Refreshes session->gate->clock_mhz, as timing_run_queued() does before its launches. */
bool timing_read_clock(struct gpu_session *session, struct error *error);

/* Returns how many launches of that length make a sample long enough for the events' resolution. */
int timing_repeats(double time_us);
