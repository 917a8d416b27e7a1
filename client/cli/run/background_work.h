/* This module coordinates `pretune run` with the tuning that a daemon does in the background.
 * Before the program starts, it has the daemon's workers leave the program's GPUs. After the
 * program, where the results are saved because the daemon may not outlive the job, it gives the
 * daemon some time to tune what the program missed.
 *
 * Every function blocks, borrows the client, does nothing if that is NULL, and ignores a
 * failure. */
#pragma once

#include "client/lib/client.h"

/* Tells the daemon that a program is starting. Returns when the workers have left the GPUs that the
 * program can see. */
void background_work_pause(pretune_client *daemon);

/* Tells the daemon that the program has ended. Returns when all that the program sent is stored. */
void background_work_resume(pretune_client *daemon);

/* Waits while the daemon does the quick searches of its backlog. The limit is a twentieth of the
 * program's time, raised to 10 s or cut to 60 s if it is outside those. The wait ends early if
 * other programs have the GPU, or when the signalfd `signals` delivers a signal that asks a process
 * to end. */
void background_work_await(pretune_client *daemon, int64_t program_ms, int signals, bool quiet);

/* Says whether the signal asks a process to end, and so ends that wait. */
bool background_work_is_ended_by(int signal_number);
