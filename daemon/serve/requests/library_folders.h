/* This module keeps the folders of libraries that administrators add with `pretune libs add` while
 * the daemon runs. It owns the table `library_folders`, and tells the library registry what the
 * folders hold. Call it on the loop's thread; the folders are read on a database thread. */
#pragma once

#include "daemon/serve/socket/exchange.h"

/* Adds or removes a folder if the request names one, and responds with all registered libraries. */
request_handler library_folders_begin;

/* Submits a task that reads the folders again and brings the registry up to date. */
void library_folders_reload(void);
