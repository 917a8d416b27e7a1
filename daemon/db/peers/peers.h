/* This module coordinates the daemons that share one database, as they do when each job on a node
 * starts its own. The other daemons are called peers.
 *
 * All of them map the file DATABASE-peers, and lock single bytes of it to exclude each other and to
 * show what they are doing. The kernel releases the locks of a daemon that dies. The module keeps
 * that file open and mapped until the daemon exits, and runs one thread for the heartbeat.
 *
 * Any thread may call these functions. Until the file is attached the daemon seems to have no
 * peers, and must not write the database. */
#pragma once

#include <stdatomic.h>

#include "proto/base/error.h"

#define MAX_NOTICES 16384

/* The locks that one daemon holds at a time. Whoever needs both takes them in this order. */
enum peers_lock {
    PEERS_WRITE_LOCK,
    PEERS_CONNECT_LOCK, /* to open, migrate, replace or close the database */
    PEERS_LOCK_COUNT
};

/* The content of the file. Only daemons with the same database format share it, so its layout may
 * change with that format. It needs no initialization: any values are a valid start. */
struct peers_state {
    _Atomic uint64_t announced, confirmed; /* positions in `notices`; see notices.h */
    _Atomic uint64_t replacements;         /* how often the database has been replaced */
    _Atomic uint32_t joined;               /* how many daemons have ever joined */
    _Atomic uint32_t most_daemons;         /* the most that have run at once */
    struct {
        _Atomic uint32_t heartbeat; /* rises for as long as the lock's holder runs */
        _Atomic uint32_t is_awaited;
    } locks[PEERS_LOCK_COUNT];
    _Atomic uint64_t notices[MAX_NOTICES];
};

/* Creates and maps the file, unless that has been done. One thread calls it at a time. SQLite
 * cannot share a database among hosts, so it fails with STATUS_DENIED if another host is using this
 * one. */
bool peers_attach(const char *db_path, struct error *error);
bool peers_are_attached(void);
struct peers_state *peers_state(void);

/* Makes this daemon visible to its peers, once it has opened the database. The caller holds
 * PEERS_CONNECT_LOCK. */
void peers_join(void);

/* Says whether another daemon that has joined is still running. */
bool peers_exist(void);

/* Returns a number that no other running daemon has, or 0 before peers_join(). */
uint32_t peers_own_number(void);

/* Returns a number that changes whenever a peer has ended. */
uint32_t peers_count_ended(void);

/* Blocks until this daemon has the lock. It waits for as long as the holder runs, and fails if the
 * holder's heartbeat stops, as when it is suspended. One thread at a time asks for each lock. */
bool peers_lock(enum peers_lock lock, struct error *error);
void peers_unlock(enum peers_lock lock);

/* Says whether this daemon has been waiting for the lock for longer than a short write takes. */
bool peers_lock_is_delayed(enum peers_lock lock);

/* A mark is a locked byte of the file, named by a kind and a number, of which the low 48 bits
 * count. It tells the peers, for example, that this daemon sees a GPU or is tuning a backlog
 * row. */
enum peers_mark {
    MARK_LOCK,
    MARK_DAEMON,
    MARK_HOST,
    MARK_GPU,
    MARK_BACKLOG_ROW
};

/* Any number of daemons may hold a mark. Only one can claim it, and peers_claim() returns false to
 * the others. None of these blocks. */
void peers_hold(enum peers_mark kind, uint64_t number);
bool peers_claim(enum peers_mark kind, uint64_t number);
void peers_release(enum peers_mark kind, uint64_t number);

/* Says whether a peer holds the mark or has claimed it. */
bool peers_have(enum peers_mark kind, uint64_t number);
