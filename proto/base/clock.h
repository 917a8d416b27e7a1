/* This module reads the clocks. It keeps no state, and any thread may call it. */
#pragma once

#include <stdint.h>

/* These read the monotonic clock, which all deadlines are on. */
int64_t clock_ms(void);
double clock_us(void);

/* Returns the calling thread's processor time, which does not grow while it waits for a lock. */
double clock_thread_us(void);

/* Returns the time of day, for what is stored or compared between machines. */
int64_t clock_unix_ms(void);
