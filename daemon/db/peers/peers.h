/* The daemons that share one database, as each job on a node has its own. They meet in the file
 * DATABASE-peers: all of them map it, and they lock single bytes of it to take turns and to say
 * what they are doing. The kernel releases the locks of a daemon that dies.
 *
 * Any thread may call these. Until the file is attached the daemon seems alone, and must not write
 * the database. */
#pragma once

#include <stdatomic.h>

#include "proto/base/error.h"

#define MAX_NOTICES 16384

/* What only one daemon does at a time. Whoever needs both takes them in this order. */
enum peers_lock {
    PEERS_WRITE_LOCK,
    PEERS_CONNECT_LOCK, /* also to migrate the database, to replace it and to close it */
    PEERS_LOCK_COUNT
};

/* The content of the file. Only daemons of one database format share it, so it may change with the
 * format. Any values are a valid start. */
struct shared_state {
    _Atomic uint64_t announced, settled; /* numbers of notices; see notices.h */
    _Atomic uint64_t replacements;       /* of the database's file */
    _Atomic uint32_t joined;             /* daemons, ever */
    _Atomic uint32_t seats;              /* the most that have run at once */
    struct {
        _Atomic uint32_t heartbeat; /* it rises for as long as the daemon with the turn runs */
        _Atomic uint32_t is_awaited;
    } locks[PEERS_LOCK_COUNT];
    _Atomic uint64_t notices[MAX_NOTICES];
};

/* Makes and maps the file, unless that has been done. One thread calls it at a time. SQLite cannot
 * share a database among hosts, so one that another host is using is STATUS_DENIED. */
bool peers_attach(const char *db_path, struct error *error);
bool peers_are_attached(void);
struct shared_state *peers_state(void);

/* Makes this daemon one that the others count, once it has opened the database. It needs the turn
 * to connect. */
void peers_join(void);
bool peers_exist(void);

/* It differs from that of any other running daemon. */
uint32_t peers_own_number(void);

/* It changes whenever another daemon has ended. */
uint32_t peers_count_ended(void);

/* Waits for as long as the daemon that has the turn runs, and fails if that one is suspended. One
 * thread asks for each turn at a time. */
bool peers_lock(enum peers_lock lock, struct error *error);
void peers_unlock(enum peers_lock lock);

/* Whether this daemon has been waiting for the turn for longer than a short write takes. */
bool peers_delay(enum peers_lock lock);

/* A mark is a kind and a number, of which the low 48 bits count. */
enum peers_mark {
    MARK_LOCK,
    MARK_SEAT,
    MARK_HOST,
    MARK_GPU,
    MARK_BACKLOG_ROW
};

/* Any number of daemons may hold a mark. Only one can claim it, and the others get false. */
void peers_hold(enum peers_mark kind, uint64_t number);
bool peers_claim(enum peers_mark kind, uint64_t number);
void peers_release(enum peers_mark kind, uint64_t number);

/* Whether another daemon holds it or has claimed it. */
bool peers_have(enum peers_mark kind, uint64_t number);
