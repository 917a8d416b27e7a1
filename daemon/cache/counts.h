/* Counting. Counts gather in memory and reach the database four times a second. */
#pragma once

#include "daemon/cache/index.h"

void counts_start(void);
void counts_hit(const Pretune__Environment *environment, const struct slot *slot, bool with_plan);
void counts_miss(const Pretune__Environment *environment, const struct slot *slot);
void counts_job(const struct slot *slot, double took_ms);

/* `reason` is a client's text. */
void counts_stepped_aside(const char *reason, uint32_t count);

/* Both are a client's word. `environment` may be NULL. */
void counts_time_gained(const Pretune__Environment *environment, const Pretune__TimeGained *gain);

/* Any task submitted after this sees every count so far. */
void counts_flush(void);
