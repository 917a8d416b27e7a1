/* These are the preload's settings, most of which `pretune run` passes in the variables of
 * client/run/variables.h. They are read from the environment at first use, and never change or are
 * freed, so any thread may read them. A bad value is named on standard error and ignored. */
#pragma once

#include "client/run/run_counters.h"
#include "proto/problem/problem.h"

struct settings {
    uint32_t disabled_types; /* a bit for each of problem_types */
    uint32_t excluded_notes; /* for every lookup */
    int64_t wait_ms;         /* the process's budget for waiting on tuning */
    uint64_t scratch_bytes;  /* the most GPU memory that the preload takes in a context */
    bool waits_for_all;      /* it waits on any miss, not only in place of a slower search */
    bool wait_matmul;
    bool frozen;
    bool quiet;
    bool strict;
    bool has_errata; /* the program has its own, by which it may turn down all that it is served */
    bool alters_products;   /* a variable changes cuBLASLt's arithmetic */
    bool has_lock_file;     /* the user has named one, so the choices outlive the run */
    bool is_lock_read_only; /* that file takes no new choices */
    /* Each path is NULL if there is none. */
    char *run_folder;
    char *lock_file_path; /* the user's lock file, or else the one in the run's folder */
    char *record_path;
    char *trace_path;
    const struct problem_type *attention_type; /* of its forward pass */
    struct run_counters *counters;             /* the run's, or else the process's own */
};

const struct settings *settings_get(void);

/* These say whether PRETUNE_DISABLE names the type, or all types. */
bool settings_disable_type(const struct problem_type *type);
bool settings_disable_all(void);
