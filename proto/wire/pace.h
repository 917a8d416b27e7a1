/* What a stream has learned about its peer's pace, and so how it waits for the next bytes. */
#ifndef PROTO_WIRE_PACE_H
#define PROTO_WIRE_PACE_H

#include <stdbool.h>

struct pace {
    double mean_wait_us;
    unsigned spins_in_vain; /* in a row */
    unsigned waits_to_next_spin;
};

/* False while the peer has a queue of others, from whom an eager wait would only take time. */
bool pace_is_prompt(const struct pace *pace);
void pace_note_wait(struct pace *pace, double wait_us);

/* Asked once for each wait. Spins grow rare while they fail, as when the peer needs our core. */
bool pace_take_spin(struct pace *pace);
void pace_note_spin(struct pace *pace, bool was_in_time);

#endif
