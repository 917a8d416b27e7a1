/* This table counts how often a run's processes call each problem, and says which kernel the calls
 * run. `pretune last` is made from it. It lies in the memory that the run shares (run_counters.h),
 * so the counts outlive a process that is killed.
 *
 * Any thread of any process may add to it, and nobody waits. Only `pretune run` reads it, once the
 * program has ended. All zeros is an empty table. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "proto/base/limits.h"

/* Problems without a time may take only half of the rows, so that a job with ever new sizes leaves
 * room for those that have one. */
#define RUN_CALLS_ROWS 8192
#define RUN_CALLS_UNTIMED_ROWS (RUN_CALLS_ROWS / 2)
#define RUN_CALLS_TEXT_BYTES (RUN_CALLS_ROWS * (size_t)192)

/* Each of a node's ranks counts in a set of its own, so that they share no cache line. */
#define RUN_CALLS_SETS 8

/* What the cache had for a problem when the program asked. */
enum cache_state {
    CACHE_UNKNOWN, /* no daemon answered, or none was asked */
    CACHE_MISSED,
    CACHE_PROVISIONAL,
    CACHE_TUNED,
    CACHE_STATE_COUNT
};

enum kernel_role {
    KERNEL_LIBRARY,     /* what would run without pretune */
    KERNEL_CALLED,      /* what the program's own call runs */
    KERNEL_REPLACEMENT, /* what the preload may run in place of that call */
    KERNEL_ROLE_COUNT
};

/* A kind of call. It borrows its texts. An algo that is not known is empty, and a time is 0. */
struct call_kind {
    const char *problem;
    enum cache_state cache;
    bool is_offered; /* the program calls a kernel that pretune has put before the library's */
    struct timed_kernel {
        const char *algo;
        double time_us;
    } kernels[KERNEL_ROLE_COUNT];
};

struct call_count {
    _Atomic uint64_t calls;
    _Atomic uint64_t replaced; /* of the calls */
};

struct run_calls {
    _Atomic uint32_t processes;
    _Atomic uint32_t used_rows, untimed_rows, used_text_bytes;
    _Atomic uint64_t index[2 * RUN_CALLS_ROWS]; /* a kind's hash, with its row's number from 1 */
    struct call_row {
        uint32_t text_start, text_bytes; /* the problem and the algos, each with its NUL */
        uint32_t cache, is_offered;
        double times_us[KERNEL_ROLE_COUNT];
    } rows[RUN_CALLS_ROWS];
    char text[RUN_CALLS_TEXT_BYTES];
    struct call_set {
        _Alignas(64) struct call_count of_rows[RUN_CALLS_ROWS];
        struct call_count unlisted; /* of the kinds for which there was no room */
    } sets[RUN_CALLS_SETS];
};

/* Returns the set in which a new process is to count. */
struct call_set *run_calls_join(struct run_calls *table);

/* Returns the set's count for the kind, which gets a row if it is new. Processes that race may give
 * one kind two rows. The count lasts as long as the table. */
struct call_count *run_calls_count_of(struct run_calls *table, struct call_set *set,
                                      const struct call_kind *kind);

/* What all processes together have counted in one row. The texts point into the table. */
struct counted_calls {
    struct call_kind kind;
    uint64_t calls, replaced;
};

/* Returns how many rows are in use. */
size_t run_calls_rows(const struct run_calls *table);

/* Returns false if the row is incomplete or damaged, since the program can write anywhere in it. */
bool run_calls_read(const struct run_calls *table, size_t row, struct counted_calls *counted);

/* Returns the number of calls that no row has. */
uint64_t run_calls_unlisted(const struct run_calls *table);
