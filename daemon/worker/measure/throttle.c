#include "daemon/worker/measure/throttle.h"

#include <sys/param.h>
#include <unistd.h>

/* A lightly loaded H100 reads up to 4% over its usual clock, and 5% under it costs about 1%. */
#define SLOW_SHARE 0.91

#define PAUSE_US 2000
#define MAX_PAUSES 100 /* an H100 recovers in about 50 */

bool throttle_is_slow(struct throttle *throttle, uint32_t clock_mhz)
{
    throttle->highest_mhz = MAX(throttle->highest_mhz, clock_mhz);
    return clock_mhz > 0 && clock_mhz < SLOW_SHARE * throttle->highest_mhz;
}

void throttle_wait(struct throttle *throttle, uint32_t (*read)(void *context), void *context)
{
    uint32_t clock_mhz = 0;

    for (int i = 0; i < MAX_PAUSES; i++) {
        usleep(PAUSE_US);
        clock_mhz = read(context);
        if (!throttle_is_slow(throttle, clock_mhz))
            return;
    }
    throttle->highest_mhz = clock_mhz;
}
