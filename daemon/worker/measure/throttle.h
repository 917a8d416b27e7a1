/* Noticing that the GPU has lowered its clock, and waiting for it. None of it needs a GPU.
 * Large products back to back reach the power limit within 0.1 s, and times from before and after
 * that cannot be compared. A clock of 0 is one that could not be read. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct throttle {
    uint32_t highest_mhz;
};

/* Takes in a reading, and says whether it is well below the highest. */
bool throttle_is_slow(struct throttle *throttle, uint32_t clock_mhz);

/* Sleeps until `read` shows that the clock is back. A clock that stays low becomes the new normal.
 */
void throttle_rest(struct throttle *throttle, uint32_t (*read)(void *context), void *context);
