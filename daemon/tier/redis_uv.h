/* This module runs a hiredis connection on the libuv loop. It replaces the adapter of hiredis 0.14,
 * which drops the poll's errors and so never learns of a refused or reset connection. It owns a
 * poll handle, which it closes when hiredis frees the connection. */
#pragma once

#include <hiredis/async.h>

/* `on_gone` is called as hiredis frees the connection, for whatever reason. */
void redis_uv_attach(redisAsyncContext *connection, void (*on_gone)(redisAsyncContext *connection));
