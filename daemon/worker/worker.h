/* This module is the worker process. The daemon never loads CUDA itself, and starts workers to
 * list, build, verify and time candidates, so that a faulty candidate can end only a worker.
 *
 * A worker serves one GPU or device profile with one set of libraries. It runs one job at a time,
 * on its main thread, until the daemon ends it. The daemon also starts it to list the GPUs, and to
 * monitor one GPU's occupancy. */
#pragma once

#include "daemon/worker/trials/lister.h"

/* Runs the worker with the arguments that proto/wire/worker_link.h describes, and returns the exit
 * status. `listers` ends with NULL. */
int worker_main(int argc, char **argv, const struct lister *const *listers);
