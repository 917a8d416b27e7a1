/* This module owns the daemon's one connection to the tier's server, which is Valkey or Redis. It
 * runs on the loop, and never blocks.
 *
 * A lost connection is reopened after a growing pause. Meanwhile commands are refused at once, so
 * that nothing waits for the server. Only during the very first attempt to connect are they
 * queued. */
#pragma once

#include <hiredis/hiredis.h>
#include <stdbool.h>

/* `on_up` is called after each handshake, with a text that tells this run of the server from any
 * other. A read-only replica counts as no server. */
void redis_conn_start(void (*on_up)(const char *server));
void redis_conn_stop(void);

/* Reconnects with the user and the password that the settings now have. */
void redis_conn_reopen(void);

bool redis_conn_is_up(void);

/* Says whether a reply is worth waiting for: the connection is up or is being opened for the first
 * time, and no reply is overdue. */
bool redis_conn_is_prompt(void);

/* `reply` is only borrowed. It is NULL if the connection was lost or the server refused the
 * command. */
typedef void redis_conn_done(void *context, const redisReply *reply);

/* Each of these sends a command, given in hiredis's format or as a list of words. If it returns
 * true, `done` is called later, unless it is NULL. If it returns false, `done` is never called. */
bool redis_conn_send(redis_conn_done *done, void *context, const char *format, ...);
bool redis_conn_send_words(redis_conn_done *done, void *context, size_t count, const char **words);
