/* This module tells which GPU a call of the host program is about. That is the calling thread's
 * device, unless the program has given cuDNN a profile: a DEVICEPROP descriptor, which describes a
 * GPU that need not be there.
 *
 * It uses the CUDA driver only if the program has loaded it, and never makes a context. Any thread
 * may call it. */
#pragma once

#include "client/gpu/runtime/descriptors.h"

#define MAX_PROFILE_BYTES 4096

/* Returns the thread's CUDA device, or -1 if there is none. */
int host_gpu_ordinal(void);

/* Reads a device's facts, which are cached for the life of the process. */
bool host_gpu_facts(int ordinal, struct device_facts *facts, struct error *error);

/* Reads the facts of the GPU that a profile describes. They have no UUID. */
bool host_gpu_facts_of_profile(const struct vendor *vendor, descriptor profile,
                               struct device_facts *facts, struct error *error);

/* Reads a profile's JSON. The text is empty if that fails. */
void host_gpu_read_profile(const struct vendor *vendor, descriptor profile,
                           char text[MAX_PROFILE_BYTES]);

/* Returns the thread's context, or NULL. */
CUcontext host_gpu_context(void);

/* Returns a number that no other context of the process has had, or 0 if the thread has none. */
uint64_t host_gpu_context_id(void);

/* Says whether the stream is being captured into a CUDA graph. It says so too if the driver cannot
 * tell, and not if the program has no driver. */
bool host_gpu_is_capturing(CUstream stream);

/* Makes the context current on one of the preload's own threads, and relaxes that thread's capture
 * mode so that it does not disturb the program's graph captures. With NULL it does nothing, and
 * succeeds. */
bool host_gpu_enter_context(CUcontext context);
