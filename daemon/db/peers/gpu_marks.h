/* Which of the daemons that share a database sees which GPUs, so that each keeps to its own part of
 * the backlog. `model` is a GPU's name, and `uuid` tells it from others of that model. */
#pragma once

#include <stdbool.h>

/* Tells the others that this daemon sees the GPU, until it ends. True if that is news. It is for
 * the loop's thread. */
bool gpu_marks_add(const char *model, const char *uuid);

/* Whether work for that GPU is to be left to another daemon: one that sees it while this one does
 * not, or if none sees it, one that sees its model while this one does not. */
bool gpu_marks_leave_to_others(const char *model, const char *uuid);
