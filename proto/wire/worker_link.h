/* This header is what pretuned and pretune-worker agree on about how a worker is started and ends.
 * Once it runs, they exchange the messages of proto/worker.proto over the socket WORKER_FD.
 *
 *     pretune-worker --probe                       reports the GPUs and exits
 *     pretune-worker --look                        reports one GPU's occupancy, again and again
 *     pretune-worker CUDNN CUBLASLT                serves the one GPU in CUDA_VISIBLE_DEVICES
 *     pretune-worker CUDNN CUBLASLT PROFILE_JSON   serves a device profile
 *     pretune-worker CUDNN CUBLASLT --no-context   builds plans for that GPU, and runs nothing */
#pragma once

#define WORKER_PROGRAM "pretune-worker"
#define WORKER_PROBE_FLAG "--probe"
#define WORKER_OCCUPANCY_FLAG "--look"
#define WORKER_NO_CONTEXT_FLAG "--no-context"
#define WORKER_OCCUPANCY_PAUSE_US 20000
#define WORKER_FD 3

/* A worker exits with this status in place of a crash that came of the host's memory running
 * out. */
#define WORKER_EXIT_NO_MEMORY 75

/* This is the time allowed for a step that may compile or load a great deal, on a busy host. */
#define WORKER_SLOW_STEP_MS 120000
