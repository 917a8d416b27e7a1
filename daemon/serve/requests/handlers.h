/* These are the handlers of requests, which daemon/serve/router.c chooses from. Each is in the
 * file that it is named after, and library_folders.h has one more. A handler is called on the
 * loop's thread and owns its request. It never blocks: one that has to wait keeps the request in
 * an exchange, and responds later. */
#pragma once

#include "daemon/serve/socket/exchange.h"

request_handler query_begin;            /* look problems up, and tune the misses */
request_handler action_request_begin;   /* list engines, explain, measure, pin or ban */
request_handler admin_begin;            /* stats, list, missed, digest, export or clear */
request_handler upload_take;            /* one piece of an import */
request_handler identify_begin;         /* the model of a GPU */
request_handler daemon_status_begin;    /* describe the daemon */
request_handler daemon_status_stop;     /* describe the daemon, and stop it */
request_handler program_results_begin;  /* the candidates and plans that a program has found */
request_handler presence_request_begin; /* a program comes to some GPUs, or leaves them */
