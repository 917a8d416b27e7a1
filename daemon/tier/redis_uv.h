/* Runs a hiredis connection on the loop. hiredis 0.14's own adapter drops the poll's errors, and so
 * never learns of a refused or reset connection. */
#pragma once

#include <hiredis/async.h>

/* `on_gone` is called as hiredis frees the connection, for whatever reason. */
void redis_uv_attach(redisAsyncContext *connection, void (*on_gone)(redisAsyncContext *connection));
