/* The end of a daemon that was started on demand. */
#pragma once

#include <stdint.h>

/* Stops the loop once the daemon has had no client and no job for this long. */
void linger_start(uint64_t linger_ms);
