/* This module checks that the host has what a search requires: a working NVRTC, memory, and disk
 * space. The libraries hide or misreport a lack of these, and the lack may be temporary. So the
 * worker checks for itself before it believes that a candidate has failed.
 *
 * Only the main thread calls it. NVRTC stays loaded once it has been tested. */
#pragma once

#include "client/gpu/runtime/gpu.h"

/* Fails if cuDNN would leave out, or fail to build, the engines that it compiles. Once this has
 * passed it is not tested again. */
bool resources_check_compiler(const pretune_gpu *gpu, struct error *error);

/* Fails if the host's or the GPU's memory is short now. For work that `compiles`, it also tests
 * NVRTC again, and looks for room in the folders that NVRTC writes to. */
bool resources_check(pretune_gpu *gpu, bool compiles, struct error *error);

/* Installs signal handlers, so that a crash while the host's memory is short ends the process with
 * WORKER_EXIT_NO_MEMORY. */
void resources_watch_crashes(void);

/* Looks up a function of a loaded library, and stores its address in the function pointer at
 * `function`. Returns false if the library has no such function. */
bool resources_bind(void *library, const char *name, void *function);
