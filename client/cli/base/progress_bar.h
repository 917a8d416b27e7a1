/* This module draws a progress bar on standard error, and does nothing unless that is a terminal.
 * It keeps no state: each call overwrites the cursor's line. */
#pragma once

#include <stddef.h>

void progress_bar_draw(size_t done, size_t total, double elapsed_s);

/* Clears the bar's line. Call it before printing anything else. */
void progress_bar_erase(void);
