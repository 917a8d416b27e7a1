#include "daemon/worker/measure/timing.h"

#include <math.h>

#include "proto/wire/stream.h"

#define SAMPLE_US 400
#define MAX_REPEATS 20

/* A launch that waits for the stream would otherwise wait for ever. */
#define GATE_TIMEOUT_NS 20000000

static enum run_result run(struct rig *rig, pretune_op *op, int repeats, bool timed,
                           struct timing *timing, struct error *error)
{
    struct bench *bench = rig->bench;
    bool launched = true;
    float elapsed_ms;

    bench_mark(bench, bench->start);
    double before_us = clock_us();
    for (int i = 0; i < repeats && launched; i++) {
        struct operands operands = timed ? rig_next_operands(rig) : rig_operands(rig);
        launched = op_launch(op, &operands, error);
    }
    timing->host_us = clock_us() - before_us;
    bench_mark(bench, bench->stop);
    bench->gate->ticket += 1;

    if (!bench_wait(bench, error) || !CUDA_CALL(bench->vendor, error, cuEventElapsedTime,
                                                &elapsed_ms, bench->start, bench->stop))
        return RUN_FAULTED;
    timing->device_us = 1e3 * elapsed_ms / repeats;
    timing->late_us = clock_us() - before_us - timing->host_us - 1e3 * elapsed_ms;
    timing->gate_expired = timing->host_us > GATE_TIMEOUT_NS / 1e3;
    return launched ? RAN : RUN_REFUSED;
}

enum run_result timing_run_first(struct rig *rig, pretune_op *op, struct timing *timing,
                                 struct error *error)
{
    return run(rig, op, 1, false, timing, error);
}

enum run_result timing_run_queued(struct rig *rig, pretune_op *op, int repeats,
                                  struct timing *timing, struct error *error)
{
    struct gate_arguments gate = {rig->bench->gate, rig->bench->gate->ticket + 1, GATE_TIMEOUT_NS};

    bench_run(rig->bench, "gate", 1, &gate);
    return run(rig, op, repeats, true, timing, error);
}

bool timing_read_clock(struct bench *bench, struct error *error)
{
    bench_run(bench, "gate", 1, &(struct gate_arguments){bench->gate, bench->gate->ticket, 0});
    return bench_wait(bench, error);
}

int timing_repeats(double time_us)
{
    return (int)fmin(ceil(SAMPLE_US / time_us), MAX_REPEATS);
}
