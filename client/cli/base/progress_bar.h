/* A progress bar on standard error, if that is a terminal. */
#pragma once

#include <stddef.h>

void progress_draw(size_t done, size_t total, double elapsed_s);

/* Call it before printing anything else. */
void progress_erase(void);
