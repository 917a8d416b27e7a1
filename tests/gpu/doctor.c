/* pretune doctor with the real driver. */
#include <signal.h>

#include "tests/gpu/fixture.h"

SUITE(doctor, 120);

#define DOCTOR() CLI("doctor", libs_option(), "--db", in_folder("cache.db"))

Test(doctor, a_sound_node_has_no_fault_until_its_gpus_are_hidden)
{
    require_gpu(NULL);
    struct run run = DOCTOR();
    fputs(run.out, stderr);
    assert_exit(run, 0);
    assert_contains(run.out, "has compute capability");
    assert_contains(run.out, "the daemon's worker lists");

    daemon_stop(SIGTERM);
    run = DOCTOR();
    assert_exit(run, 0);
    assert_contains(run.out, "a trial daemon's worker lists");

    setenv("CUDA_VISIBLE_DEVICES", "", 1);
    run = DOCTOR();
    assert_exit(run, 1);
    assert_contains(run.out, "leaves no GPU");
}
