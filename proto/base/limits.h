/* This header holds the limits on what pretune accepts and keeps, so that the programs that enforce
 * a limit and those that must stay within it agree. The pages in docs/ state each one with its
 * subject. */
#pragma once

#include <stdint.h>

#define KIB (UINT64_C(1) << 10)
#define MIB (UINT64_C(1) << 20)
#define GIB (UINT64_C(1) << 30)

#define PROTOCOL_VERSION 1

/* Messages, and what the daemon holds for its clients. */
#define MAX_REQUEST_BYTES (8 * MIB)
#define MAX_REQUEST_FIELDS 16384
#define MAX_NESTING 8 /* of messages */
#define MAX_RESPONSE_BYTES (64 * MIB)
#define MAX_PLAN_BYTES (8 * MIB)
#define MAX_KERNEL_CACHE_BYTES (8 * MIB) /* this and the next apply to one topology */
#define MAX_CACHED_KERNELS 12
#define MAX_BATCH 1024
#define MAX_PENDING_PROBLEMS 65536
/* Each problem counts once for every started KiB of its text. */
#define MAX_BACKGROUND_PROBLEMS 65536
/* The rest of the backlog, which is counted in the same way. */
#define MAX_MISSED_PROBLEMS 16384
#define MAX_PENDING_ACTIONS 1024
#define MAX_PENDING_ADMIN_REQUESTS 4096
#define MAX_PENDING_BYTES (64 * MIB)
#define MAX_CONNECTIONS 16384
#define MAX_BUFFERED_BYTES (128 * MIB)
#define MAX_UNREAD_BYTES (32 * MIB) /* of responses that one client has not read */
#define MAX_GRAPHS_PER_ENTRY 16     /* exact graphs with stored plans */

/* A run's choices, and its lock file. */
#define MAX_RUN_CHOICES 65536
#define MAX_LOCK_BYTES (256 * MIB)
#define MAX_LOCK_LINE_BYTES MIB
#define MAX_LOCK_LINES 1000000 /* the empty ones too */

/* The length of the daemon's replies. */
#define MAX_DIGEST_ENTRIES 262144
#define LIST_PAGE_ENTRIES 64
#define MAX_FREQUENT_MISSES 100
#define MAX_SHOWN_JOBS 16

/* Bundles, and other files that are read. */
#define BUNDLE_VERSION 1
#define MAX_RECORD_BYTES (48 * MIB)
#define MAX_RECORD_FIELDS 1000000 /* also applies to a worker's report */
#define MAX_RECORD_ITEMS 4096     /* a record's candidates, its plans or its bans */
#define MAX_GENERATION 1000000
#define MAX_IMPORT_BYTES (64 * GIB)
#define MAX_IMPORT_BUNDLES 16384
#define MAX_NAMED_RECORDS 20       /* skipped records that an import names; the rest are counted */
#define MAX_NAMED_ENVIRONMENTS 256 /* that an import reports */
#define MAX_FILTER_PROBLEMS 500000
#define MAX_SHARDS 1000000
#define MAX_CONFIG_BYTES MIB

/* Problems. */
#define MAX_PROBLEM_BYTES 4096
#define MAX_GRAPH_BYTES (64 * KIB) /* the text of a captured graph */
#define MAX_RANK 8
#define MAX_SPATIAL 3
#define MAX_TENSORS 48
#define MAX_OPERATIONS 24
#define MAX_INPUTS 10 /* of one operation */
#define MAX_OUTPUTS 6
#define MAX_DIMENSION (INT64_C(1) << 40)
#define MAX_TENSOR_BYTES (INT64_C(1) << 48)
#define MAX_UID (INT64_C(1) << 56)
#define MAX_CONV_PARAMETER (INT64_C(1) << 20)
#define MAX_INDEXED_WINDOW 128
#define MAX_SPARSE_ROWS (INT64_C(1) << 29)
#define MAX_SPARSE_CHANNELS 16384

/* Lists of problems, and logs. */
#define MAX_LIST_LINE_BYTES MIB /* also applies to the JSON of a cudnn-frontend graph */
#define MAX_LOG_RECORD_BYTES (512 * KIB)
#define MAX_IDLE_LINES 10000000   /* in a row, with neither a problem nor a part of a log */
#define MAX_HELD_COMPLAINTS 10000 /* messages about bad lines, until a format is known */

/* The most GPU memory that the preload takes for itself, unless PRETUNE_SCRATCH says otherwise.
 * Padded products are cut into pieces to fit, so a change raises the version of "pretune_rewrite".
 */
#define DEFAULT_SCRATCH_BYTES (256 * MIB)

#define MAX_KNOBS 16
#define MAX_DEVICES 64
#define MAX_WORKERS 64 /* for one GPU */
#define MAX_LIBRARY_FOLDERS 256
#define MAX_ERRATA_BYTES MIB
