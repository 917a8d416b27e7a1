/* The environment variables that a worker starts with. NVIDIA's libraries read variables that
 * change their arithmetic or their choice of kernels. No key holds those, and a daemon has them by
 * chance, from whichever program started it. */
#pragma once

#define VISIBLE_DEVICES "CUDA_VISIBLE_DEVICES="

/* Those of the daemon's `variables` that a worker inherits, and `visible_devices` in place of the
 * daemon's own unless it is NULL. The caller frees the array, which only points to the strings. */
char **worker_variables(char *const *variables, char *visible_devices);
