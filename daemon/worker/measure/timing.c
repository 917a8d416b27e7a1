#include "daemon/worker/measure/timing.h"

#include <math.h>

#include "proto/base/clock.h"

#define SAMPLE_US 400
#define MAX_REPEATS 20

/* Without a timeout, a launch call that waits for the stream would wait for ever behind the
 * gate. */
#define GATE_TIMEOUT_NS 20000000

static enum run_result run(struct test_buffers *buffers, pretune_op *op, int repeats, bool timed,
                           struct timing *timing, struct error *error)
{
    struct gpu_session *session = buffers->session;
    bool launched = true;
    float elapsed_ms;

    gpu_session_mark(session, session->start);
    double before_us = clock_us();
    for (int i = 0; i < repeats && launched; i++) {
        struct operands operands =
            timed ? test_buffers_next_operands(buffers) : test_buffers_operands(buffers);
        launched = op_launch(op, &operands, error);
    }
    timing->host_us = clock_us() - before_us;
    gpu_session_mark(session, session->stop);
    session->gate->ticket += 1;

    if (!gpu_session_wait(session, error) || !CUDA_CALL(session->vendor, error, cuEventElapsedTime,
                                                        &elapsed_ms, session->start, session->stop))
        return RUN_FAULTED;
    timing->device_us = 1e3 * elapsed_ms / repeats;
    timing->late_us = clock_us() - before_us - timing->host_us - 1e3 * elapsed_ms;
    timing->gate_expired = timing->host_us > GATE_TIMEOUT_NS / 1e3;
    return launched ? RAN : RUN_REFUSED;
}

enum run_result timing_run_first(struct test_buffers *buffers, pretune_op *op,
                                 struct timing *timing, struct error *error)
{
    return run(buffers, op, 1, false, timing, error);
}

enum run_result timing_run_queued(struct test_buffers *buffers, pretune_op *op, int repeats,
                                  struct timing *timing, struct error *error)
{
    struct gate_arguments gate = {buffers->session->gate, buffers->session->gate->ticket + 1,
                                  GATE_TIMEOUT_NS};

    gpu_session_run(buffers->session, "gate", 1, &gate);
    return run(buffers, op, repeats, true, timing, error);
}

bool timing_read_clock(struct gpu_session *session, struct error *error)
{
    gpu_session_run(session, "gate", 1,
                    &(struct gate_arguments){session->gate, session->gate->ticket, 0});
    return gpu_session_wait(session, error);
}

int timing_repeats(double time_us)
{
    return (int)fmin(ceil(SAMPLE_US / time_us), MAX_REPEATS);
}
