/* A progress bar on standard error, if that is a terminal. */
#ifndef CLIENT_CLI_BASE_PROGRESS_BAR_H
#define CLIENT_CLI_BASE_PROGRESS_BAR_H

#include <stddef.h>

void progress_draw(size_t done, size_t total, double elapsed_s);

/* Call it before printing anything else. */
void progress_erase(void);

#endif
