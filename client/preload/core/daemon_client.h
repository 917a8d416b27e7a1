/* This module carries all of the preload's requests to a daemon, in such a way that neither the
 * daemon's absence nor its silence holds the program up. It asks the daemon that the program was
 * started with. If that one cannot tune for the program, it has `pretune run` start a daemon of the
 * user's own, and asks both from then on.
 *
 * The waits for tuning share one budget for the process. A daemon that has not answered in time is
 * suspended: nothing is sent to it for a minute, or until it answers a ping.
 *
 * The module owns a client for each daemon, for the life of the process. Any thread may call it. */
#pragma once

#include "client/preload/core/bans.h"
#include "client/preload/core/lookup.h"
#include "proto/result/reason.h"

/* A reply starts as all zeros. Asking again adds to its bans, and replaces everything else. */
struct daemon_reply {
    Pretune__Response *response; /* NULL if none came */
    struct bans bans;
    const Pretune__Entry *entry; /* in the response; NULL unless it answers this very lookup */
    enum reason reason;          /* why there is no entry */
    struct error error;
    bool is_from_own_daemon;
    bool follows_failures; /* it was not waited for, since tuning has failed several times in a row
                            */
};

enum ask_mode {
    ASK_CACHE_ONLY,
    ASK_WAITING,       /* on a miss, wait for tuning while the budget lasts */
    ASK_AGAIN_WAITING, /* wait after ASK_CACHE_ONLY, which has counted the miss */
};

void daemon_client_ask(const struct lookup *lookup, enum ask_mode mode, struct daemon_reply *reply);

/* Asks only the cache. The daemon neither counts the query nor adds a miss to its backlog. It may
 * answer a dynamic problem from other sizes. */
void daemon_client_ask_speculatively(const struct lookup *lookup, struct daemon_reply *reply);

void daemon_client_free_reply(struct daemon_reply *reply);

/* Sends the candidates, plans and stock cost in `entry` to the daemon that replied to the lookup,
 * for it to store. No response is awaited. */
void daemon_client_send_entry(const struct lookup *lookup, const Pretune__Entry *entry);

/* Reports that the program has run the problem `calls` more times. No response is awaited. */
void daemon_client_send_calls(const struct lookup *lookup, uint64_t calls);

/* Sends the reasons for stepping aside and the time gained, for the daemon's statistics. If that
 * was done less than RUN_STATISTICS_INTERVAL_MS ago, it is left to a later call or to the process's
 * exit. In a run it does nothing, since `pretune run` sends them for all its processes. */
void daemon_client_send_reasons(void);
