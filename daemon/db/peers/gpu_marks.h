/* This module tells the daemons that share a database which GPUs each of them sees, so that each
 * tunes only its own part of the backlog. `model` is a GPU's name, and `uuid` tells it from others
 * of that model. A GPU stays marked until the daemon ends. */
#pragma once

#include <stdbool.h>

/* Tells the other daemons that this one sees the GPU. Returns true if it had not done so before.
 * Only the loop's thread calls it. */
bool gpu_marks_add(const char *model, const char *uuid);

/* Says whether another daemon should do the work for that GPU. That is so if this daemon does not
 * see the GPU, and another either does, or sees one of its model while this daemon sees none. Any
 * thread may call it. */
bool gpu_marks_leave_to_others(const char *model, const char *uuid);
