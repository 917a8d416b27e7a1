/* What `pretune run` has to do with a daemon's background work: it clears the GPUs for its program,
 * and where the daemon will not outlive the job, it lets the daemon work for a while afterwards. */
#pragma once

#include "client/lib/client.h"

/* Both take NULL, and ignore a failure. The first returns when the workers have left the GPUs that
 * the program can see, and the second when all that the program sent is stored. */
void background_work_pause(pretune_client *daemon);
void background_work_resume(pretune_client *daemon);

/* Waits while the daemon does the quick searches of its backlog, for a time that grows with the
 * program's. It returns early if other programs have the GPU, or when the signalfd `signals` has a
 * signal that asks a process to end. */
void background_work_await(pretune_client *daemon, int64_t program_ms, int signals, bool quiet);

/* Whether the signal is one of those. */
bool background_work_is_ended_by(int signal_number);
