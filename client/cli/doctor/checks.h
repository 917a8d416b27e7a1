/* These are the checks of `pretune doctor`, in the order in which they run. A check adds at least
 * one finding to the diagnosis, and may rely on what the earlier checks have noted there.
 *
 * Each runs in a process of its own, so it may load vendor code, change its user, crash or hang,
 * and it need free nothing. What it prints is discarded. */
#pragma once

#include "client/cli/doctor/diagnosis.h"

void check_programs(struct diagnosis *state);
void check_config(struct diagnosis *state);
void check_socket(struct diagnosis *state);
void check_daemon(struct diagnosis *state);
void check_database(struct diagnosis *state);
void check_devices(struct diagnosis *state); /* check_driver.c */
void check_driver(struct diagnosis *state);
void check_gpus(struct diagnosis *state); /* check_driver.c */
void check_libraries(struct diagnosis *state);
void check_tuning(struct diagnosis *state); /* check_daemon.c */

/* Gives the two arguments with which "%d.%d" prints a version of CUDA, such as 12080. */
#define CUDA_NUMBERS(version) (int)((version) / 1000), (int)((version) % 1000 / 10)
