/* This module notices that the GPU has lowered its clock, and waits for it to recover. Large matrix
 * products in a row reach the power limit within 0.1 s, and times from before and after that cannot
 * be compared.
 *
 * The caller supplies the readings, so the module needs no GPU. A reading of 0 means that the clock
 * could not be read. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct throttle {
    uint32_t highest_mhz;
};

/* Records a reading, and says whether it is well below the highest so far. */
bool throttle_is_slow(struct throttle *throttle, uint32_t clock_mhz);

/* Sleeps until `read` shows that the clock has recovered, for about 0.2 s at most. A clock that
 * stays low becomes the new normal. */
void throttle_wait(struct throttle *throttle, uint32_t (*read)(void *context), void *context);
