/* What a search needs from its host: a working NVRTC, memory, and room on the disk. The libraries
 * hide or misreport the lack of these, and it may pass, so the worker looks for itself before it
 * takes a library's word on a candidate. */
#pragma once

#include "client/gpu/runtime/gpu.h"

/* Fails if cuDNN would leave out, or fail to build, the engines that it compiles. Once this has
 * passed it is not tested again. */
bool resources_check_compiler(const pretune_gpu *gpu, struct error *error);

/* Fails if the host's or the GPU's memory is short now. For work that `compiles`, it also tests
 * NVRTC again, and looks for room in the folders that NVRTC writes to. */
bool resources_check(pretune_gpu *gpu, bool compiles, struct error *error);

/* From now on, a crash while the host's memory is short ends the process with
 * WORKER_EXIT_NO_MEMORY.
 */
void resources_watch_crashes(void);
