/* What the scripted worker does. It stands in for a GPU in tests of the daemon, and takes its cue
 * from the k of a matmul problem. Its times are labels that give the ranking, not measurements.
 *
 *     algo       time  workspace  notes
 *     huge          1     40 GiB                    tried only if the job's cap allows
 *     atomic        2      1 MiB  nondeterministic  has a plan
 *     tf32          3     64 KiB  tf32
 *     plain         4       16 B
 *     spare         5          0                    of cuBLASLt; deferred unless the request needs
 * it bad                                           runs after those, and does as the cue says */
#pragma once

enum cue {
    CUE_PLAIN = 1,
    CUE_HELD,  /* waits until the file "go" is in the test's folder */
    CUE_CRASH, /* `bad` crashes the worker */
    CUE_HANG,
    CUE_WRONG,
    CUE_CRASH_ONCE,     /* and then is the fastest */
    CUE_CRASH_BUILDING, /* before any step names it, unless the job builds serially */
    CUE_CRASH_GUESSING, /* and the knob search made it up */
    CUE_DIE,            /* with no candidate to blame */
    CUE_KILLED,         /* SIGKILL during `bad`, as when the host's memory runs out */
    CUE_BABBLE,
    CUE_SHORTAGE,
    CUE_SHORTAGE_LATER, /* when a search is extended */
    CUE_NO_CANDIDATE,
    CUE_TURNS,       /* notes in the turn log when its turns begin and end */
    CUE_LONG_SEARCH, /* an exhaustive job waits for "go" between `tf32` and `plain` */

    /* These happen during `bad`, and are none of its doing. */
    CUE_ALLOCATION_FAILS = 9001, /* and the worker aborts */
    CUE_GPU_FILLS,               /* so that its output cannot be checked */
    CUE_DISK_FILLS,              /* under a mapped file */
    CUE_KILLED_WRITING,          /* SIGKILL in the middle of a report */
};

/* The worker adds a line to this file in the test's folder for each candidate that it runs. */
#define RUN_LOG "runs"
#define TURN_LOG "turns"

/* What NVML says of GPU number N while these files are there. A busy GPU makes results noisy. */
#define OCCUPIED_FLAG "occupied%d"
#define BUSY_FLAG "busy%d"
#define EXCLUSIVE_FLAG "exclusive%d"

/* It adds a line for each job: its GPU, its problem and how many hints it got. */
#define JOB_LOG "jobs"
/* And one with its timing mode, and how many candidates an earlier search has skipped. */
#define MODE_LOG "modes"

/* With this variable set, it rejects `atomic`, so that two nodes can disagree. */
#define FUSSY_VARIABLE "PRETUNE_TEST_FUSSY"

/* With this file there, it dies as it starts. */
#define BROKEN_FLAG "broken"

#define SCRIPTED_GPU "Scripted GPU"
#define SCRIPTED_PLAN "a plan"

#define CUED(cue) format("matmul m=8 n=8 k=%d", cue)
