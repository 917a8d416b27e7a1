/* The connection to Valkey or Redis. It comes back by itself, and nothing waits for that. */
#pragma once

#include <hiredis/hiredis.h>
#include <stdbool.h>

/* `on_up` is called after each handshake, with what tells this run of the server from any other.
 * A read-only replica counts as no server. */
void redis_conn_start(void (*on_up)(const char *server));
void redis_conn_stop(void);

/* Shakes hands anew, with the user and the password as they now are. */
void redis_conn_reopen(void);

bool redis_conn_is_up(void);

/* Whether a reply is worth waiting for: the link is up or on its first way there, and no reply is
 * overdue. */
bool redis_conn_is_prompt(void);

/* `reply` is only borrowed. It is NULL if the link was lost or the server refused. */
typedef void redis_conn_done(void *context, const redisReply *reply);

/* `format` is hiredis's. After true, `done` is called later, unless it is NULL. */
bool redis_conn_send(redis_conn_done *done, void *context, const char *format, ...);
bool redis_conn_send_words(redis_conn_done *done, void *context, size_t count, const char **words);
