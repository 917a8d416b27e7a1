#include "proto/wire/pace.h"

#include <sys/param.h>

#define PROMPT_US 200
#define LONGEST_COUNTED_US 1000 /* so that one wait for a tuning job changes nothing */
#define WAITS_IN_MEAN 8
/* Waking a virtual core is slow now and then, so the first failures say little. */
#define FORGIVEN_SPINS 2
#define MAX_DOUBLINGS 12 /* a spin in 2,048 waits, so that it stays out of the 99th percentile */

bool pace_is_prompt(const struct pace *pace)
{
    return pace->mean_wait_us < PROMPT_US;
}

void pace_note_wait(struct pace *pace, double wait_us)
{
    pace->mean_wait_us += (MIN(wait_us, LONGEST_COUNTED_US) - pace->mean_wait_us) / WAITS_IN_MEAN;
}

bool pace_take_spin(struct pace *pace)
{
    if (pace->waits_to_next_spin == 0)
        return true;
    pace->waits_to_next_spin--;
    return false;
}

void pace_note_spin(struct pace *pace, bool was_in_time)
{
    pace->spins_in_vain =
        was_in_time ? 0 : MIN(pace->spins_in_vain + 1, FORGIVEN_SPINS + MAX_DOUBLINGS);
    pace->waits_to_next_spin = (1U << pace->spins_in_vain) >> (FORGIVEN_SPINS + 1);
}
