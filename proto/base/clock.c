#include "proto/base/clock.h"

#include <time.h>

static int64_t read_ns(clockid_t clock)
{
    struct timespec now;

    clock_gettime(clock, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

double clock_us(void)
{
    return (double)read_ns(CLOCK_MONOTONIC) / 1e3;
}

int64_t clock_ms(void)
{
    return read_ns(CLOCK_MONOTONIC) / 1000000;
}

double clock_thread_us(void)
{
    return (double)read_ns(CLOCK_THREAD_CPUTIME_ID) / 1e3;
}

int64_t clock_unix_ms(void)
{
    return read_ns(CLOCK_REALTIME) / 1000000;
}
