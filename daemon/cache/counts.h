/* This module counts what `pretune stats` shows: hits, misses, jobs, time gained, and the calls for
 * which a preloaded program stepped aside. It also records each entry's hits and last use, by which
 * eviction chooses.
 *
 * Counts collect in memory and are written together, about four times a second, so that no request
 * waits for them. If a write fails, its counts are added to the next one. The functions only borrow
 * their arguments, and run on the loop. */
#pragma once

#include "daemon/cache/index.h"

/* Call it before anything is counted. */
void counts_start(void);

/* `with_plan` says whether the answer carried a stored plan. */
void counts_hit(const Pretune__Environment *environment, const struct slot *slot, bool with_plan);
void counts_miss(const Pretune__Environment *environment, const struct slot *slot);
void counts_job(const struct slot *slot, double took_ms);

/* `reason` is a client's name of a reason. An unknown name, as from a newer client, counts as
 * "other". */
void counts_stepped_aside(const char *reason, uint32_t count);

/* Both arguments come unchecked from a client. A gain that is out of range or of an unknown type is
 * ignored. With a NULL or invalid environment, it counts for an unknown GPU. An empty type stands
 * for the time that `pretune run` spends before and after its program, as a negative gain. */
void counts_time_gained(const Pretune__Environment *environment, const Pretune__TimeGained *gain);

/* Submits the write now, so that a database task submitted afterwards sees every count so far. */
void counts_flush(void);
